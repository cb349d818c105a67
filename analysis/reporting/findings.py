"""What the results say, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.phases.phase_tables import phase_table
from nmph_db.analysis.phases.rules import Rules
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.comparisons import comparison_findings
from nmph_db.analysis.reporting.contrast_findings import contrast_findings
from nmph_db.analysis.reporting.own_columns import column_findings
from nmph_db.analysis.reporting.phrases import (
    FORGOTTEN_BELOW,
    capital,
    group_effects,
    main_phase,
    places_of_u,
    sizes,
)
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.reporting.run_results import RunResults, tested
from nmph_db.analysis.results import counted, entry_point, listing
from nmph_db.analysis.statistics.u_shape import u_shape


@entry_point
@takes(Grouping)
def findings(runs: Runs, **shared: Any) -> list[str]:
    """The results in plain words. Each run is tested on its own, without `x = y` pairs first.

    They say how accuracy went, which groups changed, whether there is a U, whether it dips below
    zero, how each contrast answers its question, and what the pairs' own columns predict. With
    several runs, each starts with its run's name, and runs on the same words are compared.

    >>> analysis.findings(run)[0]  # doctest: +ELLIPSIS
    '... pairs ...'
    """
    snapshots = Grouping(**shared).applied(read(runs))
    return [
        f"{snapshot.name}: {sentence}" if len(snapshots) > 1 else sentence
        for snapshot in snapshots
        for sentence in findings_of(RunResults(snapshot))
    ] + list(comparison_findings(snapshots))


def findings_of(results: RunResults) -> Iterator[str]:
    snapshot = results.snapshot
    if reason := lacking(snapshot, requirements.trials):
        yield reason
        return
    if snapshot.partial:
        yield "The run is unfinished: these results are partial."
    yield _learning(snapshot)
    if reason := lacking(snapshot, requirements.change):
        yield reason
        return
    if count := int((requirements.change(snapshot) & snapshot.identical).sum()):
        yield (
            f"Pairs with x = y ({count:,}) count in accuracy, and are left out of the tests unless "
            "stated."
        )
    yield from _shapes(results.shapes)
    yield from _groups(results)
    yield from _as_published(results.published)
    yield from contrast_findings(results)
    yield from column_findings(results)
    yield from _measures(results)
    yield from _interference(results)


def _learning(snapshot: Snapshot) -> str:
    table = phase_table(snapshot)
    row, last = table.iloc[0], table.attrs["grid"][snapshot.name][-1]
    subject = f"Accuracy over {counted(row['pairs'], 'pair')}"
    if last == 1:
        return f"{subject} is {row['peak_accuracy']:.1%} at the first repetition, before learning."
    if row["peak_accuracy"] == 0:
        return f"{subject} is zero at every repetition measured, up to {last:,}."
    text = (
        f"{subject} peaks at {row['peak_accuracy']:.1%} (repetition {row['peak_repetition']:,}). "
    )
    if pd.isna(row["consolidation_start"]):
        text += "There is no consolidation phase, and "
    else:
        text += f"Consolidation starts at repetition {row['consolidation_start']:,}, and "
    if pd.isna(row["forgetting_start"]):
        text += f"there is no forgetting phase up to repetition {last:,}."
    else:
        text += f"forgetting starts at repetition {row['forgetting_start']:,}."
    if row["peak_accuracy"] < Rules().low_peak:
        text += " So few pairs were learned that the phases mean little."
    return text


def _shapes(table: pd.DataFrame) -> Iterator[str]:
    lead = "Without x = y pairs, " if table["identical_share"].any() else ""
    fitted = table[table["q"].notna()]
    for _, row in fitted[fitted["is_u"]].iterrows():
        dip = (
            "lies below zero, as the non-monotonic plasticity hypothesis requires"
            if row["differentiates"]
            else "is not reliably below zero, where the non-monotonic plasticity hypothesis puts it"
        )
        yield capital(
            f"{lead}change is U-shaped in {row['phase']}: {_slopes(row)} (q = {row['q']:.2g}). Its "
            f"trough ({_trough(row)}) {dip}.{_start(row)}"
        )
    if len(flat := fitted[~fitted["is_u"]]):
        row = flat[flat["phase"] == main_phase(flat)].iloc[0]
        dip = "lies" if row["differentiates"] else "is not reliably"
        yield capital(
            f"{lead}the two-lines test finds no U in {listing(flat['phase'], 'or')}. In "
            f"{row['phase']}, {_slopes(row)}; the lowest stretch ({_trough(row)}) {dip} below "
            f"zero.{_start(row)}"
        )
    if len(untested := table[table["q"].isna()]):
        phases = listing(untested["phase"])
        yield capital(f"{lead}there is too little data or variation to test for a U in {phases}.")
    if lead:
        yield from _with_identical(table)


def _with_identical(table: pd.DataFrame) -> Iterator[str]:
    made = table[table["is_u_with_identical"] & ~table["is_u"]]
    hidden = table[~table["is_u_with_identical"] & table["is_u"]]
    if len(made):
        yield (
            f"A U appears in {listing(made['phase'])} only when the x = y pairs "
            f"({made['identical_share'].iloc[0]:.0%} of all) are included. A token paired with "
            "itself is no test of the hypothesis."
        )
    if len(hidden):
        yield f"Including the x = y pairs hides the U in {listing(hidden['phase'])}."
    if made.empty and hidden.empty and table["q_with_identical"].notna().any():
        yield "Including the x = y pairs neither makes nor hides a U."


def _slopes(row: pd.Series[Any]) -> str:
    return (
        f"the slope is {row['slope_low']:+.2f} below an initial similarity of "
        f"{row['breakpoint']:.2f} and {row['slope_high']:+.2f} above it"
    )


def _trough(row: pd.Series[Any]) -> str:
    return (
        f"{row['trough_mean']:+.3f}, interval {row['trough_low']:+.3f} to {row['trough_high']:+.3f}"
    )


def _start(row: pd.Series[Any]) -> str:
    """The sentence that goes with any slope of change on initial similarity."""
    correlation = row["start_correlation"]
    if np.isnan(correlation):
        return ""
    text = f" Similarity in {row['phase']} correlates {correlation:+.2f} with initial similarity"
    if abs(correlation) < FORGOTTEN_BELOW:
        return f"{text}, so a slope near -1 says only that the start is forgotten."
    return f"{text}."


def _groups(results: RunResults) -> Iterator[str]:
    table = results.by_group
    if table.empty:
        yield str(lacking(results.snapshot, requirements.groups))
    else:
        phase = main_phase(table)
        cells = table[table["phase"] == phase]
        effects = group_effects(
            cells, "move together", "move apart", "no group changes significantly"
        )
        yield f"In {phase}, {effects}."
    if not tested(table) and tested(results.overall):
        yield f"Without sorting pairs into groups, change is {sizes(results.overall)}."


def _as_published(steps: pd.DataFrame) -> Iterator[str]:
    if steps.empty or not (steps["tested_groups"].iloc[0] and tested(steps[:1])):
        return
    first, last = steps.iloc[0], steps.iloc[-1]
    text = (
        "By the paper's recipe, which keeps any x = y pairs and counts each trial as independent, "
        f"change in {first['phase']} is significant in {first['significant_groups']} of "
        f"{counted(first['tested_groups'], 'group')} ({last['significant_groups']} of "
        f"{last['tested_groups']} by ours), and the two-lines test finds "
    )
    if not first["is_u"]:
        yield f"{text}no U."
    elif last["is_u"]:
        yield f"{text}a U, as it does by ours."
    else:
        step = steps["step"].iloc[np.flatnonzero(steps["is_u"])[-1] + 1]
        yield f"{text}a U, which goes at the step '{step}'."


def _measures(results: RunResults) -> Iterator[str]:
    for difference, table in results.asymmetries.items():
        yield (
            f"Do the two items differ? Pair by pair, {difference} is {sizes(table)}. This includes "
            "any effect of their place in the prompt."
        )


def _interference(results: RunResults) -> Iterator[str]:
    snapshot, table = results.snapshot, results.regression
    if table.empty:
        if snapshot.config.interference_sample:
            yield str(lacking(snapshot, requirements.levels))
        return
    phase = main_phase(table)
    terms = table[table["phase"] == phase].set_index("term")
    slope, q, alpha = terms["estimate"]["interference"], terms["q"], table.attrs["alpha"]
    if not np.isnan(q["interference"]):
        verb = "is not reliably related to"
        if q["interference"] < alpha:
            verb = f"goes with {'higher' if slope > 0 else 'lower'}"
        joint = q["similarity:interference"]
        yield (
            f"At the mean initial similarity, higher interference {verb} change in {phase} (slope "
            f"{slope:+.2f}, q = {q['interference']:.2g}). The two "
            f"{'interact' if joint < alpha else 'show no reliable interaction'} (q = {joint:.2g})."
        )
    shapes = u_shape(snapshot, by="level").dropna(subset="q")
    for level, found in shapes[shapes["is_u"]].groupby("level", sort=False):
        yield f"At {level} interference, change is U-shaped {places_of_u(found, 'zero')}."
    if len(shapes) and not shapes["is_u"].any():
        yield "Split by interference, no level that could be tested shows a U."
