"""Export, on runs whose rows are written by hand."""

import csv
import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import csv as arrow_csv

from nmph_db import records
from nmph_db.config import RunConfig
from nmph_db.errors import InputError
from nmph_db.export import export_run, tables
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries.view import RunView
from nmph_db.store.writing.results import write_records
from nmph_db.store.writing.runs import NewRun, add_note, create_run
from tests.files.samples import AWKWARD, ID, TEXTS, load, spelt, write

MODEL = records.ModelInfo("tiny", "c0", "llama", 2, 8, len(TEXTS), 1, 512, None, "t0", 0, "bos")
CONFIG = RunConfig.create(model="tiny", layer=2, repetitions="1-2", control=True)
PAIRS = list(zip(AWKWARD, reversed(AWKWARD), strict=True))
SUPPLIED = [
    records.SuppliedPair(index, ID[x], ID[y], {"=label": f"-{x!r}", "score": index / 3 - 1})
    for index, (x, y) in enumerate(PAIRS)
]


class Sample:
    def __init__(self, location):
        self.store = open_store(location)
        self.random = np.random.default_rng(0)
        ids = np.arange(len(TEXTS))
        origin = {"extra_columns": ["=label", "score"], "notices": ["A notice."]}
        new = NewRun("../<b>猫", CONFIG, MODEL, TEXTS, ids, ids, SUPPLIED, origin)
        with self.store.write() as connection:
            self.id = create_run(connection, new)
        self.run = RunView(self.store, self.id)

    def add(self, *rows):
        with self.store.write() as connection:
            write_records(connection, self.id, rows)

    def trials(self, condition, pair_ids):
        shape = (len(pair_ids), 2)
        ones, floats = np.ones(shape, int), self.random.uniform(-1, 1, (*shape, 3)) ** 9
        return records.TrialBatch(
            condition, pair_ids, [1, 2], ones > 0, ones, -self.random.random(shape), ones, floats
        )

    def fill(self):
        ids = [pair.pair_id for pair in SUPPLIED]
        self.add(
            *(records.Pair(*pair[:3], None, 0.1 + 0.2, "supplied") for pair in SUPPLIED),
            *(records.Attempt(index, 0.1, index) for index in range(3)),
            *(records.Step(index, 0, ID["="], 1 / 3, 1e-300, True) for index in range(3)),
            records.Outcome(0, "found"),
            records.Pair(100, 0, 1, 0.1, 0.12, "searched", 0),
            records.ControlContext(1, 0),
            records.RangeSample(0, 1, 0.5),
            *map(records.SampledToken, (0, ID["@"])),
            *(
                records.SurveyBatch(x, np.arange(2), *self.random.random((2, 2)))
                for x in (0, ID["@"])
            ),
            self.trials("paired", ids),
            self.trials("novel", [1]),
            records.InterferenceBatch(ids, 1, self.random.random((len(ids), 3))),
        )
        with self.store.write() as connection:
            add_note(connection, self.id, '=HYPERLINK("a"),\n猫')
        return self.run


@pytest.fixture
def sample(url):
    sample = Sample(url)
    yield sample
    sample.store.close()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    sample = Sample(tmp_path_factory.mktemp("store") / "store.db")
    yield sample.fill()
    sample.store.close()


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    options = arrow_csv.ParseOptions(newlines_in_values=True)
    return arrow_csv.read_csv(path, parse_options=options).to_pandas()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("url", "format"), [("sqlite", "csv"), ("postgresql", "parquet")], indirect=["url"]
)
def test_every_row_arrives_exactly_across_chunks(sample, tmp_path, monkeypatch, format):
    run = sample.fill()
    monkeypatch.setattr(tables, "CHUNK_ROWS", 100)
    monkeypatch.setattr(tables, "_MAX_CHUNK_IDS", 2)
    paths = export_run(run, tmp_path / "new" / "out", format)
    assert sorted(paths) == sorted((tmp_path / "new" / "out").iterdir())
    assert paths[0].name == f"pairs.{format}"
    description = json.loads(paths[-1].read_bytes())
    frames = {
        "trials": run.trials(condition=None),
        "similarities": run.similarities(condition=None),
        **{
            name: getattr(run, name)()
            for name in (
                "pairs",
                "searches",
                "trajectory",
                "interference",
                "survey",
                "range_sample",
            )
        },
    }
    for name, frame in frames.items():
        written = read(paths[0].with_name(f"{name}.{format}"))
        assert written.shape == frame.shape
        assert description["files"][f"{name}.{format}"]["rows"] == len(frame) > 0
        for column in frame.select_dtypes(["number", "bool"]):
            np.testing.assert_array_equal(
                written[column].astype(float), frame[column].astype(float)
            )
        for column in {"condition", "outcome", "source"} & set(frame):
            assert written[column].tolist() == frame[column].tolist()


def test_run_json_describes_the_run(run, tmp_path):
    description = json.loads(export_run(run, tmp_path / "out")[-1].read_bytes())
    assert (description["name"], description["status"]) == ("../<b>猫", "queued")
    assert description["partial"]
    assert [RunConfig.create(**options) for options in description["config_history"]] == [CONFIG]
    assert description["provenance"]["model"]["commit_hash"] == "c0"
    assert "A notice." in description["warnings"]


def test_exported_pairs_load_again(run, tmp_path):
    path = export_run(run, tmp_path)[0]
    resolved = load(path)
    assert resolved.pairs[:-1] == SUPPLIED
    assert resolved.extra_columns == ["=label", "score"]
    for frame in (run.pairs(), pd.read_csv(path)):
        assert spelt(load(frame))[:-1] == PAIRS


def test_no_csv_cell_is_a_formula_and_parquet_text_is_unchanged(run, tmp_path):
    risky = []
    for path in export_run(run, tmp_path)[:-1]:
        with path.open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        risky += [cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))]
    assert risky
    assert all(float(cell) <= 0 for cell in risky)
    export_run(run, tmp_path, "parquet")
    assert read(tmp_path / "pairs.parquet")["x"].tolist()[:-1] == AWKWARD
    assert read(tmp_path / "notes.parquet")["text"].tolist() == ['=HYPERLINK("a"),\n猫']
    assert read(tmp_path / "interference_sample.parquet")["token"].tolist() == ["cat", "@"]


@pytest.mark.parametrize(
    ("url", "format"), [("sqlite", "parquet"), ("postgresql", "csv")], indirect=["url"]
)
def test_nothing_is_written_for_what_a_run_lacks(sample, tmp_path, format):
    export_run(sample.run, tmp_path / "out", format)
    assert set(contents(tmp_path / "out")) == {f"designs.{format}", "config.toml", "run.json"}


def test_rows_committed_during_an_export_leave_no_loose_ends(sample, tmp_path, monkeypatch):
    run = sample.fill()
    trajectory, similarities = run.trajectory, run.similarities

    def late_pair(**filters):
        sample.add(
            records.Step(1, 1, 3, 0.12, 0.0, True),
            records.Outcome(1, "found"),
            records.Pair(50, 1, 3, 0.1, 0.12, "searched", 1),
            records.ControlContext(2, 50),
            sample.trials("paired", [50]),
            sample.trials("novel", [2]),
        )
        return trajectory(**filters)

    def late_trials(*layers, **filters):
        if run.trials(pair_id=100).empty:
            sample.add(sample.trials("paired", [100]))
        return similarities(*layers, **filters)

    before = contents(export_run(run, tmp_path / "before")[0].parent)
    monkeypatch.setattr(run, "trajectory", late_pair)
    monkeypatch.setattr(run, "similarities", late_trials)
    during = contents(export_run(run, tmp_path / "during")[0].parent)
    assert 50 in run.pairs()["pair_id"].tolist()
    assert during | {"run.json": b""} == before | {"run.json": b""}


def test_an_earlier_export_is_replaced_and_other_files_stay(run, tmp_path):
    mine = write(tmp_path / "figure.csv", "mine")
    export_run(run, tmp_path)
    paths = export_run(run, tmp_path, "parquet")
    assert sorted(tmp_path.iterdir()) == sorted([*paths, mine])
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("name", ["pairs.csv", "trials.csv", "config.toml", "run.json"])
def test_a_file_of_the_users_is_never_overwritten(run, tmp_path, name, exported):
    if exported:
        export_run(run, tmp_path)
    write(tmp_path / name, "[1]")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"not on record.*{name}"):
        export_run(run, tmp_path)
    assert contents(tmp_path) == before


def test_an_interrupted_export_leaves_nothing(run, tmp_path, monkeypatch):
    def interrupt(**filters):
        raise KeyboardInterrupt

    export_run(run, tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(run, "survey", interrupt)
    for folder in (tmp_path, tmp_path / "new" / "out"):
        with pytest.raises(KeyboardInterrupt):
            export_run(run, folder, "parquet")
        assert contents(tmp_path) == before


def test_a_failed_move_puts_the_earlier_export_back(run, tmp_path, monkeypatch):
    export_run(run, tmp_path)
    before, replace = contents(tmp_path), Path.replace

    def locked(source, target):
        if source.name == "trials.parquet":
            raise OSError(errno.EACCES, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match=r"Cannot write the export to .*Permission denied"):
        export_run(run, tmp_path, "parquet")
    assert contents(tmp_path) == before


def test_bad_arguments(run, tmp_path):
    file = write(tmp_path / "file", "")
    for folder in (file, file / "out"):
        with pytest.raises(InputError, match="Cannot write the export to"):
            export_run(run, folder)
    with pytest.raises(InputError, match="Did you mean 'parquet'"):
        export_run(run, tmp_path, "parqet")
