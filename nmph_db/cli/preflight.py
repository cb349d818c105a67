"""Commands to run before a study: what it will cost, and whether this machine computes it right."""

import json
import logging
from typing import Annotated, Any

import typer

from nmph_db.cli.common import AsJson, Db, Device, Weights, given, with_run_options
from nmph_db.cli.compute import RUN_OPTIONS, Config, Model, NewName
from nmph_db.errors import ComputeError, InputError

app = typer.Typer()

Measure = Annotated[
    bool, typer.Option("--measure", help="Load each model and time a sample, to give hours.")
]


@app.command()
@with_run_options(RUN_OPTIONS)
def plan(
    model: Model = None,
    name: NewName = None,
    config: Config = None,
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    measure: Measure = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what a run or study would cost in tokens, memory, storage and time. Writes nothing."""
    from nmph_db.api.planning import plan

    asked = given({"model": model, "name": name, **options})
    found = plan(config=config, db=db, device=device, weights=weights, measure=measure, **asked)
    if as_json:
        print(json.dumps(found.as_json()))
    elif found.planned or len(found.runs) > 1:
        print(found)
    if found.unplanned:
        if len(found.runs) == 1:
            raise InputError(found.unplanned[0].error)
        raise InputError(f"{len(found.unplanned)} of {len(found.runs)} runs cannot be planned.")


@app.command()
def doctor(db: Db = None, device: Device = None) -> None:
    """Check the installation, the store and this device's arithmetic. Downloads nothing."""
    from nmph_db.runner.doctor.checks import examine

    logging.getLogger("nmph_db").setLevel(logging.WARNING)  # its tiny models are no news
    failed = []
    for name, passed, detail in examine(db, device):
        print(f"{'ok' if passed else 'FAILED':<7} {name}: {detail}", flush=True)
        if not passed:
            failed.append(name)
    if failed:
        raise ComputeError(f"These checks failed: {'; '.join(failed)}.")
    print("All checks passed.")
