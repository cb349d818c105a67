"""The word behind a token, by which pairs are matched across runs and tokenizers."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.records import SPACE_MARK

WORDS = ["x_word", "y_word"]


def words_of(pairs: pd.DataFrame) -> pd.DataFrame:
    """`x_word` and `y_word`. A word is the same with or without its leading space."""
    space = f"^{SPACE_MARK}(?=.)"
    return pd.DataFrame(
        {f"{side}_word": pairs[side].str.replace(space, "", regex=True) for side in "xy"}
    )


def word_keys(snapshot: Snapshot) -> pd.DataFrame:
    """As `words_of`, by `pair_id`. Pieces of characters all read alike, so they go by their id."""
    pairs = snapshot.pairs.set_index("pair_id")
    words = words_of(pairs)
    for side, word in zip("xy", WORDS, strict=True):
        by_id = f"{snapshot.model.tokenizer_hash}:" + pairs[f"{side}_id"].astype(str)
        words[word] = words[word].mask(words[word].str.contains("\ufffd"), by_id)
    return words


def with_words(rows: pd.DataFrame, snapshots: Sequence[Snapshot]) -> pd.DataFrame:
    words = pd.concat({snapshot.name: word_keys(snapshot) for snapshot in snapshots})
    return rows.join(words, on=["run", "pair_id"])
