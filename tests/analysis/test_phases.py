import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.errors import InputError, MissingDataError
from nmph_db.store.writing.runs import extend_run
from tests.analysis.synthetic import GRID, PHASES, Synthetic


def curve(*values):
    return pd.Series(values, GRID[: len(values)], dtype=float)


def initials(phases):
    return "".join(phase[0].upper() for phase in phases)


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        ((0, 0.4, 0.7, 0.87, 0.885, 0.89, 0.895, 0.9, 0.86, 0.8), "EEEECCCCFF"),
        ((0, 0, 0, 0), "EEEE"),
        ((0.5,), "E"),
        ((1, 1, 1), "ECC"),
        ((0, 0.3, 0.6, 0.9), "EEEE"),
        ((0, 0.5, 0.5, 0.9, 0.9), "EEEEC"),  # an early plateau is not consolidation
        ((0, 0.9, 1, 0.5), "EEEF"),
        ((0, 1, 1, 0.5, 1, 1), "EECCCC"),  # a dip before the last peak is not forgetting
        ((0, 1, 1, 0.97), "EECC"),  # exactly 3% below
        ((0, 1, 1, 0.969), "EECF"),
        ((0, 0.7, 0.721), "EEC"),  # exactly 3% above
        ((0, 0.96, 0.97, 1), "EECC"),  # exactly 97% of the peak
        ((0, 0.2, 0.2, 0.19), "EECF"),  # percentages are relative
        ((0, 1, 1, 0.5, 0.99), "EECFF"),
    ],
)
def test_segment(accuracy, expected):
    assert initials(analysis.segment(curve(*accuracy))) == expected


def test_segment_sorts_by_repetition_and_takes_thresholds():
    accuracy = curve(0, 1, 1, 0.96)
    assert analysis.segment(accuracy[::-1]).equals(analysis.segment(accuracy))
    assert initials(analysis.segment(accuracy, 0.05)) == "EECC"


@pytest.mark.parametrize(
    ("accuracy", "text"),
    [
        ((0, 1, 1, 0.5, 0.9), "recovers"),
        ((0, 1, 1, 0.985, 0.97, 0.955, 0.94), "drifts"),
        ((0, 0.3, 0.3), "only 0.30"),
    ],
)
def test_doubtful_curves_warn(accuracy, text):
    with pytest.warns(analysis.AnalysisWarning, match=text):
        (warning,) = analysis.segment(curve(*accuracy)).attrs["warnings"]
    assert text in warning


@pytest.mark.parametrize(
    "bad",
    [
        [0, 1],
        curve(),
        curve(0, np.nan),
        curve(0, 87),
        pd.Series([0, 1], [1, 1]),
        pd.Series({"a": 1}),
    ],
)
def test_segment_refuses(bad):
    with pytest.raises(InputError):
        analysis.segment(bad)


def test_accuracy_leaves_out_balanced_pairs_and_controls(run):
    table, rows = analysis.phases(run), run.trials(source="searched").merge(run.pairs())
    expected = rows.query("x_id != y_id").groupby("repetition").correct.mean()
    assert table.accuracy.tolist() == pytest.approx(expected.tolist())
    assert dict(zip(table.repetition, table.phase, strict=True)) == PHASES
    assert table.attrs["boundaries"] == {"full": {"consolidation": 10, "forgetting": 40}}
    assert table.attrs["warnings"] == []
    assert table.position[[0, 4, 7, 9]].tolist() == [0, 1, 2, 3]


def test_phase_table_is_per_run(run, bare):
    table = analysis.phase_table([run, bare])
    assert table.encoding_end.tolist() == [5, 5]
    assert table.forgetting_start.tolist() == [40, pd.NA]
    assert table.forgetting_accuracy[0] == pytest.approx(74 / 93)
    assert table.peak_accuracy[0] == pytest.approx(84 / 93)


def test_pins(run, other):
    assert initials(analysis.phases(run, repetitions="2,10,20,50").phase) == "EEECF"
    pinned = analysis.phases(run, phases={"consolidation": 3, "forgetting": 45})
    assert initials(pinned.phase) == "EECCCCCCCF"
    series = pinned.set_index("repetition").phase
    for form in (pinned, series, pinned.attrs["boundaries"]["full"]):
        assert analysis.phases(other, phases=form).phase.equals(pinned.phase)
    both = pd.concat([pinned, analysis.phases(other, repetitions="2,10")])
    assert initials(analysis.phases([other, run], phases=both).phase) == "EEE" + "EECCCCCCCF"


@pytest.mark.parametrize(
    "phases", [{"consolidation": 9, "forgetting": 3}, {"learning": 3}, {2: "x"}, "encoding", {}]
)
def test_bad_pins(run, phases):
    with pytest.raises(InputError):
        analysis.phases(run, phases=phases)


def test_intervals_match_a_plain_bootstrap(store):
    accuracy = (0, 0.5, 0.84, 0.88, 0.9, 0.91, 0.92, 0.92, 0.89, 0.5)
    run = Synthetic(store, "close", accuracy=accuracy, interference_sample=0).fill()
    correct = run.trials().pivot(index="pair_id", columns="repetition", values="correct")
    draws = [
        analysis.segment(correct.sample(frac=1, replace=True, random_state=seed).mean())
        for seed in range(200)
    ]
    table = analysis.phase_intervals(run, alpha=0.2).set_index("phase")
    starts = [draw.attrs["boundaries"]["forgetting"] for draw in draws]
    assert table.loc["forgetting", ["ci_low", "ci_high"]].tolist() == [40, 50]
    assert np.quantile(starts, [0.1, 0.9]).tolist() == [40, 50]
    assert table.ci_low["consolidation"] < table.ci_high["consolidation"]


def test_an_absent_phase_has_an_infinite_interval(bare):
    row = analysis.phase_intervals(bare, draws=20).iloc[1]
    assert (row.ci_low, row.present) == (np.inf, 0)


def test_unfinished_run_uses_pairs_with_the_whole_grid(store):
    made = Synthetic(store, "half", control=True)
    with pytest.raises(MissingDataError, match="nmph resume half"):
        analysis.phases(made.run)
    pairs = made.pairs
    made.write(*pairs, made.trials(pairs[:60]), made.trials(pairs[60:70], grid=GRID[:3]))
    with pytest.warns(analysis.AnalysisWarning) as caught:
        table = analysis.change(made.run)
    assert ["unfinished" in str(w.message) or "60 of 102" in str(w.message) for w in caught] == [
        True
    ] * 2
    assert table.partial.all()
    assert set(table.groupby("phase").n.sum()) == {60}


def test_a_waiting_extension_falls_back_to_the_measured_grid(store):
    made = Synthetic(store, "longer")
    before = analysis.change(made.fill())
    extend_run(store, made.id, 1, made.config.replace(repetitions=(*GRID, 100)))
    after = analysis.change(made.run)
    assert after.partial.all()
    assert after.q.equals(before.q)
    assert "extended grid" in after.attrs["warnings"][1]
