"""An export's config.toml repeats its run in an empty store, once the original files are gone."""

import shutil

import pandas as pd
import pytest

import nmph_db
from tests import tiny
from tests.compute.test_sources import NAME, folder, hub  # noqa: F401  (fixtures)
from tests.helpers import assert_same_results, nmph
from tests.mock_hub import COMMIT
from tests.tiny import REAL_WORDS

SMALL = {"repetitions": "1,2", "interference_sample": 0, "progress": False}
SEARCH = {"groups": "0:0.4:0.2", "per_group": 2, "strategy": "screen", "screen_batch": 8}
ODD = "a \"b\" \\ 'c' # 猫\n\x7f"
NORMS = pd.DataFrame(
    {
        "x": ["cat", "NA", "=sum", "\n"],
        "y": ["dog", "42", " moon", "null"],
        "Rating": [1.0, None, 1 / 3, 5.0],
        "Size": [3, 1, 4, 1],
        "label": ["=1+1", 'a,"b"\nc', None, "007"],
    }
)
WORDS = pd.DataFrame({"x": ["cat", "USA", "'=b"], "y": ["dog", "the", "OK"], "hint": "of"})
POOL = [*reversed(REAL_WORDS), "zork", "ice cream", "word", "=sum", "река", "wug"]
RUNS = {
    "searched": SEARCH
    | {"vocabulary": "pool.txt", "as_words": True, "control": True, "lesion": "induction:1"}
    | {"tags": "a", "seed": 3, "prefix": ODD, "interference_sample": 4},
    "supplied {seed}": {
        "pairs": NORMS,
        "questions": [
            {"name": ODD[:9], "test": "regress", "predictor": "Rating", "adjust": ["Size"]}
        ],
    },
    "items": {
        "pairs": WORDS,
        "as_words": True,
        "multi_token": "mean",
        "designs": [{"name": "mine", "study": ["{hint} x ' is\\n' y"], "test": "x y"}],
    },
    "capitals": {
        "participants": 2,
        "vocabulary": "capitals.txt",
        "as_words": True,
        "multi_token": "last",
        "shared_words": True,
        "control": True,
        "control_repetitions": "1",
        "metric": "standardized",
        "layer": "mid",
    },
    "skipping": {
        "pairs": pd.DataFrame({"x": ["cat", "zork", "cat"], "y": "dog", "k": [1, 2, 4]}),
        "as_words": True,
        "multi_token": False,
        "lesion": "1.0",
        "ablation": "zero",
        "shams": 1,
        "design_repetitions": "1,2",
        "measures": "drift",
    },
    "bare items": {
        "pairs": [("'=b", "-ing"), ("007", " zorp"), ("Ġgantija", " Ġebel")],
        "multi_token": "last",
    },
    "participants": {
        "participants": 3,
        "vocabulary": "pool.txt",
        "as_words": True,
        "multi_token": "last",
        "designs": "chains",
        "probe_layers": "0,mid",
    },
}


@pytest.fixture
def db(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    (tmp_path / "here" / "pool.txt").write_text("\n".join(POOL), encoding="utf-8")
    # The last word keeps the others in capitals, and is then skipped.
    (tmp_path / "here" / "capitals.txt").write_text(
        "\n".join([*"ABCDEF", "q" * 40]), encoding="utf-8"
    )
    return nmph_db.connect(tmp_path / "first.db")


def repeated(runs, db, tmp_path):
    """The text of the config, and the store that it makes from a folder that has been moved."""
    runs[0].export("out") if len(runs) == 1 else db.export(runs, "out")
    (tmp_path / "here" / "pool.txt").unlink()
    config = shutil.move(tmp_path / "here" / "out", tmp_path / "there") / "config.toml"
    finished = nmph("run", "--config", config, "--db", tmp_path / "second.db")
    assert finished.code == 0, finished.err
    return config.read_text(encoding="utf-8"), nmph_db.connect(tmp_path / "second.db")


def assert_repeats(again, run):
    assert set(again.config.differences(run.config)) <= {"revision", "shared_words"}
    assert (again.model, again.tags) == (run.model, run.tags)
    assert_same_results(again, run)
    pd.testing.assert_frame_equal(again.probes(), run.probes(), rtol=0, atol=1e-5)


def test_several_runs_are_repeated_as_a_study(db, model, tmp_path):
    runs = [db.run(model, name, **SMALL | options) for name, options in RUNS.items()]
    text, other = repeated(runs, db, tmp_path)
    assert "exact" not in text
    assert other.runs().name.tolist() == ["searched", "supplied (seed)", *list(RUNS)[2:]]
    for again, run in zip(other, runs, strict=True):
        if "Rating" not in run.extra_columns:
            assert_repeats(again, run)
    again, run = other["supplied (seed)"], runs[1]
    assert again.pairs().equals(run.pairs().rename(columns=str.lower))
    question = again.stored_questions()[0].question
    assert (question.name, question.predictor, question.adjust) == (ODD[:9], "rating", ("size",))


def test_a_chat_and_its_questions_are_repeated(db, tmp_path):
    tokenizer = tiny.make_tokenizer()
    tokenizer.chat_template = "<s>[{{ messages[0].content }}]"
    chatting = tiny.make_model(tmp_path / "chat", tokenizer=tokenizer)
    asked = {"name": "lag", "condition": "serial:lag+1", "baseline": "serial:lag-1"}
    options = {"participants": 2, "designs": "serial", "questions": [asked | {"value": "share"}]}
    run = db.run(chatting, prefix=ODD, chat=True, **SMALL | options)
    run.ask(name="late", test="change")
    again = repeated([run], db, tmp_path)[1][run.name]
    assert again.questions()["declared"].tolist() == ["before", "after"]
    assert_repeats(again, run)
    assert again.prompts(0, 2, "serial") == run.prompts(0, 2, "serial")
    assert again.stored_questions()[0].question == run.stored_questions()[0].question


@pytest.mark.usefixtures("hub")
def test_a_longer_grid_is_repeated_exactly_and_other_extensions_are_named(db, tmp_path):
    run = db.run(NAME, designs="list", **SMALL | SEARCH | {"per_group": 4})
    run.extend(repetitions=4, measures="drift", lesion="induction:1", shams=2)
    text, other = repeated([run], db, tmp_path)
    assert "exact" not in text
    assert_repeats(other[run.name], run)
    assert (run.config.revision, other[run.name].config.revision) == (None, COMMIT)
    run.extend(per_group=5, queue=True).export("later")
    comments = (tmp_path / "here" / "later" / "config.toml").read_text().partition("name =")[0]
    assert "exact" in comments and "per_group" in comments and "shams" not in comments
