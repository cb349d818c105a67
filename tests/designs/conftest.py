import pytest

import nmph_db

PAIRS = [(300 + 7 * n, 500 + 5 * n) for n in range(6)]
QUICK = {"pairs": PAIRS, "repetitions": "1-3,7", "interference_sample": 0, "progress": False}


@pytest.fixture
def db(tmp_path):
    with nmph_db.connect(tmp_path / "store.db") as database:
        yield database
