"""Write runs as tidy CSV or Parquet files, with a config that repeats them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from nmph_db.config import RunConfig
from nmph_db.errors import InputError, did_you_mean
from nmph_db.export.folder import MANIFEST, digest, free_name, remove_if_empty, replaceable, swap
from nmph_db.export.repeat import write_config
from nmph_db.export.table_file import TableFile
from nmph_db.export.tables import IF_FILLED, TABLES, TIDY, chunks
from nmph_db.scratch import scratch_folder
from nmph_db.store.queries.view import RunView
from nmph_db.version import __version__

FORMATS = ("csv", "parquet")


def export_run(run: RunView, out: str | os.PathLike[str], format: str = "csv") -> list[Path]:
    """Write a run's tables, `config.toml` and `run.json` into `out`, and return their paths.

    An earlier export there is replaced as a whole. No other file is changed.
    """
    return _export([run], out, format, labelled=False)


def export_runs(
    runs: Sequence[RunView], out: str | os.PathLike[str], format: str = "csv"
) -> list[Path]:
    """As `export_run`, with the runs one under another and a `run` column in every table."""
    distinct = list({run.uuid: run for run in runs}.values())
    if not distinct:
        raise InputError("No run was chosen. `db.runs()` lists what there is.")
    if len({run.name for run in distinct}) < len(distinct):
        raise InputError("Two of the runs have one name. Copy one under another name first.")
    return _export(distinct, out, format, labelled=True)


def _export(
    runs: Sequence[RunView], out: str | os.PathLike[str], format: str, labelled: bool
) -> list[Path]:
    if format not in FORMATS:
        hint = did_you_mean(str(format), FORMATS)
        raise InputError(f"Unknown format {format!r}: use csv or parquet.{hint}")
    folder = Path(out).expanduser()
    rename = partial(free_name, folder)
    try:
        with ExitStack() as cleanup:
            for missing in reversed([p for p in (folder, *folder.parents) if not p.exists()]):
                missing.mkdir(exist_ok=True)
                cleanup.callback(remove_if_empty, missing)
            tables = _file_names(format, rename)
            replaceable(folder, [*tables, MANIFEST])  # refuse before the work, not after it
            staging = cleanup.enter_context(scratch_folder(folder, prefix=".export-"))
            before = [(run.status, run.config_history) for run in runs]
            rows = _write_tables(runs, staging, tables, labelled)
            rows |= write_config(runs, staging, rename)
            described = [_describe(run, *state) for run, state in zip(runs, before, strict=True)]
            _write_manifest(staging, described, rows, labelled)
            names = [*rows, MANIFEST]
            swap(folder, staging, replaceable(folder, names), names)
    except OSError as error:
        raise InputError(
            f"Cannot export to {folder}: {error.strerror or error}. "
            "Choose a folder that you can write to and that has room."
        ) from None
    return [folder / name for name in names]


def _file_names(format: str, rename: Callable[[str], str]) -> dict[str, str]:
    """Each file's table. The pairs are always in CSV too, which a new run can read."""
    names = {"pairs.csv": "pairs"}
    for table in TABLES:
        name = f"{table}.{format}"
        names[rename(name) if table in IF_FILLED else name] = table
    return names


def _write_tables(
    runs: Sequence[RunView], folder: Path, tables: Mapping[str, str], labelled: bool
) -> dict[str, int]:
    """Returns the number of rows in each file that was written."""
    # The users' columns differ between runs, so these two tables are joined before writing.
    held: dict[str, list[pd.DataFrame]] = {"pairs": [], TIDY: []}
    with ExitStack() as stack:
        files = {name: stack.enter_context(TableFile(folder / name)) for name in tables}

        def write(table: str, chunk: pd.DataFrame) -> None:
            for name, file in files.items():
                if tables[name] == table and (len(chunk) or table not in IF_FILLED):
                    file.write(chunk)

        for run in runs:
            for table, chunk in chunks(run):
                if labelled and table != TIDY:
                    chunk = chunk.copy(deep=False)
                    chunk.insert(0, "run", pd.Series(run.name, chunk.index, "string"))
                if table in held:
                    held[table].append(chunk)
                else:
                    write(table, chunk)
        for table, parts in held.items():
            if parts:
                write(table, _joined(parts))
    return {name: file.rows for name, file in files.items() if file.path.exists()}


def _write_manifest(
    folder: Path, described: list[dict[str, Any]], rows: Mapping[str, int], labelled: bool
) -> None:
    description = {
        "exported_by": f"nmph-db {__version__}",
        "exported_at": datetime.now(UTC),
        "files_with_rows": [name for name, count in rows.items() if count],
        **({"runs": described} if labelled else described[0]),
        "files": {name: {"rows": rows[name], "sha256": digest(folder / name)} for name in rows},
        "partial": any(each["partial"] for each in described),
    }
    text = json.dumps(description, indent=2, ensure_ascii=False, default=datetime.isoformat)
    (folder / MANIFEST).write_text(f"{text}\n", encoding="utf-8")


def _describe(run: RunView, status: str, history: Sequence[RunConfig]) -> dict[str, Any]:
    """`status` and `history` are from before the export."""
    return {
        "name": run.name,
        "status": status,
        "config": run.config.model_dump(mode="json"),
        "config_history": [config.model_dump(mode="json", exclude={"tags"}) for config in history],
        "provenance": run.provenance,
        "warnings": run.warnings(),
        # A run that was extended during the export has only some of its new rows here.
        "partial": status != "complete" or run.config_history != history,
    }


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is text in one run and numbers in another becomes text."""
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    mixed = [
        name
        for name, column in table.items()
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    ]
    return table.astype(dict.fromkeys(mixed, "string"))
