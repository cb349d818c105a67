"""The columns of supplied pairs: to split a result by, or as terms of a regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.snapshot import Snapshot
from nmph_db.config.question_scope import stored_column
from nmph_db.errors import InputError, did_you_mean

# What a result can be split by, besides the pairs' columns.
BUILT_IN = ("level", "layer", "band", "repetition", "source")
# A user's column bears this mark until the result is finished, so it can clash with nothing.
USERS = "user:"
# With more distinct values than this, a column is not a set of categories.
MAX_LEVELS = 12


def column(run: Snapshot, name: str) -> pd.Series[Any]:
    """One of the user's columns or a length, by `pair_id`."""
    known = run.columns.columns.tolist()
    if (stored := stored_column(name, known)) is None:
        raise InputError(
            f"The pairs of {run.name!r} have no column {name!r}: use {', '.join(known)}."
            + did_you_mean(name, [*known, *BUILT_IN])
        )
    return run.columns[stored]


def predictor(run: Snapshot, name: str) -> pd.Series[Any]:
    """A column as floats or as text."""
    values = column(run, name)
    if any(isinstance(value, str) for value in values):
        return values.map(str, na_action="ignore")
    numbers = values.astype(float)
    return numbers.where(np.isfinite(numbers))


def numeric_columns(run: Snapshot) -> list[str]:
    """The user's columns of numbers that vary."""
    columns = {name: predictor(run, name) for name in run.view.extra_columns}
    return [name for name, own in columns.items() if own.dtype == float and own.nunique() > 1]


def terms_of(name: str, values: pd.Series[Any]) -> pd.DataFrame:
    """Numbers are one term. Text gives a term for each category, against the first in order."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_frame(name)
    if values.nunique() > MAX_LEVELS:
        text = values.dropna()
        # A stray cell among numbers is the likeliest cause, so it is the one to show.
        example = text.iloc[pd.to_numeric(text, errors="coerce").isna().to_numpy().argmax()]
        raise InputError(
            f"The column {name!r} is text, such as {example!r}, with {values.nunique()} values. "
            f"It must hold numbers, or at most {MAX_LEVELS} categories."
        )
    levels = sorted(values.dropna().unique())
    terms = {f"{name}: {level} − {levels[0]}": values == level for level in levels[1:]}
    return pd.DataFrame(terms or {name: 0}, values.index, dtype=float)


def split_by(names: Sequence[str]) -> tuple[str, ...]:
    """The column of the observations for each name in `by`."""
    always = ("run", "phase", "similarity_group")
    return tuple(name if name in BUILT_IN else USERS + name for name in names if name not in always)


def with_users_names(table: pd.DataFrame) -> pd.DataFrame:
    """The user's columns under their own names, or after `pairs.` where the result has those."""
    names = {label: label.removeprefix(USERS) for label in table.columns if label.startswith(USERS)}
    return table.rename(
        columns={label: f"pairs.{name}" if name in table else name for label, name in names.items()}
    )
