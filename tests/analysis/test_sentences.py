"""Every piece of advice can be followed, and a figure's note follows its test."""

import math
import re
import shlex
import shutil

import pandas as pd
import pytest
import tomli_w

from nmph_db import analysis
from nmph_db.analysis.reporting.first_screen import answers_as_text
from nmph_db.analysis.reporting.methods import methods_of
from nmph_db.analysis.snapshot import read, read_one
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct
from tests.analysis.pages import kinds, page_of
from tests.analysis.synthetic import ODD_RUNS, Synthetic
from tests.analysis.test_answers import planted
from tests.helpers import nmph


def test_a_run_outside_its_groups_still_gets_its_controls(odd):
    run = odd["no group"]
    rows = direct.trials(run, baseline="unpaired")
    answer = analysis.answers(run, "paired_vs_unpaired")
    assert answer.estimate[0] == pytest.approx(rows.delta.mean())


@pytest.mark.parametrize(
    "name",
    [
        *("change", "robustness", "as_published", "plot_change", "plot_categories"),
        *("plot_change_by_layer", "plot_change_by_band", "plot_change_by_repetition"),
    ],
)
def test_the_advice_for_a_run_outside_its_groups_works(odd, name):
    function, run = getattr(analysis, name), odd["no group"]
    with pytest.raises(MissingDataError) as caught:
        function(run)
    ((argument, value),) = re.findall(r"(\w+)=(\w+)", str(caught.value))
    made = function(run, **{argument: eval(value)})
    assert (made.table if name.startswith("plot_") else made).attrs["grid"]
    start = run.pairs().initial_similarity
    assert f"{start.min():.3f} to {start.max():.3f}" in str(caught.value)


def test_the_advice_for_unlike_runs_works(store, run):
    runs = [run, Synthetic(store, "mid", layer=4, control=True).fill()]
    with pytest.raises(InputError) as caught:
        analysis.plot_change(runs, pool=True)
    advice = re.search(r"analysis\.\w+\(.*\)", str(caught.value))[0]
    assert set(eval(advice, {"analysis": analysis, "runs": runs}).band) == {"mid", "last"}


def test_figure_notes_follow_the_test(run, bare):
    def note(runs, **options):
        return " ".join(analysis.plot_change(runs, **options).get_supxlabel().split())

    assert "x = y are included" in note(run, identical=True)
    assert "x = y are left out" in note(run)
    assert "x = y" not in note(bare)
    assert "be tested" not in note(run)
    assert "not be tested" in note(run, value="correct", baseline="novel")


@pytest.mark.parametrize(
    "options",
    [
        {"participants": 1},
        {"strategy": "screen", "groups": "0.2:0.4:0.2", "per_group": 1, "interference_sample": 0},
    ],
)
def test_the_command_for_more_pairs_leads_to_a_test(lab, model, options):
    question = {"name": "q", "test": "change", "value": "target_logprob"}
    name = f"-few {len(options)}"
    run = lab.run(model, name, repetitions="1-2", questions=question, progress=False, **options)
    assert analysis.answers(run).outcome[0] == "untested"
    shown = nmph("show", "--db", lab.url, "--", name).out
    command = shlex.split(re.search(r"nmph (extend .*)", shown)[1])
    assert nmph(*command).code == 0
    answer = analysis.answers(run).iloc[0]
    assert answer.outcome != "untested" and answer.n == 12


def test_an_inconclusive_answer_gives_the_pairs_that_power_does(store):
    question = {"name": "q", "baseline": "novel", "smallest": 0.005}
    run = planted(store, 0, question, per_group=2).fill()
    needed = analysis.power(run, question="q").pairs[0]
    advice = kinds("answers", run)["more_data"]
    assert needed > 34 and f"{needed:,} pairs" in advice.text
    assert advice.remedy.options == {"per_group": math.ceil(needed / 17)}


def test_no_command_is_given_that_would_be_refused(store):
    question = {"name": "q", "baseline": "novel"}
    supplied = planted(store, 0, question, extras=lambda pair: {"k": 1}).fill()
    advice = kinds("answers", supplied)["more_data"]
    assert advice.remedy is None and "list" in advice.text


def test_an_answer_says_what_each_of_its_designs_is(run):
    (answer,) = [each for each in answers_as_text(read_one(run)) if "novel" in each.question]
    for name, line in zip(("paired", "novel"), answer.designs, strict=True):
        assert line.startswith(name) and run.conditions[name].design.study_text in line


def test_a_run_outside_the_papers_study_hears_nothing_of_it(lab, model, tmp_path):
    options = {"repetitions": "1-3", "interference_sample": 0, "control": True, "progress": False}
    options["groups"] = "0.7:0.8:0.1"
    run = lab.run(model, "own study", pairs=[(300 + n, 400 + n) for n in range(14)], **options)
    assert run.pairs().similarity_group.isna().any()
    page = page_of(run, tmp_path / "report").partition("<body>")[2].partition("Provenance")[0]
    shown = nmph("show", run.name, "--db", lab.url).out
    files = [*run.export(tmp_path / "export"), *tmp_path.glob("report/*/*")]
    for text in (
        re.sub(r"\n(interference_sample|groups) .*", "", shown),  # the options that were set
        " ".join(analysis.findings(run)),
        page,
        " ".join(path.stem for path in files),
        " ".join(pd.read_csv(tmp_path / "export" / "tidy.csv").columns),
    ):
        words = r"(?i:\bphase|consolidation|\bgroup|interference|u_shape)|\bU\b"
        assert not re.findall(words, text)


@pytest.mark.parametrize("kind", ODD_RUNS)
def test_the_papers_study_takes_at_most_three_sentences(odd, kind):
    brief = analysis.findings(odd[kind])[len(analysis.answers(odd[kind])) :]
    assert len(brief) <= 3 and not any(". " in each or "nan" in each for each in brief)


def test_the_methods_name_the_vocabulary_and_count_each_cause_of_skipping(lab, model, tmp_path):
    built_in = lab.submit(model, "built in", participants=2, as_words=True)
    assert "lower-case WordNet lemmas" in methods_of(read(built_in), [])[0]
    other = shutil.copytree(model, tmp_path / "other")
    spelling = other / "tokenizer.json"
    spelling.write_text(spelling.read_text().replace('"\u0120moon"', '"\u0120noon"'))
    (tmp_path / "pool.txt").write_text("cat\ndog\nmoon\nearth\nriver\nzqxj\nqzjx")
    study = {"vocabulary": str(tmp_path / "pool.txt"), "shared_words": True, "multi_token": False}
    study |= {"participants": 2, "as_words": True}
    study["runs"] = [{"name": "one", "model": str(model)}, {"name": "two", "model": str(other)}]
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    first, _ = lab.submit_study(tmp_path / "study.toml")
    text = methods_of(read(first), [])[0]
    assert "pool.txt" in text and "2 words that the model" in text
    assert "1 word that another model" in text
