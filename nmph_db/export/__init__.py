"""Write runs as tidy CSV or Parquet files, with a config that repeats them."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nmph_db.config import RunConfig
from nmph_db.errors import InputError, did_you_mean
from nmph_db.export.repeat import CONFIG, write_config
from nmph_db.export.table_file import TableFile
from nmph_db.export.tables import chunks
from nmph_db.output_folder import RECORDS, replace_folder
from nmph_db.store.queries.view import RunView

FORMATS = ("csv", "parquet")
_OF_TRIALS = ("trials", "similarities", "measures")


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
    folder, record_name = Path(out).expanduser(), RECORDS["export"]
    with replace_folder(folder, "export", expected=[CONFIG, f"pairs.{format}"]) as staging:
        before = [(run.status, run.config_history) for run in runs]
        rows = _write_tables(runs, staging, format, labelled) | write_config(runs, staging)
        described = [_describe(run, *state) for run, state in zip(runs, before, strict=True)]
        record = {
            "exported_at": datetime.now(UTC),
            **({"runs": described} if labelled else described[0]),
            "partial": any(each["partial"] for each in described),
            "files": {name: {"rows": count} for name, count in rows.items()},
        }
        (staging / record_name).write_text(json.dumps(record, default=datetime.isoformat))
    return [folder / name for name in (*rows, record_name)]


def _write_tables(
    runs: Sequence[RunView], folder: Path, format: str, labelled: bool
) -> dict[str, int]:
    """Returns each file's number of rows. A table without rows gets no file."""
    files: dict[str, TableFile] = {}
    for run in runs:
        for table, chunk in chunks(run):
            if chunk.empty:
                continue
            if labelled and "run" not in chunk:
                chunk = chunk.assign(run=run.name)[["run", *chunk.columns]]
            if labelled and table in _OF_TRIALS and "compared" not in chunk:
                chunk = chunk.assign(compared="x y")  # else it is blank beside a run that has it
            files.setdefault(table, TableFile(folder / f"{table}.{format}")).add(chunk)
    for file in files.values():
        file.write()
    return {file.path.name: file.rows for file in files.values()}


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
