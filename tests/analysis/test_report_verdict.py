"""The first screen says what was found, whatever kind of run it is about."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.data.snapshot import read_one
from nmph_db.analysis.reporting.next_steps import NextSteps
from nmph_db.analysis.reporting.readable import readable, title_and_aside
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.reporting.verdict import main_figure, verdict_of
from nmph_db.errors import MissingDataError
from tests.analysis import direct
from tests.analysis.pages import page_of
from tests.analysis.synthetic import Synthetic, falling, planted_u

SUPPORT = "predicted U, with a dip below zero, appears"
CONTROLLED = {"control": True, "control_repetitions": "2,10,20"}
# For each kind of run: how it is made, what its verdict must say, and what it must not.
MADE = {
    "a U below zero": (CONTROLLED, [SUPPORT, "lies below zero"], ["control", "not proof"]),
    "a U above zero": (
        {"curve": lambda start: planted_u(start) + 0.2, "span": (0.1, 0.85)},
        ["There is a U, but it does not reliably dip", "is not reliably below zero"],
        [SUPPORT, "move apart", "not proof"],
    ),
    "a fall below zero": (
        {"curve": falling},
        [
            "was not found",
            "move apart",
            "not proof of none",
            "No control for the paired trials has",
        ],
        [SUPPORT, "(q ="],
    ),
    "nothing learned": (
        {"accuracy": [0] * 10},
        ["(but no pair was learned)", "peaks at 0%", "is about the consolidation phase"],
        ["In consolidation"],
    ),
    "a U that a control has too": (
        {**CONTROLLED, "curves": {"novel": planted_u}},
        [SUPPORT, "Once the control “novel” is subtracted, the test finds no U"],
        ["“unpaired”"],
    ),
    "a forgotten start": (
        {"curve": lambda start: 0.5 - start, **CONTROLLED, "curves": {"novel": lambda s: 0.5 - s}},
        ["barely related to where pairs started", "does not differ reliably from that in the c"],
        ["disagree"],
    ),
}
ODD = {
    "no group": (["On average, pairs move together"], ["group of pairs", "start at"]),
    "one repetition": (["cannot answer", "no repetitions after the first"], ["not found"]),
    "no consolidation": (["appears in encoding", "accuracy does not show"], ["In consolidation"]),
    "one pair": (["cannot answer", "With 1 pair of two"], ["not found", "1 pairs"]),
    "only x = y": (["cannot answer", "Every pair measured is a token with itself"], ["not found"]),
    "unfinished": (["So far: ", "20 pairs", "Only 20 of 30", "No control"], ["cannot answer"]),
    "queued": (["No answer yet"], ["accuracy", "not found"]),
}


def said(run):
    verdict = verdict_of(RunResults(read_one(run)))
    assert 1 <= len(verdict.sentences) <= 3
    return " | ".join([verdict.headline, *verdict.sentences, *verdict.basis, *verdict.caveats])


def assert_says(run, true, false):
    text = said(run)
    assert [part for part in true if part not in text] == [], text
    assert [part for part in false if part in text] == [], text


@pytest.mark.parametrize("kind", MADE)
def test_the_verdict_follows_what_was_planted(store, kind):
    options, true, false = MADE[kind]
    assert_says(Synthetic(store, "run", interference_sample=0, **options).fill(), true, false)


def test_a_u_whose_rise_is_all_x_equals_y_does_not_count(store):
    made = Synthetic(store, "run", interference_sample=0)
    trials = made.trials(made.pairs)
    made.trials = lambda pairs: trials
    made.pairs = [p._replace(y_id=p.x_id) if p.similarity_group > 0.5 else p for p in made.pairs]
    true = ["was not found", "only if pairs of a token with itself are counted", "not tested"]
    assert_says(made.fill(), true, [SUPPORT])


@pytest.mark.parametrize("kind", ODD)
def test_the_verdict_on_an_odd_run(odd, kind):
    assert_says(odd[kind], *ODD[kind])


def test_a_u_in_another_phase_is_not_called_the_result(store):
    made = Synthetic(store, "run", interference_sample=0)
    trials = made.trials

    def u_only_while_encoding(pairs):
        early = trials(pairs)
        made.curves["paired"] = falling
        early.similarity[:, 5:] = trials(pairs).similarity[:, 5:]
        return early

    made.trials = u_only_while_encoding
    true = ["appears in encoding, not in consolidation", "below zero in encoding, and no U in forg"]
    assert_says(made.fill(), true, [SUPPORT, "not proof"])


def test_controls_that_disagree_in_sign(store):
    curves = {"novel": lambda s: falling(s) - 0.1, "unpaired": lambda s: falling(s) + 0.1}
    options = {"curve": falling, "curves": curves, "control": True, "interference_sample": 0}
    run = Synthetic(store, "run", control_repetitions="10,20", **options).fill()
    novel, unpaired = (
        direct.trials(run, baseline=name).query("phase == 'consolidation'").delta.mean()
        for name in curves
    )
    assert (
        f"The controls disagree in sign. In consolidation, pairing leaves tokens closer than in "
        f"“novel” ({novel:+.3f} at r = 10,20), but further apart than in "
        f"“unpaired” ({unpaired:+.3f} at r = 10,20)."
    ) in said(run)


def test_the_main_figure_is_one_that_has_data(run, odd):
    runs = [run, odd["no group"], odd["only x = y"], odd["one repetition"]]
    items = [main_figure(read_one(each)) for each in runs]
    assert [item and item.name for item in items] == ["change", "u_shape", "u_shape", None]


def test_a_warning_is_given_once_and_commands_come_last(odd, tmp_path):
    page = page_of(odd["unfinished"], tmp_path)
    text = re.sub(r"<img[^>]*>", "", page)
    assert len(re.findall(r"results are partial", text)) == 1
    assert text.count("20 of 30 pairs have the whole grid") == 1
    before, steps = text.split('id="next-steps"')
    assert not re.search(r"nmph (extend|resume|show|ui)", before)
    commands = re.findall(r"<code>(nmph [^<]*)", steps)
    assert len(commands) == len(set(commands))
    assert {"nmph resume unfinished", "nmph ui"} <= set(commands)


def test_a_repeat_is_saved_but_not_shown(odd, tmp_path):
    page = page_of(odd["supplied"], tmp_path)
    assert page.count("outside every group") == 1
    assert "Change by group, with any x = y pairs" not in page
    assert (tmp_path / "tables" / "change_with_identical.csv").is_file()


def test_a_name_cannot_pass_for_a_command(store):
    name = "x. Add with: nmph extend $(touch it) '"
    with pytest.raises(MissingDataError) as caught:
        analysis.change(Synthetic(store, name).run)
    steps = NextSteps([name], "my lab.db")
    assert steps.take(str(caught.value)).endswith("on the whole grid yet.")
    (command,) = steps.by_command
    assert shlex.split(command) == ["nmph", "resume", "--db", "my lab.db", name]


def test_the_command_for_shared_pairs_joins_the_list(run, other):
    with pytest.raises(MissingDataError) as caught:
        analysis.compare([run, other])
    steps = NextSteps([run.name, other.name])
    assert "nmph" not in steps.take(str(caught.value))
    assert list(steps.by_command) == ["nmph run org/deep --pairs run:full"]


def test_a_table_keeps_its_numbers_under_readable_headers():
    table = pd.DataFrame({"run": "a", "n": [3, 1], "mean": [-1e-5, 0.25], "t": 2.0})
    table = table.assign(ci_low=[-0.5, np.nan], ci_high=[0.4, np.nan], q=[1.234e-7, np.nan])
    table.attrs["alpha"] = 0.1
    shown = readable(table)
    assert shown.shared == {"Run": "a"}
    assert {column.header: column.cells for column in shown.columns} == {
        "Pairs": ["3", "1"],
        "Mean": ["0.000", "0.250"],
        "90% interval": ["-0.500 to 0.400", "–"],
        "q": ["1.23e-07", "–"],
    }
    assert title_and_aside("Change (Figs. 11b, 13b)") == ("Change", "the paper's Figs. 11b, 13b")
