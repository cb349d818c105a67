"""Questions as stored data: when they count as declared, who asks, and how they travel."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psycopg
import pytest

import nmph_db
from nmph_db import InputError, Question
from nmph_db.runner.submission import submission
from nmph_db.store.queries.browsing import fingerprint
from tests.helpers import nmph
from tests.lab.conftest import lab  # noqa: F401  (a fixture)
from tests.lab.processes import wait_until

SMALL = {"pairs": [("cat", "dog"), ("moon", " earth")], "repetitions": 2, "interference_sample": 0}
MOVES = {"name": "moves", "test": "change"}
SPACING = {"name": "spacing", "condition": "spaced", "baseline": "paired"}
ORDER = {"name": "order", "test": "change", "condition": "random", "value": "correct"}
FILE = """
[[questions]]
name = "it's 50% 試行"
ask = "=Does the gap matter?"
condition = "novel"
baseline = "paired"
layer = "50%"
repetitions = "2-4"
expect = "lower"
smallest = 0.05
"""


def declared(run):
    return list(run.questions()[["name", "declared"]].itertuples(index=False, name=None))


def test_declared_goes_by_the_trials_of_the_conditions_read(url, model):
    db = nmph_db.connect(url)
    run = db.run(model, "r", questions=MOVES, progress=False, **SMALL)
    by_phase = ORDER | {"name": "by phase", "phase": "encoding"}
    run.extend(designs="spaced,random", questions=[SPACING, ORDER, by_phase], progress=False)
    run.ask(**ORDER | {"name": "again"})
    assert declared(run) == [
        ("moves", "before"),
        ("spacing", "after"),  # its baseline had run
        ("order", "before"),
        ("by phase", "after"),  # the phases come from paired
        ("again", "after"),
    ]
    assert set(run.questions().asked_by) == {run.owner}
    assert run.stored_questions()[2].question == Question(**ORDER)
    assert db.check().problems == []


def test_repeating_stores_nothing_and_editing_is_refused(url, model):
    db = nmph_db.connect(url)
    run = db.submit(model, "r", questions=[MOVES], **SMALL)
    before, key = run.questions(), fingerprint(db.store, ["r"])
    ways = [
        lambda question: db.submit(model, "r", questions=question, **SMALL),
        lambda question: run.extend(questions=question, queue=True),
        run.ask,
    ]
    for way in ways:
        way(Question(**MOVES))
        with pytest.raises(InputError, match=r"'moves'(.|\n)*'delta'.*'correct'"):
            way([MOVES | {"name": "new"}, MOVES | {"value": "correct"}])
    assert db.submit(model, "r", **SMALL).questions().equals(before)
    assert (fingerprint(db.store, ["r"]), len(run.config_history)) == (key, 1)
    db.submit(model, "r", questions=MOVES | {"name": "new"}, **SMALL)
    assert declared(run) == [("moves", "before"), ("new", "before")]
    assert fingerprint(db.store, ["r"]) != key


def test_a_wrong_question_is_refused_before_any_work(model, tmp_path, monkeypatch):
    monkeypatch.setattr(submission, "preload", lambda *_: pytest.fail("the model was loaded"))
    db, wrong = nmph_db.connect(tmp_path / "s.db"), SPACING | {"condition": "spacd"}
    run = db.submit(model, "old", lesion="0.1", **SMALL)
    for call in (
        lambda: db.run(model, "new", designs="spaced", questions=wrong, **SMALL),
        lambda: nmph_db.plan(model, designs="spaced", questions=wrong, **SMALL),
        lambda: run.extend(designs="spaced", questions=wrong),
    ):
        with pytest.raises(InputError, match="mean 'spaced'"):
            call()
    with pytest.raises(InputError, match="'spaced'"):
        run.ask(MOVES, SPACING)
    assert db.runs().name.tolist() == ["old"] and run.questions().empty
    run.ask(name="heads", condition="lesioned", baseline="shams")
    with pytest.raises(InputError, match="'heads'"):
        run.extend(designs={"name": "shams", "study": "x a"})
    assert len(run.config_history) == 1


def test_the_questions_of_a_study_add_up(model, tmp_path):
    (tmp_path / "pairs.csv").write_text("x,y,Rating\ncat,dog,1\ndog,moon,2\n")
    (tmp_path / "more.toml").write_text('[[questions]]\nname = "flag"\ntest = "change"')
    (tmp_path / "study.toml").write_text(
        'pairs = "pairs.csv"\n[[runs]]\nname = "a"\n[[runs]]\nname = "b"\ncontrol = true\n'
        '[[runs.questions]]\nname = "own"\nbaseline = "novel"\n'
        '[[questions]]\nname = "all"\ntest = "regress"\npredictor = "Rating"\n'
    )
    files = ["--config", tmp_path / "study.toml", "--questions", tmp_path / "more.toml"]
    for _ in range(2):
        finished = nmph("submit", model, *files, "--db", tmp_path / "s.db")
        assert finished.code == 0, finished.err
    names = {run.name: run.questions().name.tolist() for run in nmph_db.connect(tmp_path / "s.db")}
    assert names == {"a": ["all", "flag"], "b": ["all", "own", "flag"]}


def test_asking_from_a_file_needs_no_torch_and_is_exported(finished, tmp_path):
    finished.copy_to(tmp_path / "s.db")
    (tmp_path / "q.toml").write_text(FILE, encoding="utf-8")
    script = "import sys; sys.modules['torch'] = None; from nmph_db.cli import main; main()"
    arguments = ["ask", "full", "--questions", "q.toml", "--db", "s.db"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    run = nmph_db.connect(tmp_path / "s.db")["full"].ask(MOVES | {"layer": -1})
    run.export(tmp_path / "out", "parquet")
    exported = pd.read_parquet(tmp_path / "out" / "questions.parquet")
    assert exported.layer.tolist() == ["50%", "-1"]
    assert exported.loc[0, ["name", "ask", "declared", "repetitions", "smallest"]].tolist() == [
        *("it's 50% 試行", "=Does the gap matter?", "after", "2-4", 0.05)
    ]


def test_a_copy_keeps_questions_and_copying_again_merges(url, model, tmp_path):
    home = nmph_db.connect(tmp_path / "home.db").submit(model, "r", questions=MOVES, **SMALL)
    db = nmph_db.connect(url)
    home.copy_to(db)
    db["r"].ask(MOVES | {"name": "there"})
    home.resume(progress=False).ask(MOVES | {"name": "here"})
    assert home.copy_to(db) == "updated"  # with the results
    assert declared(db["r"]) == [("moves", "before"), ("there", "before"), ("here", "after")]
    assert [db["r"].copy_to(tmp_path / "home.db") for _ in range(2)] == ["updated", "unchanged"]
    assert db["r"].questions().equals(home.questions())

    home.ask(MOVES | {"name": "clash"})
    db["r"].ask(MOVES | {"name": "clash", "value": "correct"})
    db["r"].extend(designs="spaced", questions=SPACING, queue=True)
    with pytest.raises(InputError, match="'clash'"):
        home.copy_to(db)
    assert home.copy_to(db, replace=True) == "replaced"
    assert db["r"].questions().equals(home.questions())
    assert db.check().problems == []


def test_check_finds_lost_and_damaged_questions(db):
    db["full"].ask(MOVES, MOVES | {"name": "second"})
    db.sql("delete from questions where name = 'moves'", write=True)
    db.sql("""update questions set definition = '{"baseline": "gone"}'""", write=True)
    lost, damaged = db.check().problems
    assert "1 questions where 2" in lost and "'gone'" in damaged


def test_only_the_owner_asks(lab, model, tmp_path):  # noqa: F811
    run = nmph_db.connect(lab.member_a).submit(model, "r", questions=MOVES, **SMALL)
    run.copy_to(tmp_path / "copy.db")
    copy = nmph_db.connect(tmp_path / "copy.db")["r"]
    assert copy.copy_to(lab.member_b) == "unchanged"
    for url in (lab.member_b, lab.reader):
        theirs = nmph_db.connect(url)["r"]
        assert theirs.questions().asked_by.tolist() == [lab.roles["member_a"]]
        with pytest.raises(nmph_db.PermissionDeniedError):
            theirs.ask(MOVES | {"name": "theirs"})
    with pytest.raises(nmph_db.PermissionDeniedError):
        copy.ask(MOVES | {"name": "copied"}).copy_to(lab.member_b)
    for url, statement in (
        (lab.member_a, "update questions set declared = 'after'"),
        (lab.member_a, "delete from questions"),
        (
            lab.member_b,
            "insert into questions select run_id, 'x', 1, definition, declared, asked_by, asked_at"
            " from questions",
        ),
    ):
        with pytest.raises(nmph_db.PermissionDeniedError):
            nmph_db.connect(url).sql(statement, write=True)
    assert declared(run) == [("moves", "before")]


def test_a_trial_that_is_being_committed_counts(postgres, postgres_url, finished):
    db = nmph_db.connect(postgres_url)
    finished.copy_to(db)
    run = db["full"].extend(designs="random", queue=True)
    waiting = "select 1 from pg_locks where not granted"
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres_url) as worker:
        worker.execute(  # as a commit does: a trial, and then an entry in the log
            "insert into trials select run_id, pair_id, c.id, 1, true, 0, 0, 1"
            " from pairs, conditions c where c.name = 'random' limit 1;"
            "create temp table entry as select * from work_log limit 1;"
            "update entry set uuid = 'new'; insert into work_log select * from entry"
        )
        asking = pool.submit(run.ask, ORDER)
        wait_until(lambda: asking.done() or postgres.execute(waiting), "the question waits")
    assert declared(asking.result()) == [("order", "after")]


def test_the_frame_and_the_export_say_what_a_slope_adjusts_for(finished, tmp_path):
    finished.copy_to(tmp_path / "s.db")
    run, slope = nmph_db.connect(tmp_path / "s.db")["full"], {"test": "regress"}
    for name, adjust in (("usual", True), ("none", False), ("listed", ["y_tokens"])):
        run.ask(name=name, predictor="x_tokens", adjust=adjust, **slope)
    run.ask(MOVES).export(tmp_path / "out")
    for frame in (run.questions(), pd.read_csv(tmp_path / "out" / "questions.csv")):
        held = frame["adjust"].fillna("").tolist()
        assert held == ["initial_similarity", "", "initial_similarity, y_tokens", ""]


@pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")
def test_a_question_about_a_value_that_is_gone_stays_listed_as_untested(db):
    run = db["full"].ask(MOVES | {"name": "speed"}, MOVES)
    definition = '{"test": "change", "value": "to_criterion"}'
    db.sql(f"update questions set definition = '{definition}' where name = 'speed'", write=True)
    answers = nmph_db.analysis.answers(run).set_index("name")
    assert answers.outcome["speed"] == "untested" and "to_criterion" in answers.sentence["speed"]
    assert answers.q["moves"] == answers.p["moves"]
    assert answers.sentence["speed"] in nmph("show", "full", "--db", db.url).out
    assert run.extend(repetitions=5, progress=False).status == "complete"
