"""What the differences between a run's conditions say, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.phrases import group_effects, main_phase, places_of_u, sizes
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.results import listing
from nmph_db.analysis.statistics.contrasts import contrasts
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.u_shape import u_shape


def contrast_findings(results: RunResults) -> Iterator[str]:
    snapshot, table = results.snapshot, results.contrasts
    if table.empty:
        yield (
            "Change is measured from the initial similarity, so it can slope downward even when "
            "nothing is learned; only controls can tell the two apart. "
            f"{lacking(snapshot, requirements.contrasts)}"
        )
        return
    table = table[table["n"] > 0]
    yield from _answers(table, "change of similarity")
    controls = _controls(snapshot, table)
    yield from _disagreements(controls, "The controls disagree in sign")
    for _, own in table.groupby("question", sort=False):
        if own["condition"].nunique() > 1 and own["baseline"].nunique() > 1:
            yield from _disagreements(
                own[own["effect"] != "none"], "Contrasts on one question disagree in sign"
            )
    lesioned = [name for name, c in snapshot.conditions.items() if c.design.lesion]
    if table["condition"].isin(lesioned).any():
        accuracy = contrasts(snapshot, value="correct").query("n > 0")
        yield from _answers(accuracy[accuracy["condition"].isin(lesioned)], "accuracy")
    for control in controls["baseline"].unique():
        yield from _by_similarity(snapshot, control)


def _answers(table: pd.DataFrame, value: str) -> Iterator[str]:
    for _, cells in table.groupby(["condition", "baseline"], sort=False):
        first = cells.iloc[0]
        yield f"{first['question']} In {value}, {_name(first)} is {sizes(cells)}."


def _name(row: pd.Series[str]) -> str:
    return f"{row['condition']} less {row['baseline']}"


def _controls(snapshot: Snapshot, table: pd.DataFrame) -> pd.DataFrame:
    """The contrasts of `paired` with designs that study otherwise, and test in the same way."""
    test = snapshot.conditions[PAIRED].design.test_text
    same_test = [name for name, c in snapshot.conditions.items() if c.design.test_text == test]
    return table[(table["condition"] == PAIRED) & table["baseline"].isin(same_test)]


def _disagreements(table: pd.DataFrame, opening: str) -> Iterator[str]:
    """Means near zero often differ in sign, so those are mentioned for the main phase alone."""
    for phase, cells in table.dropna(subset="q").groupby("phase", sort=False):
        significant = cells[cells["effect"] != "none"]
        reliable = significant["effect"].nunique() > 1
        shown = significant if reliable else cells
        above, below = shown[shown["mean"] > 0], shown[shown["mean"] < 0]
        if above.empty or below.empty or not (reliable or phase == main_phase(table)):
            continue
        yield (
            f"{opening} in {phase}: {_side(above, 'positive')}, and {_side(below, 'negative')}"
            + (
                ", each significantly. No one of them gives the sign of the effect."
                if reliable
                else ", but not both signs are significant."
            )
        )


def _side(cells: pd.DataFrame, sign: str) -> str:
    names = listing(_name(row) for _, row in cells.iterrows())
    return f"{names} {'is' if len(cells) == 1 else 'are'} {sign}"


def _by_similarity(snapshot: Snapshot, control: str) -> Iterator[str]:
    """A difference can depend on where pairs start, and so escape the test over all groups."""
    clauses = []
    if not lacking(snapshot, partial(requirements.groups, conditions=[PAIRED, control])):
        table = change(snapshot, baseline=control, identical=False)
        phase = main_phase(table)
        effects = group_effects(
            table[table["phase"] == phase],
            "end up closer",
            "end up further apart",
            "no single group differs significantly",
        )
        clauses.append(f"In {phase}, against {control}, {effects}.")
    shapes = u_shape(snapshot, baseline=control).dropna(subset="q")
    subject = f"The difference from {control}"
    if len(found := shapes[shapes["is_u"]]):
        clauses.append(f"{subject} is U-shaped {places_of_u(found, 'the control')}.")
    elif len(shapes):
        clauses.append(f"{subject} shows no U in {listing(shapes['phase'], 'or')}.")
    if clauses:
        yield " ".join(clauses)
