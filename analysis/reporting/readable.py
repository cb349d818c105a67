"""Tables, figures and titles as a page shows them. Saved files keep all their columns."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from nmph_db.analysis.phase_rules import ALL_PHASES
from nmph_db.analysis.text import coverage

MOST_ROWS = 1000

_HEADERS = {
    "n": "Pairs",
    "q": "q",
    "verdict": "A U?",
    "similarity_difference": "Difference in similarity",
    "sem": "Standard error",
    "se": "Standard error",
    "similarity_group": "Group, from",
    "initial_similarity": "Initial similarity",
    "identical_share": "Share with x = y",
    "is_u_with_identical": "A U with x = y pairs?",
    "differentiates": "Dips below zero?",
    "trough_below_zero": "Dips below zero?",
    "slope_low": "Slope before break",
    "slope_high": "Slope after break",
    "breakpoint": "Break",
    "trough_mean": "Trough",
    "start_correlation": "Correlation with start",
    "q_with_identical": "q with x = y",
    "pair_id": "Pair",
    "logprob": "Log-probability",
    "cue_text": "Cue's word",
    "response_text": "Response's word",
    "x_tokens": "Cue's tokens",
    "y_tokens": "Target's tokens",
    "initial": "Initial similarity",
    "identical": "x = y?",
    "delta": "Change (ΔS)",
    "x": "Cue (x)",
    "y": "Target (y)",
    "x_id": "Cue's id",
    "y_id": "Target's id",
    "target_logprob": "Target's log-probability",
    "target_rank": "Target's rank",
    "predicted_id": "Predicted id",
    "vocab_size": "Vocabulary",
    "encoding_end": "End of encoding",
    "encoding_accuracy": "Accuracy at end of encoding",
    "consolidation_start": "Start of consolidation",
    "forgetting_start": "Start of forgetting",
    "forgetting_accuracy": "Accuracy at start of forgetting",
    "present": "Share of resamples that have it",
    "trial_unit": "With trials as units",
    "distinct": "Without x = y",
    "with_identical": "With x = y",
    "correct_only": "Correct trials only",
    "threshold_2": "Phases by 2%",
    "threshold_5": "Phases by 5%",
    "default": "Our default?",
    "sem_runs": "Standard error across runs",
}
_INTERVALS = (("ci_low", "ci_high"), ("trough_low", "trough_high"))
# The workings of a test whose result is shown.
_WORKINGS = (
    *("sem", "se", "t", "df", "p", "p_low", "p_high", "start_low", "start_high", "trough_n"),
    *("q_with_identical", "is_u"),
)
_SAID_ONCE = ("run", "layer", "condition", "value", "test", "repetitions", "source", "phase")
_PROBABILITIES = ("p", "q", "p_low", "p_high", "q_with_identical")
_EDGES = ("similarity_group", "interference_bin")
_MOST_COLUMNS = 10
# A test that finds nothing has not shown that there is nothing.
_EFFECTS = (
    *("effect", "trial_unit", "distinct", "with_identical", "correct_only"),
    *("threshold_2", "threshold_5"),
)
_NOT_SHOWN = ("is_u_with_identical", "differentiates", "trough_below_zero")


class Column(NamedTuple):
    """`kind` is `number`, `text`, or `long` for text that may wrap."""

    name: str
    header: str
    kind: str
    cells: list[str]


@dataclass(frozen=True)
class ReadableTable:
    """`shared` holds what all rows have in common. `length` counts the rows not shown too."""

    columns: list[Column]
    shared: dict[str, str]
    length: int

    @property
    def shown(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    @property
    def is_wide(self) -> bool:
        return len(self.columns) > _MOST_COLUMNS

    @property
    def is_sideways(self) -> bool:
        """A table of many columns and few rows fits the page when turned."""
        return self.is_wide and 0 < self.shown <= 4


def readable(
    table: pd.DataFrame, rows: slice = slice(None), headers: Mapping[str, str] | None = None
) -> ReadableTable:
    """`headers` take the place of the usual ones."""
    hidden = set(_WORKINGS) if "q" in table else set()
    hidden |= {"partial", "position"}
    if "holds" in table:  # the table of change has these, and this one no room for them
        hidden |= {"n", "repetitions"}
    if "identical_share" in table and not table["identical_share"].any():
        hidden |= {"identical_share", "is_u_with_identical"}
    if "phase" in table and (table["phase"] == ALL_PHASES).all():
        hidden.add("phase")
    if "identical" in table and not table["identical"].any():
        hidden.add("identical")
    columns, shared = {}, {}
    for label, values in table.items():
        name = str(label)
        if name in hidden:
            continue
        if name in _SAID_ONCE and values.dtype.kind != "f" and values.nunique(dropna=False) == 1:
            shared[_header(name, table)] = _cell(name, values.iloc[0])
        else:
            decimals = _decimals(values)
            cells = [_cell(name, value, decimals) for value in values.iloc[rows]]
            header = (headers or {}).get(name) or _header(name, table)
            columns[name] = Column(name, header, _kind(values, cells), cells)
    for low, high in _INTERVALS:
        if low in columns and high in columns:
            ends = zip(columns[low].cells, columns.pop(high).cells, strict=True)
            cells = [a if a == b == "–" else f"{a} to {b}" for a, b in ends]
            header = f"{coverage(table.attrs.get('alpha', 0.05))} interval"
            if low == "trough_low":  # it is wider, since the trough was picked as the lowest
                header = "Trough's interval"
            columns[low] = Column(low, header, "number", cells)
    return ReadableTable(list(columns.values()), shared, len(table))


def literal(table: pd.DataFrame, kind: str = "long") -> ReadableTable:
    """With its headers as they are, for a table whose columns are the user's names."""
    columns = [
        Column(str(name), str(name), kind, [as_typed(value) for value in values])
        for name, values in table.items()
    ]
    return ReadableTable(columns, {}, len(table))


def as_typed(value: Any) -> str:
    """A user's own value, with all of its digits."""
    return (
        f"{value:.12g}" if isinstance(value, float) and math.isfinite(value) else _cell("", value)
    )


def _header(name: str, table: pd.DataFrame) -> str:
    if name == "n" and "step" in table:
        return "Observations"
    if name == "n" and "panel" in table:
        return "Lists"
    if name in _HEADERS:
        return _HEADERS[name]
    words = name.replace("_", " ")
    return words if len(words) == 1 else words[:1].upper() + words[1:]


def _kind(values: pd.Series[Any], cells: list[str]) -> str:
    if values.dtype.kind in "if":
        return "number"
    return "long" if any(len(cell) > 20 for cell in cells) else "text"


def _decimals(values: pd.Series[Any]) -> int:
    """Enough for three digits of the column's size, and two of its spread."""
    finite = [v for v in values if math.isfinite(v)] if values.dtype == float else []
    if not finite or not (size := max(map(abs, finite))):
        return 3
    spread = max(finite) - min(finite)
    digits = max(2 - math.log10(size), 1 - math.log10(spread) if spread > 1e-6 else 0)
    return min(max(3, math.ceil(digits)), 7)


def visible(text: str) -> str:
    """A token that is only a line break or another control character would show as nothing."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: repr(found[0])[1:-1], text)


def _cell(column: str, value: Any, decimals: int = 3) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(str, value))
    if pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "not shown" if column in _NOT_SHOWN else "no"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    if not isinstance(value, float):
        return "inconclusive" if column in _EFFECTS and value == "none" else visible(str(value))
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if column in _PROBABILITIES:
        return f"{value:.3g}"
    return f"{value:g}" if column in _EDGES or value.is_integer() else f"{value:z.{decimals}f}"
