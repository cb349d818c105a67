import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis import plots
from nmph_db.analysis.figures import learning
from nmph_db.analysis.reporting.sections import SECTIONS
from nmph_db.errors import InputError
from nmph_db.store.writing.runs import add_note
from tests.analysis.pages import page_of, section
from tests.analysis.synthetic import Synthetic

HOSTILE = "=<script>alert('$x^{$')</script> ../\"日本\""
REBUILD = """
import sys, warnings
from nmph_db import analysis
assert not {"matplotlib", "statsmodels", "jinja2"} & set(sys.modules)
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries.view import RunView

store = open_store(sys.argv[1], read_only=True)
runs = [RunView(store, int(key)) for key in sys.argv[3:]]
analysis.report(runs, sys.argv[2])
analysis.plot_change_by_band(runs).savefig(sys.argv[2] + "/band.pdf")
analysis.plot_interference_by_vocabulary(runs).savefig(sys.argv[2] + "/vocabulary.svg")
assert not {"torch", "transformers"} & set(sys.modules)
"""


@pytest.mark.slow
def test_everything_is_rebuilt_from_a_copy_without_torch(study, run, other, tmp_path):
    with (
        closing(sqlite3.connect(study.location.path)) as source,
        closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
    ):
        source.backup(copy)
    out = tmp_path / "report"
    command = [
        sys.executable,
        "-c",
        REBUILD,
        tmp_path / "copy.db",
        out,
        str(run.id),
        str(other.id),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    page = (out / "index.html").read_text(encoding="utf-8")
    drawn = {name for name in analysis.__all__ if f"analysis.{name}(" in page}
    elsewhere = {
        "plot_answers",
        "plot_change_by_band",
        "plot_interference_by_vocabulary",
        "plot_compare",
        "plot_heads",
        "plot_pair",
        "plot_probes",
        "plot_regress",
        "plot_trajectory",
    }
    elsewhere |= {"plot_said", "plot_trend"}
    assert {name for name in analysis.__all__ if name.startswith("plot_")} - drawn == elsewhere
    assert page.count("<img") == len(list(out.glob("figures/*.png"))) > 25
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    saved = pd.read_csv(out / "tables" / "change_run_1.csv")
    assert saved.q.tolist() == pytest.approx(analysis.change(run, identical=False).q.tolist())


def test_a_full_report_holds_what_its_calls_give(run, tmp_path):
    page = page_of(run, tmp_path)
    assert not re.search(r"<(figcaption|b)>[^<]*\((Fig|Table)|<th[^>]*>[^<]*_|>nan<", page)
    answers = analysis.answers(run)
    brief = analysis.findings(run)[len(answers) :]
    assert len(brief) == 3 and section(page, "The paper's study in brief").endswith(" ".join(brief))
    for fact in ("6 pairs", "17 groups", "In 9 pairs", "r = 1-3, 10, 30, 50", "68 further pairs"):
        assert fact in section(page, "Methods")
    assert pd.read_csv(tmp_path / "tables" / "answers.csv").q.tolist() == pytest.approx(answers.q)
    tables = re.findall(r"<code>([^<]*)</code> · [^<]*?(tables/\w+\.csv)", page)
    assert len(tables) == len(list(tmp_path.glob("tables/*"))) - 1 > 20
    for call, file in tables:
        made = eval(call, {"analysis": analysis, "db": {run.name: run}})
        again = (made.table if ".plot_" in call else made).to_csv(index=False)
        assert (tmp_path / file).read_text(encoding="utf-8-sig") == again, call


def test_a_fault_is_not_passed_off_as_missing_data(odd, tmp_path, monkeypatch):
    def refuse(*_):
        raise InputError("a fault")

    monkeypatch.setattr(learning, "mean_curves", refuse)
    with pytest.raises(InputError, match="a fault"):
        page_of(odd["supplied"], tmp_path)


def test_an_odd_run_with_hostile_text(store, tmp_path):
    made = Synthetic(
        store,
        HOSTILE,
        accuracy=[0] * 10,
        span=(0.1, 0.2),
        per_group=1,
        interference_sample=0,
        extras=lambda pair: {HOSTILE: pair.pair_id},
        designs={"name": "<b>$", "study": "x a"},
    )
    made.write(*made.pairs, made.trials(made.pairs), made.trials(made.pairs, "<b>$"))
    queued = Synthetic(store, "queued", metric="standardized").run
    with store.write() as connection:
        add_note(connection, made.id, "<img src=x>")
    index = analysis.report([made.run, queued], tmp_path / "out", formats=["svg", "PDF"])
    page = index.read_text(encoding="utf-8")
    assert "<script>" not in page and "<b>$" not in page
    for text in (
        "&lt;img src=x&gt;",
        "日本",
        "unfinished",
        "nmph resume queued",
    ):
        assert text in page
    assert (tmp_path / "out/figures/means_run_1.pdf").read_bytes().startswith(b"%PDF")
    assert "PARTIAL" in (tmp_path / "out/figures/means_run_1.svg").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "out/tables/means_run_1.csv").run[0] == "'" + HOSTILE


def test_bad_destinations_are_refused_before_any_work(run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        analysis.report(run, tmp_path / "file" / "out")
    with pytest.raises(InputError, match="gif"):
        analysis.report(run, tmp_path / "out", formats="png,gif")
    assert not (tmp_path / "out").exists()


def test_a_report_replaces_only_its_own_files_and_leaves_none_stale(odd, tmp_path):
    page_of(odd["no group"], tmp_path)
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    page_of(odd["queued"], tmp_path)
    assert {path.name for path in tmp_path.glob("tables/*")} == {
        "mine.csv",
        "answers.csv",
        "model_table.csv",
    }
    assert not list(tmp_path.glob("figures/*"))
    (tmp_path / "index.html").write_text("my own page")
    with pytest.raises(InputError, match=r"index\.html"):
        page_of(odd["queued"], tmp_path)
    assert (tmp_path / "index.html").read_text() == "my own page"


def test_registering_again_replaces_an_analysis(odd, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "REGISTERED", {})
    monkeypatch.setitem(SECTIONS, "Your own analyses", lambda run: [])
    for number in (1, 2):

        @analysis.register("mine", title=f"Try {number}", draw=lambda ax, table: ax.plot(table.n))
        def mine(run, number=number):
            return pd.DataFrame({"n": [number]})

    run = odd["supplied"]
    assert plots.RunPlots(run).mine().table.n.tolist() == [2]
    own = section(page_of(run, tmp_path), "Your own analyses")
    assert "Try 2" in own and "Try 1" not in own and ".plot.mine()" in own
    with pytest.raises(InputError, match="built-in"):
        analysis.register("change", title="", draw=print)
