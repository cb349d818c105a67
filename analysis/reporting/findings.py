"""What the results say, in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.phases.phase_tables import phase_table
from nmph_db.analysis.phases.rules import Rules
from nmph_db.analysis.results import entry_point
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.interference_regression import interference_regression
from nmph_db.analysis.statistics.u_shape import u_shape
from nmph_db.config import Groups
from nmph_db.errors import MissingDataError


@entry_point
def findings(runs: Runs) -> list[str]:
    """The results in plain words. Each run is tested on its own, without `x = y` pairs first.

    They say how accuracy went, which groups changed, whether there is a U, whether it dips below
    zero, and what the controls leave of it. With several runs, each starts with its run's name.

    >>> all(isinstance(sentence, str) for sentence in analysis.findings(run))
    True
    """
    snapshots = read(runs)
    return [
        f"{snapshot.name}: {sentence}" if len(snapshots) > 1 else sentence
        for snapshot in snapshots
        for sentence in findings_of(snapshot)
    ]


def findings_of(snapshot: Snapshot) -> list[str]:
    sentences = []
    try:
        table = phase_table(snapshot)
        if snapshot.partial:
            sentences.append(
                f"The run is unfinished ({snapshot.status}): these results are partial."
            )
        sentences.append(_learning(table.iloc[0], table.attrs["grid"][snapshot.name][-1]))
        shapes = u_shape(snapshot)
    except MissingDataError as error:
        return [*sentences, str(error)]
    sentences += _shapes(shapes)
    phase = _main_phase(shapes)
    for part in (_groups, _controls, _interference):
        try:
            sentences += part(snapshot, phase)
        except MissingDataError as error:
            sentences.append(str(error))
    return sentences


def _main_phase(table: pd.DataFrame) -> str:
    """The hypothesis is about consolidation; without it, the first phase there is."""
    phases = table["phase"].tolist()
    return "consolidation" if "consolidation" in phases else str(phases[0])


def _learning(row: pd.Series[Any], last: int) -> str:
    if row["peak_accuracy"] == 0:
        return f"None of the {row['pairs']:,} pairs was learned by repetition {last:,}."
    text = (
        f"Accuracy over {row['pairs']:,} pairs peaks at {row['peak_accuracy']:.1%} "
        f"(repetition {row['peak_repetition']:,}). "
    )
    if pd.isna(row["consolidation_start"]):
        text += "There is no consolidation phase, and "
    else:
        text += f"Consolidation starts at repetition {row['consolidation_start']:,}, and "
    if pd.isna(row["forgetting_start"]):
        text += f"there is no forgetting up to repetition {last:,}."
    else:
        text += f"forgetting starts at repetition {row['forgetting_start']:,}."
    if row["peak_accuracy"] < Rules().low_peak:
        text += " So few pairs were learned that the phases mean little."
    return text


def _shapes(table: pd.DataFrame) -> Iterator[str]:
    lead = "Without x = y pairs, " if table["identical_share"].any() else ""
    tested = table[table["q"].notna()]
    flat = tested[~tested["is_u"]]
    for _, row in tested[tested["is_u"]].iterrows():
        dip = (
            "lies below zero, as" if row["differentiates"] else "is not reliably below zero, which"
        )
        yield _capital(
            f"{lead}change is U-shaped in {row['phase']}: {_slopes(row)} (q = {row['q']:.2g}). Its "
            f"trough ({_trough(row)}) {dip} the non-monotonic plasticity hypothesis requires."
        )
    if len(flat):
        row = flat[flat["phase"] == _main_phase(flat)].iloc[0]
        dip = "lies" if row["differentiates"] else "is not reliably"
        yield _capital(
            f"{lead}the two-lines test finds no U in {_listing(flat['phase'], 'or')}. In "
            f"{row['phase']}, {_slopes(row)}; the lowest stretch ({_trough(row)}) {dip} below zero."
        )
    if len(untested := table[table["q"].isna()]):
        phases = _listing(untested["phase"], "and")
        yield _capital(f"{lead}there is too little data or variation to test for a U in {phases}.")
    if len(made := table[table["is_u_with_identical"] & ~table["is_u"]]):
        yield (
            f"A U appears in {_listing(made['phase'], 'and')} only when the x = y pairs "
            f"({made['identical_share'].iloc[0]:.0%} of all) are included. A token paired with "
            "itself is no test of the hypothesis."
        )
    elif lead:
        same = (table["is_u_with_identical"] == table["is_u"]).all()
        yield f"Including the x = y pairs {'does not change this' if same else 'hides a U'}."


def _slopes(row: pd.Series[Any]) -> str:
    return (
        f"the slope is {row['slope_low']:+.2f} below an initial similarity of "
        f"{row['breakpoint']:.2f} and {row['slope_high']:+.2f} above it"
    )


def _trough(row: pd.Series[Any]) -> str:
    return (
        f"{row['trough_mean']:+.3f}, interval {row['trough_low']:+.3f} to {row['trough_high']:+.3f}"
    )


def _groups(snapshot: Snapshot, phase: str) -> Iterator[str]:
    table = change(snapshot, identical=False)
    effects = _effects(table[table["phase"] == phase], snapshot, "move together", "move apart")
    yield f"In {phase}, {effects or 'no group changes significantly'}."


def _controls(snapshot: Snapshot, phase: str) -> Iterator[str]:
    try:
        table = change(snapshot, baseline="unpaired", identical=False)
    except MissingDataError as error:
        yield (
            "Pairs are chosen by their initial similarity, so change slopes downward even when "
            f"nothing is learned; only controls can tell the two apart. {error}"
        )
        return
    if phase not in set(table["phase"]):
        yield f"The run has no unpaired control trials in {phase}."
        phase = _main_phase(table)
    cells = table[table["phase"] == phase]
    effects = _effects(cells, snapshot, "end up closer", "end up further apart")
    nothing = "no single group differs significantly"
    yield (
        f"Against the unpaired control (the same exposure, but never together) in {phase} "
        f"(r = {cells['repetitions'].iloc[0]}), {effects or nothing}."
    )
    yield from _overall(snapshot)
    for baseline in ("unpaired", "novel"):
        shapes = u_shape(snapshot, baseline=baseline).dropna(subset="q")
        subject = f"The difference from the {baseline} control"
        if len(found := shapes[shapes["is_u"]]):
            yield f"{subject} is U-shaped {_places(found, 'the control')}."
        elif len(shapes):
            yield f"{subject} shows no U in {_listing(shapes['phase'], 'or')}."


def _overall(snapshot: Snapshot) -> Iterator[str]:
    """Single groups are small, so a difference that all share can escape every one of them."""
    table = change(snapshot, baseline="unpaired", identical=False, by_group=False).dropna(
        subset="q"
    )
    sizes = [
        f"{row['mean']:+.3f} in {row['phase']} (q = {row['q']:.2g})" for _, row in table.iterrows()
    ]
    if sizes:
        yield (
            f"Over all groups together, paired less unpaired is {_listing(sizes, 'and')}. "
            "Only a difference from this control speaks for association."
        )


def _places(found: pd.DataFrame, zero: str) -> str:
    """The phases that have a U, sorted by whether it dips."""
    return ", and ".join(
        f"in {_listing(part['phase'], 'and')}, with a trough "
        f"{'below' if dips else 'not reliably below'} {zero}"
        for dips, part in found.groupby("differentiates", sort=False)
    )


def _interference(snapshot: Snapshot, phase: str) -> Iterator[str]:
    if not snapshot.config.interference_sample:
        return
    table = interference_regression(snapshot)
    terms = table[table["phase"] == phase].set_index("term")
    if len(terms) and not np.isnan(terms["q"]["interference"]):
        slope, q = terms["estimate"]["interference"], terms["q"]["interference"]
        alpha = table.attrs["alpha"]
        verb = (
            f"goes with {'higher' if slope > 0 else 'lower'}"
            if q < alpha
            else "is not reliably related to"
        )
        joint = terms["q"]["similarity:interference"]
        yield (
            f"At equal initial similarity, higher interference {verb} change in {phase} (slope "
            f"{slope:+.2f}, q = {q:.2g}). The two "
            f"{'interact' if joint < alpha else 'show no reliable interaction'} (q = {joint:.2g})."
        )
    shapes = u_shape(snapshot, by="level").dropna(subset="q")
    for level, found in shapes[shapes["is_u"]].groupby("level", sort=False):
        yield f"At {level} interference, change is U-shaped {_places(found, 'zero')}."
    if len(shapes) and not shapes["is_u"].any():
        yield "Split by interference, no level that could be tested shows a U."


def _effects(cells: pd.DataFrame, snapshot: Snapshot, positive: str, negative: str) -> str:
    if (cells["effect"] == "untested").all():
        return "no group has enough pairs to be tested"
    groups = snapshot.config.similarity_groups
    parts = [
        f"pairs that start at {_spans(chosen['similarity_group'].tolist(), groups)} {verb}"
        for effect, verb in (("integration", positive), ("differentiation", negative))
        if len(chosen := cells[cells["effect"] == effect])
    ]
    return ", and ".join(parts) + f" (q < {cells.attrs['alpha']:g})" if parts else ""


def _spans(lower_edges: Sequence[float], groups: Groups) -> str:
    """Neighbouring groups are joined into one range."""
    chosen = np.array(sorted(map(groups.lower_edges.index, lower_edges)))
    stretches = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    return _listing(
        [f"{groups.edges[s[0]]:g} to {groups.edges[s[-1] + 1]:g}" for s in stretches], "or"
    )


def _listing(items: Any, joint: str) -> str:
    *first, last = items
    return f"{', '.join(first)} {joint} {last}" if first else str(last)


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
