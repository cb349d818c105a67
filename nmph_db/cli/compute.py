"""Commands that start, queue and continue runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nmph_db.cli.common import (
    QUESTIONS_HELP,
    Db,
    Device,
    Name,
    Weights,
    given,
    open_database,
    with_run_options,
)
from nmph_db.cli.results import print_answers
from nmph_db.config import Kind, RunConfig, options_of
from nmph_db.display import counted
from nmph_db.errors import ComputeError, InputError, ModelError
from nmph_db.runner.models import Placement

if TYPE_CHECKING:
    from nmph_db.api.run import Run
    from nmph_db.runner.submission.submission import Submission

app = typer.Typer()

RUN_OPTIONS = [*(name for name in RunConfig.model_fields if name != "model"), "questions"]
Model = Annotated[str | None, typer.Argument(help="Hugging Face model name or local folder.")]
NewName = Annotated[str | None, typer.Option(help="The run's name; the model's if left out.")]
Config = Annotated[Path | None, typer.Option(help="TOML config or study; flags override it.")]
Queue = Annotated[bool, typer.Option("--queue", help="Leave the work to `nmph worker`.")]


@app.command()
@with_run_options(RUN_OPTIONS)
def run(
    model: Model = None,
    name: NewName = None,
    config: Config = None,
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    **options: Any,
) -> None:
    """Run an experiment or a study here. Repeating the command resumes it."""
    runs = _submit(
        db, config, given({"model": model, "name": name, **options}), Placement(device, weights)
    )
    unfinished = []
    for each in runs:
        try:
            _report(each.resume(device=device, weights=weights), db)
        except (ComputeError, ModelError) as error:  # one bad run must not stop a study
            if len(runs) == 1:
                raise
            print(f"Error: {error}", file=sys.stderr)
            unfinished.append(each.name)
    if unfinished:
        raise ComputeError(f"These runs did not finish: {', '.join(unfinished)}.")


@app.command()
@with_run_options(RUN_OPTIONS)
def submit(
    model: Model = None, name: NewName = None, config: Config = None, db: Db = None, **options: Any
) -> None:
    """Queue an experiment or a study for workers, without loading weights."""
    for each in _submit(db, config, given({"model": model, "name": name, **options}), None):
        print(f"{each.name}: {each.status}")


@app.command()
def resume(
    name: Name,
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    queue: Queue = False,
) -> None:
    """Continue an interrupted, failed or cancelled run."""
    _report(open_database(db)[name].resume(queue=queue, device=device, weights=weights), db)


@app.command()
@with_run_options([*options_of(Kind.EXTENDABLE), "tags", "questions"], defaults=False)
def extend(
    name: Name,
    config: Config = None,
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    queue: Queue = False,
    **options: Any,
) -> None:
    """Add pairs, repetitions or a stage to a run, computing only what is missing."""
    wanted, *others = _from_file(config, given(options))
    wanted.pop("name", None)
    if others or not wanted:
        raise InputError("Say what to add to this one run, such as --per-group 100 or --control.")
    _report(
        open_database(db)[name].extend(queue=queue, device=device, weights=weights, **wanted), db
    )


@app.command()
def ask(
    name: Name, questions: Annotated[Path, typer.Option(help=QUESTIONS_HELP)], db: Db = None
) -> None:
    """Add questions to a run. No model is needed, and repeating the command changes nothing."""
    for each in open_database(db)[name].ask(questions).stored_questions():
        print(f"{each.question.name}: declared {each.declared} its trials")


def _from_file(config: Path | None, flags: dict[str, Any]) -> list[dict[str, Any]]:
    from nmph_db.inputs.study import read_study

    return read_study(config, flags) if config else [flags]


def read_requests(db: str | None, config: Path | None, flags: dict[str, Any]) -> "list[Submission]":
    """The store is opened only for `--pairs run:NAME`, so that a faulty request creates none."""
    from nmph_db.runner.submission.submission import Submission

    def find_run(name: str) -> "Run":
        return open_database(db, read_only=True)[name]

    return [Submission.read(options, find_run) for options in _from_file(config, flags)]


def _submit(
    db: str | None, config: Path | None, flags: dict[str, Any], load_on: Placement | None
) -> "list[Run]":
    from nmph_db.runner.submission import submission

    requests = read_requests(db, config, flags)
    database = open_database(db, create=True)
    submission.submit(database.store, requests, load_on=load_on)
    return [database[request.name] for request in requests]


def _report(run: "Run", db: str | None) -> None:
    print(f"{run.name}: {run.status}, {counted(len(run.pairs()), 'pair')}")
    for warning in run.warnings():
        print(f"Warning: {warning}")
    if run.status == "complete":
        print()
        print_answers(run, db)
