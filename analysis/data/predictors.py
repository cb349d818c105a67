"""The columns of supplied pairs, as terms of a regression."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.errors import InputError, did_you_mean
from nmph_db.reserved_names import IN_RESULTS, SUPPLIED

INITIAL = "initial_similarity"
# With more distinct values than this, a column is not a set of categories.
MAX_LEVELS = 12


def predictor(snapshot: Snapshot, name: str) -> pd.Series[Any]:
    """One of the user's columns by `pair_id`, as floats or as text."""
    own = snapshot.run.extra_columns
    # A file's headers are stored in lower case.
    spellings = (name, name.lower(), SUPPLIED + name.lower(), name.removeprefix(IN_RESULTS))
    stored = [spelling for spelling in spellings if spelling in own]
    if not stored:
        raise InputError(
            f"The pairs of {snapshot.name!r} have no column {name!r}: use "
            f"{', '.join([*own, INITIAL])}.{did_you_mean(name, own)}"
        )
    return _typed(snapshot.pairs.set_index("pair_id")[stored[0]])


def usable_predictors(snapshot: Snapshot) -> list[str]:
    """The user's columns that vary, and hold numbers or a few categories."""
    columns = {name: predictor(snapshot, name) for name in snapshot.run.extra_columns}
    return [name for name, own in columns.items() if own.nunique() > 1 and not is_free_text(own)]


def is_continuous(values: pd.Series[Any]) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_LEVELS


def is_free_text(values: pd.Series[Any]) -> bool:
    return not pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_LEVELS


def require_few_categories(name: str, values: pd.Series[Any]) -> None:
    if is_free_text(values):
        text = values.dropna()
        # A stray cell among numbers is the likeliest cause, so it is the one to show.
        example = text.iloc[pd.to_numeric(text, errors="coerce").isna().to_numpy().argmax()]
        raise InputError(
            f"The column {name!r} is text, such as {example!r}, with {values.nunique()} values. "
            f"It must hold numbers, or at most {MAX_LEVELS} categories."
        )


def terms_of(name: str, values: pd.Series[Any]) -> pd.DataFrame:
    """Numbers are one term. Text gives a term for each category, against the first in order."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_frame(name)
    require_few_categories(name, values)
    levels = sorted(values.dropna().unique())
    terms = {f"{name}: {level} − {levels[0]}": values == level for level in levels[1:]}
    return pd.DataFrame(terms or {name: 0}, values.index, dtype=float)


def _typed(values: pd.Series[Any]) -> pd.Series[Any]:
    if any(isinstance(value, str) for value in values):
        return values.map(str, na_action="ignore")
    numbers = values.astype(float)
    return numbers.where(np.isfinite(numbers))
