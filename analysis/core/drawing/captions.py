"""Titles, legends and footnotes, made from what a result says of itself."""

from __future__ import annotations

import pandas as pd

from nmph_db.analysis.core.drawing.styles import PHASE_STYLES, Style
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED
from nmph_db.errors import InputError

_SIGNIFICANT = {"two-sided": "differ from", "less": "lie below", "greater": "lie above"}


def by_run(result: Result) -> dict[str, pd.DataFrame]:
    """Each run's rows, for a figure that has room for one layer."""
    parts = {str(name): own for name, own in result.table.groupby("run", sort=False)}
    if any(own["layer"].nunique() > 1 for own in parts.values()):
        raise InputError("This figure shows one layer or band. Use plot_change_by_layer for more.")
    return parts


def with_layer(name: str, cells: pd.DataFrame, result: Result) -> str:
    if not result.choices.has_layer or cells.empty:
        return name
    return f"{name} ({result.layers[str(cells['layer'].iloc[0])].name})"


def grouping_axis(result: Result) -> str:
    """Groups come from the run's own layer, whichever is shown."""
    layers = {run.layer for run in result.runs}
    where = f"layer {layers.pop()}" if len(layers) == 1 else "the run's own layer"
    return f"Similarity before learning, at {where}"


def phase_legend(table: pd.DataFrame) -> dict[str, Style]:
    present = set(table["phase"]) - {"all"}
    return {phase: style for phase, style in PHASE_STYLES.items() if phase in present}


def pairs_note(result: Result) -> str:
    """Which pairs and trials were used."""
    choices, sentences = result.choices, []
    if result.has_identical:
        sentences.append(f"Pairs with x = y are {'included' if choices.identical else 'left out'}.")
    if choices.correct_only:
        sentences.append("Only correct trials count.")
    if "to_criterion" in choices.values:
        sentences.append("Pairs that never reach the criterion count at the last repetition.")
    return " ".join(sentences)


def marker_note(cells: pd.DataFrame, result: Result) -> str:
    if cells["q"].isna().all():
        return "No mean could be tested."
    verb, alpha = _SIGNIFICANT[result.choices.alternative], result.choices.alpha
    text = f"Filled markers {verb} 0 (Benjamini–Yekutieli q < {alpha:g})."
    if (cells["q"].isna() & cells["mean"].notna()).any():
        text += " Means with too few pairs or no variation are untested, and open too."
    return text


def group_note(result: Result, *, band: bool = True) -> str:
    table, across = result.table, f"{result.choices.unit}s"
    if "runs" in table and table["runs"].max() > 1:
        across = f"runs (across {across} in a curve from one run)"
    elif "shams" in table and table["shams"].max() > 1:
        across = "shams"
    sentences = [f"Group means ± standard error across {across}." if band else "Group means."]
    if result.choices.condition != PAIRED:
        sentences.append(f"Pairs keep their group from {PAIRED}.")
    sentences += [n.with_run for n in result.notices if n.kind == "outside_groups"]
    return " ".join(filter(None, [*sentences, pairs_note(result), marker_note(table, result)]))
