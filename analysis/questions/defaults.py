"""What a run was evidently made to ask, when its user has stored no question."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.columns import predictor, usable_predictors
from nmph_db.analysis.core.doubts import is_fixed
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.topics.accuracy import ACCURACY
from nmph_db.analysis.topics.contrasts import contrasts_of
from nmph_db.analysis.topics.probes import PROBES
from nmph_db.analysis.topics.regression import REGRESS
from nmph_db.config.contrasts import made_for
from nmph_db.config.question import Question

_MOST_COLUMNS = 6


class Unasked(NamedTuple):
    """What to show side by side where the product does not guess, and a question that would ask."""

    text: str
    analysis: Analysis
    options: dict[str, Any]
    example: dict[str, Any]


def default_questions(run: Snapshot) -> Iterator[Question]:
    own, columns = _own_designs(run), _numeric_columns(run)
    yield from _of_probes(run)
    if run.only_probes:
        return
    if run.config.lesion:
        ask = "Do the silenced heads matter to accuracy, more than other heads do?"
        yield _of_lesion(run, "lesion", ask, "lesioned", "sham", "correct")
    if len(columns) == 1:
        yield Question(name="column", test="regress", predictor=columns[0])
    built_in = {name for name, each in run.conditions.items() if each.design.description}
    contrasts = [c for c in contrasts_of(run) if {c.condition, c.baseline} <= built_in]
    # Controls of `paired` are there for the sake of the U, and so come after it.
    for of_paired in (False, True):
        if of_paired and run.config.searches and not own:
            yield Question(name="u_shape", test="u_shape")
        for condition, baseline, ask in contrasts:
            if (condition == PAIRED) == of_paired:
                name = f"{condition}_vs_{baseline}"
                ask = f"{ask} ({condition} against {baseline})"
                yield Question(name=name, ask=ask, condition=condition, baseline=baseline)


def _of_probes(run: Snapshot) -> Iterator[Question]:
    """For each built-in design: its lesion against the shams, and the contrast it is made for."""
    for design in run.config.designs:
        if not (design.description and (found := made_for(design))):
            continue
        name, (condition, baseline, ask) = design.name, found
        if run.config.lesion:
            cut, sham = (condition.replace(":", f"_{kind}:") for kind in ("lesioned", "sham"))
            matter = f"Do the silenced heads matter to {condition}, more than other heads do?"
            yield _of_lesion(run, f"{name}_lesion", matter, cut, sham, "share")
        # Neighbours have the larger share by the walk alone, and most lie in one group.
        value = "similarity" if name == "communities" else "share"
        keys = {"condition": condition, "baseline": baseline, "value": value, **_points(run)}
        yield Question(name=name, ask=f"{ask} ({condition} against {baseline})", **keys)


def _of_lesion(run: Snapshot, name: str, ask: str, cut: str, sham: str, value: str) -> Question:
    return Question(name=name, ask=ask, condition=cut, baseline=sham, value=value, **_points(run))


def unasked(run: Snapshot) -> Unasked | None:
    if run.run.stored_questions():
        return None
    own, columns, points = _own_designs(run), _numeric_columns(run), _points(run)
    if own:
        text = "No question about your own designs is stored."
        if example := _about_probes(run, own):
            shown = run.relations[example["condition"]].design.name
            return Unasked(text, PROBES, {"condition": shown}, example | points)
    if tested := [name for name in own if name in run.conditions]:
        first, second, *_ = [*tested, PAIRED]
        example = {"condition": first, "baseline": second, "value": "correct"}
        if is_fixed(run, first) and is_fixed(run, second):
            example["repetitions"] = 1
        return Unasked(text, ACCURACY, {"condition": [*tested, PAIRED]}, example | points)
    if len(columns) > 1:
        options = {"predictors": columns[:_MOST_COLUMNS], "value": "accuracy", "separately": True}
        example = {"test": "regress", "predictor": columns[0], "value": "correct"}
        text = "No question about your columns is stored."
        return Unasked(text, REGRESS, options, example | points)
    if not list(default_questions(run)):
        example = {"test": "change", "value": "similarity" if points else "delta"}
        text = "No question is stored." + " Probes need relations to be asked about." * bool(own)
        return Unasked(text, PROBES if own else ACCURACY, {}, example | points)
    return None


def _about_probes(run: Snapshot, own: list[str]) -> dict[str, Any]:
    """The keys of a question on a lesion's relation, or else on a design's first two."""
    mine = [name for name, each in run.relations.items() if each.design.name in own]
    lesions = [
        c[:2] for c in contrasts_of(run, True) if c.condition in mine and run.heads(c.condition)
    ]
    keys = dict(zip(("condition", "baseline"), lesions[-1] if lesions else mine, strict=False))
    return keys | {"test": "change", "value": "delta"} if len(keys) == 1 else keys


def _points(run: Snapshot) -> dict[str, Any]:
    """A question must name the first repetition, if there is no other."""
    return {"repetitions": 1} if len(run.grid) == 1 else {}


def _own_designs(run: Snapshot) -> list[str]:
    return [design.name for design in run.config.designs if not design.description]


def _numeric_columns(run: Snapshot) -> list[str]:
    usable = usable_predictors(run)
    return [name for name in usable if pd.api.types.is_numeric_dtype(predictor(run, name))]
