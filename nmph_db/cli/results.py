"""Commands that read runs."""

import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nmph_db.cli.common import AsJson, Db, Device, Name, Weights, open_database
from nmph_db.config import RunConfig
from nmph_db.display import fitted_to_terminal, text_table
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries import catalog

if TYPE_CHECKING:
    from nmph_db.analysis.notices import Notice
    from nmph_db.api.run import Run

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="Folder to write to.")]
Several = list[str] | None


@app.command()
def ls(
    db: Db = None,
    model: Annotated[Several, typer.Option(help="A model's name, or its last part.")] = None,
    tag: Annotated[Several, typer.Option(help="Only runs with this tag.")] = None,
    owner: Annotated[Several, typer.Option(help="Only this user's runs.")] = None,
    status: Annotated[Several, typer.Option(help="Only runs with this status.")] = None,
    since: Annotated[str | None, typer.Option(help="Created on or after this date.")] = None,
    until: Annotated[str | None, typer.Option(help="Created on or before this date.")] = None,
    as_json: AsJson = False,
) -> None:
    """List runs."""
    where = catalog.RunFilter(
        model or None, tag or None, owner or None, status or None, since, until
    )
    store = open_store(db, read_only=True)
    listed = catalog.described(store, catalog.list_runs(store, where))
    if as_json:
        print(json.dumps(listed, default=str, indent=2))
    else:
        print(text_table(catalog.overview(listed), catalog.OVERVIEW_COLUMNS))


@app.command()
def show(name: Name, db: Db = None) -> None:
    """Show a run: its answers, its summary, the options that it set, and its warnings."""
    from nmph_db.analysis.reporting.first_screen import of_the_study
    from nmph_db.analysis.snapshot import read_one

    run = open_database(db, read_only=True)[name]
    print_answers(run, db)
    if sentences := of_the_study(read_one(run)):
        print(*map(fitted_to_terminal, sentences), sep="\n", end="\n\n")
    print(text_table(run.summary().items()))
    if options := _options_set(run):
        print(f"\n{text_table(options.items(), ('option', 'value'))}")
    if warnings := run.warnings():
        print("", *(fitted_to_terminal(f"Warning: {text}") for text in warnings), sep="\n")
    for note in run.notes().itertuples():
        print(f"\nNote by {note.author}, {note.created_at:%Y-%m-%d}: {note.text}")
    for traceback in dict.fromkeys(run.failures()):
        print(f"\n{traceback}")


def _options_set(run: "Run") -> dict[str, str]:
    """Those that differ from the defaults."""
    usual = RunConfig.create(model=run.config.model).as_text() | {"layer": str(run.model.layers)}
    return {name: text for name, text in run.config.as_text().items() if text != usual[name]}


def print_answers(run: "Run", db: str | None, caveats: bool = True) -> None:
    from nmph_db.analysis.reporting.first_screen import answers_as_text
    from nmph_db.analysis.snapshot import read_one

    for each in answers_as_text(read_one(run)):
        lines = [each.question, each.answer, *(f"  {line}" for line in each.designs)]
        lines += [_for_shell(notice, db) for notice in each.notices if caveats or not notice.text]
        print(*map(fitted_to_terminal, lines), sep="\n", end="\n\n")


def _for_shell(notice: "Notice", db: str | None) -> str:
    parts = [f"Note: {notice.text}"] if notice.text else []
    if notice.remedy and (command := notice.remedy.shell(db and str(Location.parse(db)))):
        parts.append(f"{notice.remedy.lead}: {command}")
    return " ".join(parts)


@app.command()
def report(
    names: Annotated[list[str], typer.Argument(help="One run or several.")],
    out: Out,
    db: Db = None,
    formats: Annotated[
        Several, typer.Option("--format", help="png, svg or pdf; repeat for several.")
    ] = None,
) -> None:
    """Write a self-contained report, with its figures and tables beside it."""
    from nmph_db import analysis

    runs = open_database(db, read_only=True).select(names)
    print(analysis.report(runs, out, formats=formats or ["png"]))


@app.command()
def export(
    name: Annotated[list[str], typer.Argument(help="One run or several.")],
    out: Out,
    db: Db = None,
    format: Annotated[Literal["csv", "parquet"], typer.Option(help="File format.")] = "csv",
) -> None:
    """Write the rows of runs as tidy files. Several runs share files, with a run column."""
    store = open_database(db, read_only=True)
    paths = store.export(name, out, format) if len(name) > 1 else store[name[0]].export(out, format)
    print(*paths, sep="\n")


@app.command()
def verify(
    name: Name,
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    samples: Annotated[int, typer.Option(help="Values of each kind to recompute.")] = 20,
    interference: Annotated[
        int, typer.Option(help="Interference values to recompute, at a pass per sampled token.")
    ] = 1,
    seed: Annotated[int, typer.Option(help="Seed of the sample.")] = 0,
) -> None:
    """Recompute stored values with plain passes. Exits 1 if they differ."""
    run = open_database(db, read_only=True)[name]
    result = run.verify(
        samples, interference=interference, seed=seed, device=device, weights=weights
    )
    print(result)
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def shell(
    db: Db = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every change.")] = False,
) -> None:
    """Open IPython with the store ready."""
    from nmph_db.repl import start_shell

    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # IPython would take our interrupt for Ctrl-C
    start_shell(open_database(db, read_only=read_only))
