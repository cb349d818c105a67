import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.errors import InputError
from nmph_db.store.writing.runs import add_note
from tests.analysis import direct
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
        str(run._id),
        str(other._id),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    page = (out / "index.html").read_text(encoding="utf-8")
    assert re.findall(r"<li>([^<]*nmph extend [^<]*)", page)[-1].endswith("other --control")
    drawn = {name for name in analysis.__all__ if f"analysis.{name}(" in page}
    elsewhere = {
        "plot_change_by_band",
        "plot_interference_by_vocabulary",
        "plot_pair",
        "plot_trajectory",
    }
    assert {name for name in analysis.__all__ if name.startswith("plot_")} - drawn == elsewhere
    assert page.count("<img") == len(list(out.glob("figures/*.png"))) == 23
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    saved = pd.read_csv(out / "tables" / "change.csv").query("run == 'full'")
    assert saved.q.tolist() == pytest.approx(analysis.change(run, identical=False).q.tolist())


def test_an_odd_run_with_hostile_text(store, tmp_path):
    made = Synthetic(
        store, HOSTILE, accuracy=[0] * 10, span=(0.1, 0.2), per_group=1, interference_sample=0
    )
    made.write(*made.pairs, made.trials(made.pairs))
    queued = Synthetic(store, "queued", metric="standardized").run
    with store.write() as connection:
        add_note(connection, made.id, "<img src=x>")
    index = analysis.report([made.run, queued], tmp_path / "out", formats=["svg", "PDF"])
    page = index.read_text(encoding="utf-8")
    assert "<script>" not in page
    for text in (
        "&lt;img src=x&gt;",
        "日本",
        "unfinished",
        "nmph resume queued",
        "differ in metric are not pooled",
    ):
        assert text in page
    assert (tmp_path / "out/figures/change.pdf").read_bytes().startswith(b"%PDF")
    assert "PARTIAL" in (tmp_path / "out/figures/accuracy.svg").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "out/tables/phases.csv").run[0] == "'" + HOSTILE


def test_bad_destinations_are_refused_before_any_work(run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        analysis.report(run, tmp_path / "file" / "out")
    with pytest.raises(InputError, match="gif"):
        analysis.report(run, tmp_path / "out", formats="png,gif")
    assert not (tmp_path / "out").exists()


def test_findings_say_what_the_tables_say(run, other):
    text = " ".join(analysis.findings(run))
    assert "Consolidation starts at repetition 10, and forgetting starts at repetition 40" in text
    assert "change is U-shaped in consolidation" in text
    assert "lies below zero" in text
    rows = direct.trials(run, baseline="unpaired").query("x_id != y_id and phase == 'encoding'")
    assert f"paired less unpaired is {rows.delta.mean():+.3f} in encoding" in text
    text = " ".join(analysis.findings(other))
    assert "finds no U in encoding, consolidation or forgetting" in text
    assert re.search(r"start at 0\.1 to 0\.\d+ move together.* to 0\.95 move apart", text)
    assert "nmph extend other --control" in text
