"""What a run was evidently made to ask, when its user has stored no question."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from nmph_db.analysis.columns import numeric_columns
from nmph_db.analysis.observe import is_fixed
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.config.contrasts import made_for
from nmph_db.config.question import Question


class Unasked(NamedTuple):
    """Where the product does not guess: what is missing, and the keys of a question to ask."""

    text: str
    example: dict[str, Any]


def default_questions(run: Snapshot) -> Iterator[Question]:
    yield from _of_probes(run)
    if run.only_probes:
        return
    if run.config.lesion:
        ask = "Do the silenced heads matter to accuracy, more than other heads do?"
        yield _question(run, "lesion", ask, "lesioned", "sham", "correct")
    if len(columns := numeric_columns(run)) == 1:
        yield Question(name="column", test="regress", predictor=columns[0])
    of_paired = []
    for condition, baseline, ask in run.contrasts():
        if all(run.conditions.design(name).description for name in (condition, baseline)):
            ask = f"{ask} ({condition} against {baseline})"
            name = f"{condition}_vs_{baseline}"
            question = Question(name=name, ask=ask, condition=condition, baseline=baseline)
            if condition == PAIRED:
                of_paired.append(question)
            else:
                yield question
    # Controls of `paired` are there for the sake of the U, and so come after it.
    if run.config.searches and not own_designs(run):
        yield Question(name="u_shape", test="u_shape")
    yield from of_paired


def _of_probes(run: Snapshot) -> Iterator[Question]:
    """For each built-in design: its lesion against the shams, and the contrast it is made for."""
    for design in run.config.designs:
        if not (design.description and (found := made_for(design))):
            continue
        name, (condition, baseline, ask) = design.name, found
        if run.config.lesion:
            cut, sham = (condition.replace(":", f"_{kind}:") for kind in ("lesioned", "sham"))
            matter = f"Do the silenced heads matter to {condition}, more than other heads do?"
            yield _question(run, f"{name}_lesion", matter, cut, sham, "share")
        # Neighbours have the larger share by the walk alone, and most lie in one group.
        value = "similarity" if name == "communities" else "share"
        ask = f"{ask} ({condition} against {baseline})"
        yield _question(run, name, ask, condition, baseline, value)


def _question(
    run: Snapshot, name: str, ask: str, condition: str, baseline: str, value: str
) -> Question:
    keys = {"condition": condition, "baseline": baseline, "value": value}
    return Question(name=name, ask=ask, **keys, **_points(run))


def unasked(run: Snapshot) -> Unasked | None:
    if run.view.stored_questions():
        return None
    own, columns, points = own_designs(run), numeric_columns(run), _points(run)
    if example := _about_designs(run, own):
        return Unasked("No question about your own designs is stored.", example | points)
    if len(columns) > 1:
        example = {"test": "regress", "predictor": columns[0], "value": "correct"}
        return Unasked("No question about your columns is stored.", example | points)
    if next(default_questions(run), None):
        return None
    text = "No question is stored." + (" Probes need relations to be asked about." if own else "")
    return Unasked(text, {"test": "change", "value": "similarity" if points else "delta"} | points)


def _about_designs(run: Snapshot, own: list[str]) -> dict[str, Any]:
    """A question on a lesion's relation, on a design's first two, or on the first two designs."""
    for name, value in factorial_conditions(run).items():
        for factor, levels in run.conditions.factors(name).items():
            if len(levels) == 2 or (len(levels) > 2 and isinstance(levels[0], int)):
                return {"test": "trend", "condition": name, "over": factor, "value": value}
    cells = [cell for name in own for cell in run.conditions.members(name)]
    own = cells if len(own) == 1 else own
    relations = [name for name, each in run.conditions.relations.items() if each.design in cells]
    for condition, baseline, _ in reversed(run.contrasts(relations=True)):
        if condition in relations and run.conditions.design(condition).lesion:
            return {"condition": condition, "baseline": baseline}
    if len(relations) == 1:
        return {"condition": relations[0], "test": "change", "value": "delta"}
    if relations:
        return {"condition": relations[0], "baseline": relations[1]}
    if not (with_trials := [name for name in own if run.conditions.has(name)]):
        return {}
    first, second, *_ = [*with_trials, PAIRED]
    example: dict[str, Any] = {"condition": first, "baseline": second, "value": "correct"}
    if all(is_fixed(run.conditions.design(name)) for name in (first, second)):
        example["repetitions"] = 1
    return example


def factorial_conditions(run: Snapshot) -> dict[str, str]:
    """For each design with factors, a condition and a value to set against them.

    Shares are not used, since cells can differ in their number of responses.
    """
    conditions, found = run.conditions, {}
    for name in (name for name in conditions.listed if name in conditions.cells):
        if conditions.has(name):
            found[name] = "target_logprob"
        elif relations := conditions.relations_of(name):
            found[relations[0]] = "logprob"
    return found


def _points(run: Snapshot) -> dict[str, Any]:
    """A question must name the first repetition, if there is no other."""
    return {"repetitions": 1} if len(run.grid) == 1 else {}


def own_designs(run: Snapshot) -> list[str]:
    return [design.name for design in run.config.designs if not design.description]
