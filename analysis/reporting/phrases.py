"""Phrases that several of the findings use."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nmph_db.analysis.data.groups import spans
from nmph_db.analysis.results import counted, listing

# Below this correlation, where a pair started explains under a tenth of where it ends up.
FORGOTTEN_BELOW = 0.3


def main_phase(table: pd.DataFrame) -> str:
    """The hypothesis is about consolidation; without it, the first phase there is."""
    phases = table["phase"].tolist()
    return "consolidation" if "consolidation" in phases else str(phases[0])


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def sizes(cells: pd.DataFrame) -> str:
    """Each phase's mean, with its repetitions and its test."""
    return listing(
        f"{row['mean']:+.3f} in {row['phase']} (r = {row['repetitions']}; "
        + ("untested)" if np.isnan(row["q"]) else f"q = {row['q']:.2g})")
        for _, row in cells.iterrows()
    )


def places_of_u(found: pd.DataFrame, zero: str) -> str:
    """The phases that have a U, sorted by whether it dips."""
    return ", and ".join(
        f"in {listing(part['phase'])}, with a trough "
        f"{'below' if dips else 'not reliably below'} {zero}"
        for dips, part in found.groupby("differentiates", sort=False)
    )


def group_effects(cells: pd.DataFrame, positive: str, negative: str, neither: str) -> str:
    """What one phase's rows of `change` show."""
    tested, (edges,) = cells["q"].notna(), cells.attrs["groups"].values()
    if not tested.any():
        return "no group has enough pairs and variation to be tested"
    parts = [
        f"pairs that start at {spans(chosen['similarity_group'].tolist(), edges)} {verb}"
        for effect, verb in (("integration", positive), ("differentiation", negative))
        if len(chosen := cells[cells["effect"] == effect])
    ]
    text = ", and ".join(parts) + f" (q < {cells.attrs['alpha']:g})" if parts else neither
    if not tested.all():
        text += f"; {counted(int((~tested).sum()), 'group')} of {len(cells)} could not be tested"
    return text
