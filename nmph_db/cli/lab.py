"""Commands for a shared store: workers, their progress, and moving or removing runs."""

import json
import sys
import time
from typing import Annotated, Any

import typer

from nmph_db.cli.common import AsJson, Db, Device, Name, open_database
from nmph_db.config.limits import LEASE_SECONDS
from nmph_db.display import duration, text_table
from nmph_db.errors import InputError
from nmph_db.store import catalog
from nmph_db.store.location import Location
from nmph_db.store.schema import open_store

app = typer.Typer()

WATCH_SECONDS = 2
OnlyRuns = Annotated[list[str] | None, typer.Option("--run", help="Work on this run only.")]
OnlyModels = Annotated[list[str] | None, typer.Option("--model", help="Work on this model only.")]
Lease = Annotated[float, typer.Option(help="Seconds of silence before others take over a task.")]


@app.command()
def worker(
    db: Db = None,
    device: Device = None,
    runs: OnlyRuns = None,
    models: OnlyModels = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when no work is left.")
    ] = False,
    lease: Lease = LEASE_SECONDS,
) -> None:
    """Take queued work. Start one for each GPU."""
    store = open_database(db, create=True)
    store.work(device=device, run=runs, model=models, until_idle=until_idle, lease=lease)


@app.command()
def status(
    db: Db = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each run's stage, progress and ETA, and each worker's last heartbeat."""
    store = open_store(db, read_only=True)
    while True:
        activity = catalog.activity(store)
        if watch and not as_json:
            typer.clear()
        print(json.dumps(activity, default=str) if as_json else _as_text(activity), flush=True)
        if not watch:
            return
        try:
            time.sleep(WATCH_SECONDS)
        except KeyboardInterrupt:
            return


def _as_text(activity: dict[str, list[dict[str, Any]]]) -> str:
    runs = [
        (
            *(run[column] or "" for column in ("name", "owner", "status", "stage")),
            f"{run['done']:,}/{run['total']:,}" if run["stage"] else "",
            "" if run["eta_seconds"] is None else duration(run["eta_seconds"]),
            run["workers"] or "",
        )
        for run in activity["runs"]
    ]
    columns = ("host", "pid", "user", "device", "state", "run")
    workers = [
        (*(each[c] or "" for c in columns), f"{each['seconds_since_heartbeat']:.0f} s ago")
        for each in activity["workers"]
    ]
    return "\n\n".join(
        [
            text_table(
                runs, ("run", "owner", "status", "stage", "progress", "stage ETA", "workers")
            ),
            text_table(workers, (*columns, "heartbeat")) if workers else "No workers.",
        ]
    )


@app.command()
def cancel(name: Name, db: Db = None) -> None:
    """Stop a run's workers. Its rows stay, and `nmph resume` continues it."""
    run = open_database(db)[name]
    run.cancel()
    print(f"{run.name}: {run.status}")


@app.command()
def rm(
    name: Name,
    db: Db = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete a run and all of its rows."""
    run = open_database(db)[name]
    if not yes:
        question = f"Delete {name!r} ({run.status}, {len(run.pairs()):,} pairs) for good? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was deleted. Answer y, or pass --yes.")
    run.delete()
    print(f"{name}: deleted")


@app.command()
def copy(
    name: Name,
    to: Annotated[str, typer.Option(help="The store to copy to: a file or URL.")],
    db: Db = None,
    new_name: Annotated[str | None, typer.Option("--name", help="The copy's name.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a run that differs.")
    ] = False,
) -> None:
    """Copy a run, finished or not, to another store. Repeating it changes nothing."""
    outcome = open_database(db, read_only=True)[name].copy_to(to, name=new_name, replace=replace)
    print(f"{new_name or name} in {Location.parse(to)}: {outcome}")
