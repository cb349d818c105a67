"""`connect`, and the `Database` that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import pandas as pd
import sqlalchemy as sa

from nmph_db.api.run import Run
from nmph_db.config.limits import LEASE_SECONDS
from nmph_db.display import html_table, text_table
from nmph_db.errors import InputError
from nmph_db.inputs.study import read_study
from nmph_db.runner.models import Placement
from nmph_db.runner.submission import submission
from nmph_db.runner.submission.submission import Submission
from nmph_db.runner.working.progress import Progress
from nmph_db.runner.working.worker import Assignment, Worker, check_filters
from nmph_db.store.access import roles
from nmph_db.store.access.connection import Store
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries import catalog, check
from nmph_db.store.queries.catalog import RunFilter, Texts
from nmph_db.store.queries.sql import run_sql

Runs: TypeAlias = str | Run | pd.DataFrame | Iterable[str | Run] | None
RECENT_RUNS = 10


def connect(url: str | os.PathLike[str] | None = None, *, read_only: bool = False) -> Database:
    """Open a store: a URL or path; else `$NMPH_DB_URL`; else `./nmph.db`.

    A missing store is created, and an older SQLite file is backed up and upgraded. With `read_only`
    nothing is changed, and an older file is read through a temporary copy.

    >>> with nmph_db.connect("another.db") as other:
    ...     len(other.runs())
    0
    """
    return Database(open_store(url, read_only=read_only))


class Database:
    """A store of runs. `db[name]` is one of them, and iterating gives them all.

    >>> db[run.name].status
    'complete'
    """

    def __init__(self, store: Store) -> None:
        self.store = store

    @property
    def url(self) -> str:
        """Where the store is, without any password.

        >>> same = nmph_db.connect(db.url, read_only=True)
        """
        return str(self.store.location)

    def run(
        self,
        model: str | os.PathLike[str],
        name: str | None = None,
        *,
        device: str | None = None,
        weights: str = "auto",
        progress: bool = True,
        **options: Any,
    ) -> Run:
        """Run an experiment here, or resume it if it exists. `options` are those of `RunConfig`.

        `questions` takes mappings, `Question`s or TOML files, and stores them before any work.

        `device` is cpu, mps, cuda or cuda:N. `weights` is `compact` to keep a half-precision
        checkpoint as it is stored, `full`, or `auto`. Neither is part of the run.

        >>> small = db.run(
        ...     run.config.model, name="small", groups="0:0.4:0.2", per_group=1, progress=False
        ... )
        >>> small.status
        'complete'
        """
        request = self._read({"model": model, "name": name, **options})
        (run,) = self._submit([request], load_on=Placement(device, weights))
        return run.resume(device=device, weights=weights, progress=progress)

    def submit(self, model: str | os.PathLike[str], name: str | None = None, **options: Any) -> Run:
        """Queue an experiment for workers, without loading the model's weights.

        >>> db.submit(run.config.model, name="later", per_group=2).status
        'queued'
        """
        return self._submit([self._read({"model": model, "name": name, **options})])[0]

    def submit_study(self, path: str | os.PathLike[str], **overrides: Any) -> list[Run]:
        """Queue every run of a TOML file, or none if one is faulty.

        >>> _ = open("seeds.toml", "w").write('name = "s{seed}"\\n[matrix]\\nseed = [1, 2]')
        >>> [run.name for run in db.submit_study("seeds.toml", model=run.config.model)]
        ['s1', 's2']
        """
        return self._submit([self._read(options) for options in read_study(path, overrides)])

    def _read(self, options: Mapping[str, Any]) -> Submission:
        return Submission.read(options, find_run=self.__getitem__)

    def _submit(self, requests: list[Submission], load_on: Placement | None = None) -> list[Run]:
        run_ids = submission.submit(self.store, requests, load_on=load_on)
        return [Run(self.store, run_id) for run_id in run_ids]

    def work(
        self,
        *,
        device: str | None = None,
        weights: str = "auto",
        run: Texts = None,
        model: Texts = None,
        until_idle: bool = True,
        lease: float = LEASE_SECONDS,
        progress: bool = True,
    ) -> None:
        """Be a worker: compute queued work, of the named runs or models only if any are named.

        >>> db.work(run=run.name)
        """
        names, models = catalog.texts(run or ()), catalog.texts(model or ())
        assignment = Assignment(device, None, names, models, until_idle, lease, weights)
        if until_idle:  # a worker that stays may wait for a run that is yet to be submitted
            check_filters(self.store, assignment)
        Worker(self.store, assignment, Progress(progress)).work()

    def runs(
        self,
        *,
        model: Texts = None,
        tag: Texts = None,
        owner: Texts = None,
        status: Texts = None,
        since: catalog.Dates = None,
        until: catalog.Dates = None,
        **options: object,
    ) -> pd.DataFrame:
        """One row a run, oldest first. Any option of `RunConfig` is a filter too.

        `model` is a full name or its last part. Dates are in UTC and include their whole day.

        >>> run.name in db.runs(status="complete", since="2025-01-01", layer=-1).name.values
        True
        """
        where = RunFilter(model, tag, owner, status, since, until, options)
        return pd.DataFrame(catalog.list_runs(self.store, where), columns=catalog.RUN_COLUMNS)

    def select(self, runs: Runs = None) -> list[Run]:
        """Runs from names, from a frame that `runs()` gave, or all of them, ready for `analysis`.

        >>> phases = analysis.phases(db.select(db.runs(status="complete")))
        """
        if runs is None:
            runs = catalog.run_names(self.store)
        elif isinstance(runs, pd.DataFrame):
            runs = runs["name"].tolist()
        chosen = [runs] if isinstance(runs, str | Run) else runs
        return [run if isinstance(run, Run) else self[run] for run in chosen]

    def pairs(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.pairs` across runs, with a `run` column.

        >>> counts = db.pairs().groupby("run").size()
        """
        return self._across(runs, "pairs", filters)

    def trials(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.trials` across runs, with a `run` column.

        >>> accuracy = db.trials(repetition=2).groupby("run").correct.mean()
        """
        return self._across(runs, "trials", filters)

    def similarities(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.similarities` across runs, with a `run` column.

        >>> change = db.similarities(layer=-1, repetition=2).groupby("run").delta.mean()
        """
        return self._across(runs, "similarities", filters)

    def measures(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.measures` across runs, with a `run` column.

        >>> drift = db.measures(measure="drift", layer=-1).groupby("run").value.mean()
        """
        return self._across(runs, "measures", filters)

    def probes(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.probes` across runs, with a `run` column.

        >>> by_lag = db.probes().groupby(["run", "lag"]).share.mean()
        """
        return self._across(runs, "probes", filters)

    def interference(self, runs: Runs = None, **filters: Any) -> pd.DataFrame:
        """`Run.interference` across runs, with a `run` column.

        >>> typical = db.interference(layer=-1).groupby("run").interference.median()
        """
        return self._across(runs, "interference", filters)

    def export(
        self, runs: Runs, out: str | os.PathLike[str], format: Literal["csv", "parquet"] = "csv"
    ) -> list[Path]:
        """Write `runs` into the folder `out` as one set of files, each with a `run` column.

        `runs` is as in `select`. The files are those of `Run.export`, whose paths are returned.

        >>> paths = db.export([run.name], "together")
        >>> pd.read_csv("together/tidy.csv").run.unique().tolist() == [run.name]
        True
        """
        from nmph_db.export import export_runs

        return export_runs(self.select(runs), out, format)

    def _across(self, runs: Runs, frame: str, filters: Mapping[str, Any]) -> pd.DataFrame:
        frames = {run.name: getattr(run, frame)(**filters) for run in self.select(runs)}
        if not frames:
            raise InputError("No run was chosen. `db.runs()` lists what there is.")
        table: pd.DataFrame = pd.concat(frames, names=["run"])
        return table.reset_index("run").reset_index(drop=True)

    def sql(
        self, query: str | sa.Executable, /, *, write: bool = False, **parameters: Any
    ) -> pd.DataFrame:
        """Run one SQL statement, read-only unless `write`. A list fills `IN :name`.

        >>> len(db.sql("select x, y from pair_details where run = :n", n=run.name)) > 0
        True
        """
        return run_sql(self.store, query, parameters, write=write)

    def status(self) -> dict[str, list[dict[str, Any]]]:
        """Each run's stage, progress and ETA under `runs`, and heartbeats under `workers`.

        >>> sorted(db.status())
        ['runs', 'workers']
        """
        return catalog.activity(self.store)

    def check(self) -> check.CheckResult:
        """Look for missing or orphaned rows.

        >>> db.check().problems
        []
        """
        return check.check_store(self.store)

    def grant(self, role: str, rights: str) -> None:
        """Set an existing PostgreSQL role's rights to `reader`, `member` or `none`.

        >>> if db.url.startswith("postgresql"):
        ...     db.grant("visitor", "reader")
        """
        roles.grant(self.store, role, rights)

    def close(self) -> None:
        """Close idle connections. Using the store again opens new ones.

        >>> db.close()
        """
        self.store.close()

    def __getitem__(self, name: str) -> Run:
        return Run(self.store, catalog.find_run(self.store, name))

    def __contains__(self, name: str) -> bool:
        return catalog.run_id_of(self.store, name) is not None

    def __iter__(self) -> Iterator[Run]:
        return iter(self.select())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _ipython_key_completions_(self) -> list[str]:
        return catalog.run_names(self.store)

    def __repr__(self) -> str:
        return f"<Database {self.url}{', read-only' if self.store.read_only else ''}>"

    def _overview(self) -> tuple[str, list[list[str]]]:
        listed = catalog.list_runs(self.store, RunFilter())
        more = f"; the last {RECENT_RUNS}" if len(listed) > RECENT_RUNS else ""
        recent = catalog.described(self.store, listed[-RECENT_RUNS:])
        return f"{self.url}: {len(listed)} run(s){more}", catalog.overview(recent)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        title, rows = self._overview()
        return f"{title}\n{text_table(rows, catalog.OVERVIEW_COLUMNS)}" if rows else title

    def _repr_html_(self) -> str:
        title, rows = self._overview()
        return f"<code>{escape(title)}</code>{html_table(rows, catalog.OVERVIEW_COLUMNS)}"
