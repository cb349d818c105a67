"""A store in which every text that a user can give holds markup."""

import sqlalchemy as sa

from nmph_db.store.models import Pair, TokenText
from tests.analysis.synthetic import Synthetic, falling

MARKUP = "<img src=x onerror=alert(1)>"
NAME = f"={MARKUP} '\"\\ $x^{{$ ../日本 &a=b#%20"
TAG = f"{MARKUP}tag"
NOTE = "</span><script>alert(2)</script> {{ 7 * 7 }}"
DESIGN = f"{MARKUP} 'design'"
TOKEN = "</text><script>alert(3)</script>"
OPTIONS = {
    "interference_sample": 0,
    "control": True,
    "per_group": 4,
    "groups": "0.1:0.9:0.1",
    "designs": [{"name": DESIGN, "study": ["x y y"]}],
    "model": {"layers": 4},
}


def fill(db):
    """The runs `NAME`, with a planted U, and `falling`, which has the same pairs."""
    planted = Synthetic(db.store, NAME, **OPTIONS)
    planted.fill()
    Synthetic(db.store, "falling", curve=falling, **OPTIONS | {"patience": 7}).fill()
    db[NAME].tag(TAG)
    db[NAME].note(NOTE)
    with db.store.write() as connection:
        connection.execute(sa.update(TokenText).filter_by(token_id=0).values(text=TOKEN))
        first_pair = sa.update(Pair).filter_by(run_id=planted.id, pair_id=0)
        connection.execute(first_pair.values(search_id=0))
    return db
