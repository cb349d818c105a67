"""Commands for a shared store: workers, their progress, moving runs, and the database itself."""

import json
import shlex
import shutil
import sys
import textwrap
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from nmph_db.cli.common import AsJson, Db, Device, Name, Weights, db_flag, given, open_database
from nmph_db.config.labels import check_label
from nmph_db.config.limits import LEASE_SECONDS
from nmph_db.display import counted, duration, text_table, without_sql
from nmph_db.errors import InputError, StoreError, StoreUnavailableError
from nmph_db.store.access import roles, schema
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries.check import check_store
from nmph_db.store.queries.lab import Advice, Lab, read_lab
from nmph_db.store.queries.watchdog import Watchdog
from nmph_db.streams import failure_of

app = typer.Typer()
db_app = typer.Typer(help="Create, upgrade, check and share a store.", no_args_is_help=True)

WATCH_SECONDS = 2
_CLEAR_SCREEN = "\x1b[2J\x1b[H"
OnlyRuns = Annotated[list[str] | None, typer.Option("--run", help="Work on this run only.")]
OnlyModels = Annotated[list[str] | None, typer.Option("--model", help="Work on this model only.")]
Lease = Annotated[float, typer.Option(help="Seconds of silence before others take over a task.")]


@app.command()
def worker(
    db: Db = None,
    device: Device = None,
    weights: Weights = "auto",
    runs: OnlyRuns = None,
    models: OnlyModels = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when no work is left.")
    ] = False,
    lease: Lease = LEASE_SECONDS,
) -> None:
    """Take queued work. Start one for each GPU."""
    from nmph_db.runner.working.worker import Assignment, serve

    serve(
        open_store(db),
        Assignment(device, None, runs or (), models or (), until_idle, lease, weights),
    )


@app.command()
def launch(
    db: Db = None,
    workers: Annotated[
        int | None,
        typer.Option("--workers", "-n", min=1, max=1000, help="Default: 1 job, or 1 a local GPU."),
    ] = None,
    runs: OnlyRuns = None,
    models: OnlyModels = None,
    device: Device = None,
    weights: Weights = "auto",
    lease: Lease = LEASE_SECONDS,
    until_idle: Annotated[
        bool, typer.Option("--until-idle/--stay", help="Exit when no work is left, or wait.")
    ] = True,
    on_slurm: Annotated[
        bool | None, typer.Option("--slurm/--local", help="Default: Slurm, if it is installed.")
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Slurm partition.")] = None,
    gpus: Annotated[
        str | None, typer.Option(help="A job's GPU: 1 (default), 0, or a type such as a100:1.")
    ] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="A job's cores; 4 by default.")] = None,
    mem: Annotated[
        str | None,
        typer.Option(help="A job's memory, such as 32G; by default, enough for the queued runs."),
    ] = None,
    limit: Annotated[
        str | None, typer.Option("--time", help="Time until a job is requeued; 4:00:00 by default.")
    ] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(help="Another sbatch option, as NAME or NAME=VALUE.")
    ] = None,
    logs: Annotated[
        Path | None, typer.Option(help="Log folder that all nodes share; ./nmph-slurm by default.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the job script or commands, and start nothing.")
    ] = False,
) -> None:
    """Start workers: a Slurm job array, or one for each GPU of this machine."""
    from nmph_db.runner.working import launch as local
    from nmph_db.runner.working.worker import Assignment

    assignment = Assignment(device, None, runs or (), models or (), until_idle, lease, weights)
    asked = given(
        {"partition": partition, "gpus": gpus, "cpus": cpus, "mem": mem, "time": limit}
        | {"sbatch": sbatch or None, "logs": logs}
    )
    if on_slurm is False and asked:
        raise InputError(f"--{next(iter(asked))} is for Slurm, and has no meaning with --local.")
    location = Location.parse(db)
    if on_slurm or (on_slurm is None and (asked or shutil.which("sbatch"))):
        from nmph_db.runner.slurm import slurm
        from nmph_db.runner.slurm.slurm_memory import with_enough_memory
        from nmph_db.runner.slurm.slurm_options import SlurmOptions

        options = SlurmOptions(workers or 1, **asked)
        options.parameters()  # refuses faulty ones before the store is opened
        slurm.check(location, assignment)
        if not dry_run:
            local.check_store(db, assignment)
        options = with_enough_memory(options, db, assignment, dry_run=dry_run)
        if dry_run:
            script = slurm.job_script(options)
            each = shlex.join(local.worker_command(location, assignment, device or options.device))
            print(script, textwrap.indent(f"Each job works as this does:\n{each}", "# "), sep="\n")
            return
        job = slurm.submit(location, assignment, options)
        print(f"Submitted {options.workers} worker(s) as job {job}, with logs in {options.folder}")
        print(f"Follow them with `nmph status{db_flag(db)}`, and stop them with `scancel {job}`.")
    elif dry_run:
        for each_device in local.local_devices(device, workers):
            print(shlex.join(local.worker_command(location, assignment, each_device)))
    else:
        local.check_store(db, assignment)
        local.run_locally(location, assignment, local.local_devices(device, workers))


@app.command()
def status(
    db: Db = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each run's stage, progress and ETA, the workers, and why any run does not move."""
    watchdog = Watchdog(Location.parse(db))
    store = watchdog.run(lambda: open_store(db, read_only=True))

    def show() -> None:
        try:
            lab = watchdog.run(lambda: read_lab(store))
        except StoreError as error:
            raise type(error)(without_sql(str(error))) from None
        store.release_file()
        if watch and not as_json:
            print(_CLEAR_SCREEN if sys.stdout.isatty() else "\n", end="")
            print(f"Read at {lab.read_at:%Y-%m-%d %H:%M:%S} UTC\n")
        print(_as_json(lab) if as_json else _as_text(lab), flush=True)

    if not watch:
        show()
        return
    with suppress(KeyboardInterrupt):
        while not failure_of(sys.stdout):
            try:
                show()
            except StoreUnavailableError as error:
                print(error, file=sys.stderr)
            time.sleep(WATCH_SECONDS)


def _as_json(lab: Lab) -> str:
    parts = {"runs": lab.runs, "workers": lab.workers, "advice": list(map(asdict, lab.advice))}
    return json.dumps(parts, default=datetime.isoformat)


def _as_text(lab: Lab) -> str:
    runs = [
        (
            *(run[column] or "" for column in ("name", "owner", "status", "stage")),
            f"{run['done']:,}/{run['total']:,}" if run["stage"] else "",
            "" if run["eta_seconds"] is None else duration(run["eta_seconds"]),
            run["workers"] or "",
        )
        for run in lab.runs
    ]
    columns = ("host", "pid", "user", "device", "state", "run")
    workers = [
        (*(each[c] or "" for c in columns), f"{each['seconds_since_heartbeat']:.0f} s ago")
        for each in lab.workers
    ]
    parts = [
        text_table(runs, ("run", "owner", "status", "stage", "progress", "stage ETA", "workers")),
        text_table(workers, (*columns, "heartbeat")) if workers else "No workers.",
        *map(_advice_as_text, lab.advice),
    ]
    if lab.target.remark and lab.advice:
        parts.append(lab.target.remark)
    return "\n\n".join(parts)


def _advice_as_text(advice: Advice) -> str:
    cause = [textwrap.indent(advice.cause, "    ")] if advice.cause else []
    return "\n".join([advice.summary, *cause, advice.action, f"    {advice.remedy}"])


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
        pairs = counted(len(run.pairs()), "pair")
        question = f"Delete {name!r} ({run.status}, {pairs}) for good? [y/N] "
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
        bool, typer.Option("--replace", help="Overwrite a run of that name.")
    ] = False,
) -> None:
    """Copy a run, finished or not, to another store, or update its copy there."""
    if new_name is not None:
        check_label(new_name, "run name")  # before the target is created
    outcome = open_database(db, read_only=True)[name].copy_to(to, name=new_name, replace=replace)
    print(f"{new_name or name} in {Location.parse(to)}: {outcome}")


@db_app.command()
def upgrade(db: Db = None) -> None:
    """Create a store, or bring it to the current format. A SQLite file is backed up first."""
    print(schema.upgrade(db))


@db_app.command()
def check(db: Db = None) -> None:
    """Report the store's format, and any missing or orphaned rows."""
    result = check_store(open_store(db, read_only=True))
    print(result)
    raise typer.Exit(1 if result.problems else 0)


@db_app.command()
def grant(
    role: Annotated[str, typer.Argument(help="An existing PostgreSQL role.")],
    rights: Annotated[str, typer.Argument(help="reader, member, or none to revoke.")],
    db: Db = None,
) -> None:
    """Set a role's rights on a PostgreSQL store."""
    roles.grant(open_store(db, create=False), role, rights)
    print(f"{role}: {rights}")
