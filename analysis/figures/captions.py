"""Axis labels, legends and footnotes, made from what a result says of itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nmph_db.analysis.data.outcome import SPEED_LABELS, VALUE_LABELS
from nmph_db.analysis.data.snapshot import PAIRED, TRIAL_VALUES
from nmph_db.analysis.figures.layout import PHASE_STYLES, Style
from nmph_db.analysis.results import PHASES

NO_TRIALS = "No trials to analyse in this phase"

_SIGNIFICANT = {"two-sided": "differ from", "less": "lie below", "greater": "lie above"}


def value_label(attrs: Mapping[Any, Any]) -> str:
    """Such as `Accuracy, lesioned − sham`."""
    value, condition = attrs["value"], attrs.get("condition") or PAIRED
    if attrs.get("minus"):
        name = f"{value} − {attrs['minus']}"
    elif value == "delta" and (attrs.get("baseline") or condition != PAIRED):
        name = "ΔS"
    else:
        name = (VALUE_LABELS | SPEED_LABELS).get(value, value)
    if attrs.get("baseline"):
        return f"{name}, {condition} − {attrs['baseline']}"
    return name if condition == PAIRED else f"{name}, {condition}"


def layer_title(run: object, cells: pd.DataFrame) -> str:
    if cells.attrs.get("value") in (*TRIAL_VALUES, *SPEED_LABELS):
        return str(run)
    return f"{run} ({cells.attrs['layers'][str(cells['layer'].iloc[0])]['name']})"


def phase_legend(table: pd.DataFrame) -> dict[str, Style]:
    return {phase: PHASE_STYLES[phase] for phase in PHASES if phase in set(table["phase"])}


def identical_note(included: bool) -> str:
    return f"Pairs with x = y are {'included' if included else 'left out'}."


def significance_note(table: pd.DataFrame) -> str:
    """Which pairs and trials were tested, and what a filled marker means."""
    attrs, sentences = table.attrs, []
    if table["identical_share"].any():
        sentences.append(identical_note(attrs["identical"]))
    if attrs["correct_only"]:
        sentences.append("Only correct trials count.")
    return " ".join([*sentences, marker_note(table, attrs["alpha"], attrs["alternative"])])


def marker_note(cells: pd.DataFrame, alpha: float, alternative: str = "two-sided") -> str:
    if cells["q"].isna().all():
        return "No mean could be tested."
    text = f"Filled markers {_SIGNIFICANT[alternative]} 0 (Benjamini–Yekutieli q < {alpha:g})."
    if (cells["q"].isna() & cells["mean"].notna()).any():
        text += " Means with too few pairs or no variation are untested, and open too."
    return text


def change_note(table: pd.DataFrame, *, band: bool = True) -> str:
    across = f"{table.attrs['unit']}s"
    if "runs" in table and table["runs"].max() > 1:
        across = f"runs (across {across} in a curve from one run)"
    sentences = [f"Group means ± standard error across {across}." if band else "Group means."]
    if table.attrs["condition"] != PAIRED:
        sentences.append(f"Pairs keep their group from {PAIRED}.")
    return " ".join([*sentences, significance_note(table)])
