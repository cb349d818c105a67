"""The columns of supplied pairs: to split a result by, or as terms of a regression."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.config.question import INITIAL_SIMILARITY
from nmph_db.config.question_scope import LENGTHS, stored_column
from nmph_db.errors import InputError, did_you_mean
from nmph_db.reserved_names import IN_RESULTS, RESERVED

By: TypeAlias = str | Iterable[str] | None

INITIAL = INITIAL_SIMILARITY
BUILT_IN = ("level", "layer", "band", "repetition", "source")
_ALWAYS = ("run", "phase", "similarity_group")
# A user's column bears this mark until the result is finished, so it can clash with nothing.
_USERS = "user:"
# Columns that results gained after users could have their names. These give way to the user's.
_LATER = (
    *("similarity_difference", "shams", "verdict", "predicted", "target"),
    *("compared_x", "compared_y", *LENGTHS),
)
# With more distinct values than this, a column is not a set of categories.
MAX_LEVELS = 12


def predictor(snapshot: Snapshot, name: str) -> pd.Series[Any]:
    """One of the user's columns or a length, by `pair_id`, as floats or as text."""
    own = _columns_of(snapshot)
    if (stored := stored_column(name, own)) is None:
        raise InputError(
            f"The pairs of {snapshot.name!r} have no column {name!r}: use "
            f"{', '.join([*own, INITIAL])}.{did_you_mean(name, own)}"
        )
    return _typed(snapshot.pairs.set_index("pair_id")[stored])


def _columns_of(snapshot: Snapshot) -> list[str]:
    return list(dict.fromkeys([*snapshot.run.extra_columns, *LENGTHS]))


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


def split_by(by: By, snapshots: Sequence[Snapshot]) -> tuple[str, ...]:
    """The observations' column for each name in `by`."""
    names = (
        [] if by is None else [by] if isinstance(by, str) or not isinstance(by, Iterable) else by
    )
    return tuple(dict.fromkeys(_column(name, snapshots) for name in names if name not in _ALWAYS))


def _column(name: object, snapshots: Sequence[Snapshot]) -> str:
    if not isinstance(name, str):
        raise InputError(f"by takes the names of columns, not {name!r}.")
    if name in BUILT_IN:
        return name
    for snapshot in snapshots:
        if not {name, name.removeprefix(IN_RESULTS)} & set(_columns_of(snapshot)):
            known = [*BUILT_IN, *_columns_of(snapshot)]
            raise InputError(
                f"The run {snapshot.name!r} cannot be split by {name!r}: use {', '.join(known)}."
                + did_you_mean(name, known)
            )
    return _USERS + name


def users_name(column: str) -> str:
    return column.removeprefix(_USERS)


def users_column(pairs: pd.DataFrame, column: str) -> pd.Series[Any]:
    """The values for one of the columns that `split_by` names."""
    name = users_name(column)
    return pairs[name if name in pairs else name.removeprefix(IN_RESULTS)]


def with_users_names(table: pd.DataFrame) -> pd.DataFrame:
    """The user's columns under their own names, or prefixed where those are taken."""
    table = table.rename(columns={n: f"result.{n}" for n in _LATER if _USERS + n in table})

    def shown(column: str) -> str:
        name = users_name(column)
        taken = name != column and (name in RESERVED or name in table)
        return IN_RESULTS + name if taken else name

    return table.rename(columns=shown)
