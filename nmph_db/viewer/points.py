"""Where the points of a figure lie, and the pairs that each leads to."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd

from nmph_db.analysis.results import PHASES, counted
from nmph_db.viewer.addresses import address
from nmph_db.viewer.drawing import Point


def group_address(row: dict[Any, Any], options: dict[str, Any]) -> str:
    """The pairs behind a row of `change`."""
    choices = {**options, "phase": row["phase"], "group": row["similarity_group"]}
    return address("/run/pairs", name=row["run"], **choices)


def pair_address(name: str, pair_id: object, options: dict[str, Any]) -> str:
    return address("/run/pair", name=name, pair=pair_id, condition=options.get("condition"))


def group_points(
    table: pd.DataFrame, options: dict[str, Any], *, overlay: bool = False
) -> Iterator[Point]:
    """For `plot_change` of one run, or with `overlay` of several, from the table of `change`."""
    for row in table.dropna(subset="mean").to_dict("records"):
        low = row["similarity_group"]
        high = dict(pairwise(table.attrs["groups"][row["run"]]))[low]
        label = (
            f"{row['run']}, {row['phase']}, from {low:.3g} to {high:.3g}: mean {row['mean']:+.3f} "
            f"over {counted(row['n'], 'pair')}"
        )
        panel = _panel_of(row["phase"], table) if overlay else 0
        yield Point(panel, (low + high) / 2, row["mean"], group_address(row, options), label)


def pair_points(table: pd.DataFrame, options: dict[str, Any]) -> Iterator[Point]:
    """For `plot_u_shape`, from the table of `pair_values`."""
    panels = {phase: _panel_of(phase, table) for phase in table["phase"].unique()}
    for row in table.dropna(subset="value").to_dict("records"):
        href = pair_address(row["run"], row["pair_id"], options)
        label = f"{row['x']} {row['y']}: {row['value']:+.3f}"
        yield Point(panels[row["phase"]], row["initial"], row["value"], href, label)


def _panel_of(phase: str, table: pd.DataFrame) -> int:
    present = set(table["phase"])
    return [name for name in PHASES if name in present].index(phase)
