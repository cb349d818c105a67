"""The examples in docstrings, pages and the notebook run, with a tiny model for the real one."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.config.options import option_text
from nmph_db.inputs.study import read_study
from nmph_db.runner.submission.submission import Submission
from tests import tiny
from tests.helpers import nmph

ROOT = Path(__file__).parents[2]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"
MODULES = [
    ".".join(("nmph_db", *path.relative_to(ROOT).with_suffix("").parts))
    .replace("nmph_db.nmph_db", "nmph_db")
    .removesuffix(".__init__")
    for path in sorted({*ROOT.glob("nmph_db/**/*.py"), *ROOT.glob("analysis/**/*.py")})
    if path == path.resolve() and ">>>" in path.read_text()
]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")


@pytest.fixture
def names(finished, tmp_path, monkeypatch):
    """What `nmph shell` provides, and a finished `run`."""
    monkeypatch.chdir(tmp_path)
    db = nmph_db.connect()
    finished.copy_to(db)
    return {"nmph_db": nmph_db, "analysis": analysis, "pd": pd, "db": db, "run": db["full"]}


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module, names):
    outcome = doctest.testmod(import_module(module), extraglobs=names)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
@pytest.mark.slow
def test_page_examples(page, names, model, tmp_path):
    if page.name == "recipes.md":  # the tiny tokenizer spells the pool's words in up to 9 tokens
        (tmp_path / "roomy").mkdir()
        model = tiny.make_model(tmp_path / "roomy", max_position_embeddings=4096)
    Path("examples").symlink_to(ROOT / "examples")
    for language, code in BLOCK.findall(page.read_text().replace(REAL_MODEL, model)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = nmph(*arguments)
            assert (program, result.code) == ("nmph", 0), f"{line}\n{result.err}"


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the project, as a file and an anchor that may be empty."""
    for link in re.findall(r'(?:\]\(|src=\\?")([^)"\\]+)', FENCED.sub("", page.read_text())):
        if ":" not in link:
            file, _, anchor = link.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", [*PAGES, NOTEBOOK], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file)


def test_the_readme_leads_to_every_page_and_each_figure_is_used():
    assert {file for file, _ in links_of(PAGES[0])} >= set(PAGES[1:])
    used = {file for page in PAGES for file, _ in links_of(page)}
    assert used >= set(ROOT.glob("docs/figures/*"))


def listed_names(heading):
    page = (ROOT / "docs" / "reference.md").read_text()
    return set(re.findall(r"`(\w+)`", page.split(f"## {heading}\n")[1].split("\n## ")[0]))


def test_the_reference_lists_the_public_names():
    assert listed_names("nmph_db") == {*nmph_db.__all__, "__version__"}
    assert listed_names("analysis") == set(analysis.__all__)
    assert listed_names("Database") <= {*dir(nmph_db.Database), "url"}
    assert listed_names("Run") <= {*dir(nmph_db.Run), "name"}


def test_the_options_table_is_the_config():
    page = (ROOT / "docs" / "running.md").read_text()
    for name, field in nmph_db.RunConfig.model_fields.items():
        default = "" if field.is_required() else option_text(name, field.default)
        assert f"| `{name}` | {default} | {field.description} |" in page


@pytest.mark.parametrize(
    ("study", "runs"),
    [("paper_study", 28), ("cpu_study", 8), ("nonwords", 2), ("sizes", 3), ("position", 1)],
)
def test_shipped_studies_are_valid(study, runs):
    requests = map(Submission.read, read_study(ROOT / "examples" / f"{study}.toml"))
    assert len({request.name for request in requests}) == runs


@pytest.mark.slow
def test_the_tutorial_notebook(model, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    text = NOTEBOOK.read_text().replace(REAL_MODEL, model)
    notebook = nbclient.execute(nbformat.reads(text, 4), cwd=tmp_path, timeout=600)
    outputs = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    assert sum("image/png" in output for output in outputs) == 2
    assert any("<progress" in output.get("text/html", "") for output in outputs)
    assert (tmp_path / "report" / "index.html").is_file()
    with nmph_db.connect(tmp_path / "tutorial.db") as db:
        assert db["main"].questions().declared.tolist() == ["before", "after"]
