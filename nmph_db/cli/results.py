"""Commands that read runs."""

import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nmph_db.cli.common import AsJson, Db, Device, Name, Weights, open_database
from nmph_db.display import fitted_to_terminal, text_table
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries import catalog

if TYPE_CHECKING:
    import pandas as pd

    from nmph_db.analysis.core.notices import Notice
    from nmph_db.api.run import Run

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="Folder to write to.")]
Several = list[str] | None
SHOWN_STATISTICS = [
    "phase",
    "similarity_group",
    "n",
    "mean",
    "sem",
    "t",
    "q",
    "effect",
    "identical_share",
]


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
    """Show a run: its answers, and then its config, groups, phases and statistics."""
    run = open_database(db, read_only=True)[name]
    print_answers(run, db)
    print(text_table(run.summary().items()))
    print(f"\n{text_table(run.config.as_text().items(), ('option', 'value'))}")
    _print_statistics(run, db)
    for note in run.notes().itertuples():
        print(f"\nNote by {note.author}, {note.created_at:%Y-%m-%d}: {note.text}")
    for traceback in dict.fromkeys(run.failures()):
        print(f"\n{traceback}")


def print_answers(run: "Run", db: str | None, caveats: bool = True) -> None:
    from nmph_db.analysis.core.snapshot import read_one
    from nmph_db.analysis.reporting.first_screen import answers_as_text

    for question, answer, notices in answers_as_text(read_one(run)):
        lines = [question, answer, *(_for_shell(notice, db) for notice in notices if caveats)]
        print(*map(fitted_to_terminal, lines), sep="\n", end="\n\n")


def _for_shell(notice: "Notice", db: str | None) -> str:
    command = notice.remedy and notice.remedy.shell(db and str(Location.parse(db)))
    remedy = f" {notice.remedy.lead}: {command}" if notice.remedy and command else ""
    return f"Note: {notice.text}{remedy}"


def _print_statistics(run: "Run", db: str | None) -> None:
    from nmph_db.analysis.core.notices import LackError
    from nmph_db.analysis.core.snapshot import read_one
    from nmph_db.analysis.reporting.contents import findings_of
    from nmph_db.analysis.topics.change import CHANGE
    from nmph_db.analysis.topics.phases import PHASE_OF_EACH

    snapshot, notices = read_one(run), []
    try:
        if not snapshot.only_probes:
            print(f"\n{run.groups().to_string(index=False)}")
            phases = PHASE_OF_EACH.kept(snapshot).table
            _print_table("Phases", phases[["repetition", "accuracy", "phase"]])
            change = CHANGE.kept(snapshot)
            title = "Change in similarity, without x = y pairs"
            _print_table(title, change.table[SHOWN_STATISTICS])
            notices = change.notices
    except LackError as error:
        notices = [error.notice]
    lines = [*findings_of(snapshot), *(f"Warning: {text}" for text in run.warnings())]
    lines += [_for_shell(notice, db) for notice in notices]
    print("", *map(fitted_to_terminal, lines), sep="\n")


def _print_table(title: str, table: "pd.DataFrame") -> None:
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}")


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
