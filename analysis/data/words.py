"""The word behind a token, by which pairs are matched across runs and tokenizers."""

from __future__ import annotations

import pandas as pd


def words_of(pairs: pd.DataFrame) -> pd.DataFrame:
    """`x_word` and `y_word`. A word is the same with or without its leading space."""
    return pd.DataFrame(
        {f"{side}_word": pairs[side].str.replace(r"^▁(?=.)", "", regex=True) for side in "xy"}
    )
