"""`plan`: what a run or study would cost."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from nmph_db.api.database import connect
from nmph_db.errors import InputError
from nmph_db.inputs.study import read_study
from nmph_db.runner.submission.submission import Submission, resolve_together, show_examples
from nmph_db.store.access.location import Location

if TYPE_CHECKING:
    from nmph_db.runner.costs.plans import StudyPlan


def plan(
    model: str | os.PathLike[str] | None = None,
    name: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    db: str | os.PathLike[str] | None = None,
    device: str | None = None,
    weights: str = "auto",
    measure: bool = False,
    **options: Any,
) -> StudyPlan:
    """The tokens, peak memory and store size of a run or study. Nothing is written.

    - `model`, `name` and `options` are those of `db.run`, and override a TOML `config`.
    - `db` is the store that would hold it, whose kind decides its size. It is only read, and
      only for `pairs="run:NAME"`.
    - `device` and `weights` are the runner's.
    - `measure` loads each model and times a sample, which gives hours.

    A run that cannot be had, such as one of a gated model, is in the plan's `unplanned`.

    >>> found = plan(run.config.model, pairs=[("cat", "dog")], repetitions="1-10")
    >>> found.as_json()["runs"][0]["tokens"]["trials"]
    21
    """
    named = {"model": model, "name": name}
    flags = {key: value for key, value in named.items() if value is not None} | options
    asked = read_study(config, flags) if config else [flags]
    requests = [
        Submission.read(each, lambda run: connect(db, read_only=True)[run]) for each in asked
    ]
    for request in requests:
        _check_questions(request)
    show_examples(design for request in requests for design in request.config.designs)
    on_sqlite = Location.parse(db).path is not None
    from nmph_db.runner.costs.estimate import Machine, plan_runs

    return plan_runs(requests, Machine.of(device, weights, on_sqlite, measure), measure)


def _check_questions(request: Submission) -> None:
    if request.questions:
        try:
            (new,) = resolve_together([request])
        except InputError:
            return  # the plan lists this run with its reason
        request.check_questions(new)
