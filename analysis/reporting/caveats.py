"""What could change a run's verdict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.phases.timeline import timelines
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.phrases import FORGOTTEN_BELOW, capital, main_phase
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.results import counted, listing
from nmph_db.analysis.statistics.u_shape import u_shape


def caveats_of(results: RunResults, fit: pd.Series[Any] | None) -> Iterator[str]:
    """`fit` is the row of the two-lines test that the verdict leads with, if there is one."""
    snapshot, shapes = results.snapshot, results.shapes
    for warning in timelines([snapshot])[1].warnings:
        yield as_caveat(warning, snapshot)
    if len(made := shapes[shapes["is_u_with_identical"] & ~shapes["is_u"]]):
        yield (
            f"A U appears in {listing(made['phase'])} only if pairs of a token with itself are "
            "counted. They are no test of the hypothesis."
        )
    yield from _controls(results, main_phase(shapes) if fit is None else fit["phase"])
    if fit is None:
        return
    if fit["phase"] != "consolidation":
        has_one = "consolidation" in set(shapes["phase"])
        why = "could not be tested" if has_one else "this run's accuracy does not show"
        yield f"The hypothesis is about the consolidation phase, which {why}."
    if abs(fit["start_correlation"]) < FORGOTTEN_BELOW:
        yield (
            f"Similarity in {fit['phase']} is barely related to where pairs started (correlation "
            f"{fit['start_correlation']:+.2f}). That alone makes change slope downward."
        )
    if not shapes["is_u"].any():
        start = snapshot.pairs["initial_similarity"]
        start = start[requirements.change(snapshot) & ~snapshot.identical]
        yield (
            f"Finding no U is not proof of none. A test of {counted(fit['n'], 'pair')} can miss a "
            f"shallow one, or a rise beyond where they start ({start.min():.2f} to "
            f"{start.max():.2f})."
        )


def as_caveat(warning: str, snapshot: Snapshot) -> str:
    """A result's warning, without the name of its run."""
    own = warning.removeprefix(f"{snapshot.name}: ")
    return warning if own == warning else capital(own)


def _controls(results: RunResults, phase: str) -> Iterator[str]:
    controls = _control_contrasts(results)
    tested = controls[controls["phase"] == phase].dropna(subset="q") if len(controls) else controls
    if tested.empty:
        lack = f"could be tested in {phase}" if len(controls) else "has run"
        yield (
            f"No control for the paired trials {lack}, so any change may come from position or "
            "exposure, and not from pairing."
        )
    else:
        has_u = results.shapes["is_u"][results.shapes["phase"] == phase].any()
        yield from _mean_differences(tested, phase, bool(has_u))
    if len(controls):
        yield from _lost_shapes(results, controls)


def _control_contrasts(results: RunResults) -> pd.DataFrame:
    """Those of `paired` with designs that study otherwise, and test in the same way."""
    table, conditions = results.contrasts, results.snapshot.conditions
    if table.empty:
        return table
    test = conditions[PAIRED].design.test
    same_test = [name for name, own in conditions.items() if own.design.test == test]
    return table[(table["condition"] == PAIRED) & table["baseline"].isin(same_test)]


def _mean_differences(tested: pd.DataFrame, phase: str, has_u: bool) -> Iterator[str]:
    closer, further, same = (
        [
            f"“{row['baseline']}” ({row['mean']:+.3f} at r = {row['repetitions']})"
            for _, row in tested[tested["effect"] == effect].iterrows()
        ]
        for effect in ("integration", "differentiation", "none")
    )
    if closer and further:
        yield (
            f"The controls disagree in sign. In {phase}, pairing leaves tokens closer than "
            f"in {listing(closer)}, but further apart than in {listing(further)}."
        )
    if same and not has_u:  # a U can average to nothing, so it is judged by its shape
        controls = "control" if len(same) == 1 else "controls"
        yield (
            f"Averaged over all pairs, change in {phase} does not differ reliably from that in "
            f"the {controls} {listing(same)}."
        )


def _lost_shapes(results: RunResults, controls: pd.DataFrame) -> Iterator[str]:
    """A U that a control shares is not made by pairing."""
    phases = results.shapes["phase"][results.shapes["is_u"]]
    if phases.empty:
        return
    lost: dict[str, list[str]] = {}
    for control in controls["baseline"].unique():
        against = u_shape(results.snapshot, baseline=control).dropna(subset="q")
        gone = against["phase"][against["phase"].isin(phases) & ~against["is_u"]]
        if len(gone):
            lost.setdefault(listing(gone, "or"), []).append(f"“{control}”")
    for where, names in lost.items():
        subtracted = listing(names, "or")
        yield f"Once the control {subtracted} is subtracted, the test finds no U in {where}."
