"""Write runs as tidy CSV or Parquet files."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from nmph_db import analysis
from nmph_db.config import RunConfig
from nmph_db.errors import InputError, MissingDataError, did_you_mean
from nmph_db.scratch import scratch_folder
from nmph_db.spreadsheet import protect_frame
from nmph_db.store.queries import lists
from nmph_db.store.queries.view import RunView
from nmph_db.version import __version__

FORMATS = ("csv", "parquet")
TABLES = (
    *("pairs", "searches", "trajectory", "trials", "similarities", "interference", "survey"),
    *("interference_sample", "range_sample", "notes"),
    *("designs", "measures", "head_scores", "lesions", "skipped", "questions"),
)
# Written only if a run has trials.
TIDY = "tidy"
MANIFEST = "run.json"
CHUNK_ROWS = 250_000
_MAX_CHUNK_IDS = 2_000
_TRIAL_KEY = ["pair_id", "condition", "repetition"]


def export_run(run: RunView, out: str | os.PathLike[str], format: str = "csv") -> list[Path]:
    """Write a run's tables and `run.json` into the folder `out`, and return their paths.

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
    tables = [f"{table}.{format}" for table in (*TABLES, TIDY)]
    names = [*dict.fromkeys(["pairs.csv", *tables]), MANIFEST]
    try:
        with ExitStack() as cleanup:
            for missing in reversed([p for p in (folder, *folder.parents) if not p.exists()]):
                missing.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, missing)
            _replaceable(folder, names)  # refuse before the work, not after it
            staging = cleanup.enter_context(scratch_folder(folder, prefix=".export-"))
            names = [*_write_runs(runs, staging, names[:-1], labelled), MANIFEST]
            _swap(folder, staging, _replaceable(folder, names), names)
    except OSError as error:
        raise InputError(
            f"Cannot export to {folder}: {error.strerror or error}. "
            "Choose a folder that you can write to and that has room."
        ) from None
    return [folder / name for name in names]


def _write_runs(
    runs: Sequence[RunView], folder: Path, names: list[str], labelled: bool
) -> list[str]:
    """Write the tables and the manifest, and return the names of the tables that were written."""
    before = [(run.status, run.config_history) for run in runs]
    # The users' columns differ between runs, so these two tables are joined before writing.
    held: dict[str, list[pd.DataFrame]] = {"pairs": [], TIDY: []}
    with ExitStack() as stack:
        files = [stack.enter_context(_TableFile(folder / name)) for name in names]

        def write(table: str, chunk: pd.DataFrame) -> None:
            for file in files:
                if file.path.stem == table:
                    file.write(chunk)

        for run in runs:
            for table, chunk in _chunks(run):
                if labelled and table != TIDY:
                    chunk = chunk.copy(deep=False)
                    chunk.insert(0, "run", pd.Series(run.name, chunk.index, "string"))
                if table in held:
                    held[table].append(chunk)
                else:
                    write(table, chunk)
        for table, chunks in held.items():
            if chunks:
                write(table, _joined(chunks))
    files = [file for file in files if file.path.exists()]
    described = [_describe(run, *state) for run, state in zip(runs, before, strict=True)]
    description = {
        "exported_by": f"nmph-db {__version__}",
        "exported_at": datetime.now(UTC),
        **({"runs": described} if labelled else described[0]),
        "files": {f.path.name: {"rows": f.rows, "sha256": _digest(f.path)} for f in files},
        "partial": any(each["partial"] for each in described),
    }
    text = json.dumps(description, indent=2, ensure_ascii=False, default=datetime.isoformat)
    (folder / MANIFEST).write_text(f"{text}\n", encoding="utf-8")
    return [file.path.name for file in files]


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


def _joined(chunks: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is text in one run and numbers in another becomes text."""
    table = pd.concat([chunk for chunk in chunks if len(chunk)] or chunks[:1], ignore_index=True)
    mixed = [
        name
        for name, column in table.items()
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    ]
    return table.astype(dict.fromkeys(mixed, "string"))


def _chunks(run: RunView) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table in pieces, of which there is at least one.

    Workers may be adding rows. Those that refer to anything newer than what has been read are left
    out, so that the files agree with each other.
    """
    config, layers = run.config, run.model.layers + 1
    searches = run.searches()  # before the pairs, to which they refer
    pairs = run.pairs()
    sample = run.interference_sample_ids
    yield "searches", searches
    yield "pairs", pairs

    unfinished = searches[searches["outcome"] == "unfinished"].set_index("search_id")["steps"]
    longest = max(searches["steps"], default=0) + 1
    for ids in _batches(searches["search_id"].tolist(), longest):
        steps = run.trajectory(search_id=ids)
        yield "trajectory", steps[~(steps["step"] > steps["search_id"].map(unfinished))]

    pair_ids = pairs["pair_id"].tolist()
    exported = []
    trials_a_pair = sum(len(condition.grid) for condition in run.conditions.values())
    for ids in _batches(pair_ids, trials_a_pair * layers * max(1, len(run.measure_values))):
        trials = run.trials(condition=None, pair_id=ids)
        context = trials["context_pair_id"]
        trials = trials[context.isna() | context.isin(pairs["pair_id"])]
        similarities = run.similarities(condition=None, pair_id=ids)
        if len(similarities) != len(trials) * layers:
            similarities = similarities.merge(trials[_TRIAL_KEY], on=_TRIAL_KEY)
        exported.append(trials[_TRIAL_KEY])
        yield "trials", trials
        yield "similarities", similarities
        measures = run.measures(condition=None, pair_id=ids)
        yield "measures", measures.merge(trials[_TRIAL_KEY], on=_TRIAL_KEY)
    if (tidy := _tidy(run)) is not None:
        yield TIDY, tidy.merge(pd.concat(exported), on=_TRIAL_KEY)
    for ids in _batches(pair_ids, len(config.interference_repetitions) * layers):
        yield "interference", run.interference(pair_id=ids)
    for ids in _batches(sample, len(sample)):
        yield "survey", run.survey(x_id=ids)

    texts = run.token_text(sample)
    tokens = pd.DataFrame({"token_id": sample, "token": [texts[token_id] for token_id in sample]})
    yield "interference_sample", tokens.astype({"token_id": "int64", "token": "string"})
    lesions = run.lesions()  # before the scores, to which they refer
    yield "head_scores", run.head_scores()
    yield "lesions", lesions
    yield "designs", run.designs()
    yield "questions", run.questions()
    yield "skipped", lists.skipped(run)
    yield "range_sample", run.range_sample()
    yield "notes", run.notes().astype({"created_at": "datetime64[us, UTC]"})


def _tidy(run: RunView) -> pd.DataFrame | None:
    """None until a pair has its whole grid, which phases need."""
    try:
        with warnings.catch_warnings(action="ignore", category=analysis.AnalysisWarning):
            return analysis.tidy(run)
    except MissingDataError:
        return None


def _batches(ids: Sequence[int], rows_each: int) -> Iterator[Sequence[int]]:
    size = min(max(1, CHUNK_ROWS // max(1, rows_each)), _MAX_CHUNK_IDS)
    for start in range(0, max(1, len(ids)), size):
        yield ids[start : start + size]


class _TableFile(ExitStack):
    """A CSV or Parquet file that takes its columns from the first chunk."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.rows = 0
        self._writer: Any = None
        self._schema: Any = None

    def write(self, chunk: pd.DataFrame) -> None:
        is_csv = self.path.suffix == ".csv"
        table = pa.Table.from_pandas(
            protect_frame(chunk) if is_csv else chunk, preserve_index=False
        )
        if self._writer is None:
            self._schema = pa.schema([(field.name, _plain(field.type)) for field in table.schema])
            # Arrow quotes all text, and prints the shortest digits that give a float back exactly.
            writer = csv.CSVWriter if is_csv else parquet.ParquetWriter
            file = self.enter_context(self.path.open("wb"))
            self._writer = self.enter_context(writer(file, self._schema))
        self._writer.write_table(table.cast(self._schema))
        self.rows += len(chunk)


def _plain(kind: Any) -> Any:
    """One type for text, whether pandas held it as categories or had no values to go by."""
    is_text = pa.types.is_null(kind) or pa.types.is_dictionary(kind) or kind == pa.large_string()
    return pa.string() if is_text else kind


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _replaceable(folder: Path, names: Iterable[str]) -> list[str]:
    """The files of an earlier export. Refuses if a file of the user's would be lost or mixed in."""
    digests: dict[str, str] = {}
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / MANIFEST).read_bytes())
        if str(earlier["exported_by"]).startswith("nmph-db"):
            known = [f"{table}.{format}" for table in (*TABLES, TIDY) for format in FORMATS]
            files = earlier["files"]
            digests = {MANIFEST: _digest(folder / MANIFEST)} | {
                name: files[name]["sha256"] for name in known if name in files
            }
    present = [name for name in dict.fromkeys([*digests, *names]) if os.path.lexists(folder / name)]
    foreign = [
        name
        for name in present
        if name not in digests
        or not (folder / name).is_file()
        or _digest(folder / name) != digests[name]
    ]
    if foreign:
        raise InputError(
            f"{folder} holds files that are not from an export, or were edited after it: "
            f"{', '.join(foreign)}. Move them away, or export to another folder."
        )
    return present


def _swap(folder: Path, staging: Path, old: list[str], new: list[str]) -> None:
    """Move the old files out and the new ones in, or on failure put everything back."""
    retired = staging / "earlier"
    retired.mkdir()
    moves = [(folder / name, retired / name) for name in old]
    moves += [(staging / name, folder / name) for name in new]
    with ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
