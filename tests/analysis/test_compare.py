import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nmph_db import analysis
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct
from tests.analysis.norms import POINTS, STARTS, Rated, pair_means
from tests.analysis.pages import kinds


def test_it_equals_a_plain_test_of_the_differences(rated, bigger):
    table = analysis.compare([rated, bigger], phases=STARTS)
    assert table.phase.tolist() == list(POINTS)
    for _, row in table.iterrows():
        base, pairs = (pair_means(run, POINTS[row.phase]) for run in (rated, bigger))
        pairs["outcome"] -= base.outcome
        mean, (error, df) = pairs.outcome.mean(), direct.mean_error(pairs, "outcome")
        expected = [mean, *stats.t.interval(0.95, df, mean, error)]
        expected.append(2 * stats.t.sf(abs(mean) / error, df))
        assert row[["mean", "ci_low", "ci_high", "p"]].tolist() == pytest.approx(expected, rel=1e-5)
        assert (row.run, row.baseline_run, row.n, row.layer) == ("bigger", "rated", 102, "last")


def test_words_match_by_text_with_or_without_their_space(store, rated):
    class Renumbered(Rated):
        def _draw_pairs(self, *arguments):
            pairs = super()._draw_pairs(*arguments)[:60]
            return [p._replace(x_id=p.x_id + 1000, y_id=p.y_id + 1000) for p in pairs]

    texts = {token: f"t{token - 1000}" for token in range(5000)}
    model = {"commit_hash": "new", "tokenizer_hash": "new"}
    other = Renumbered(store, "unspaced", model=model, texts=texts, seed=3).fill()
    table = analysis.compare([rated, other], phases=STARTS)
    base, own = (pair_means(run, POINTS["encoding"]).outcome[:60] for run in (rated, other))
    assert (table.n[0], table["mean"][0]) == (60, pytest.approx((own - base).mean()))
    notices = kinds("compare", [rated, other], phases=STARTS)
    assert all("60 pairs" in notices[kind].text for kind in ("some_words_shared", "spaces_differ"))


def test_pooled_change_counts_a_word_once_across_tokenizers(rated, bigger):
    table = analysis.change([rated, bigger], pool=True, by_group=False, phases=STARTS)
    assert set(table.df) == {34}


def test_a_phase_has_only_the_repetitions_that_lie_in_it_in_both_runs(rated, bigger):
    starts = {rated: {"consolidation": 3}, bigger: {"consolidation": 10}}
    phases = pd.concat(analysis.phases(run, phases=own) for run, own in starts.items())
    with pytest.warns(analysis.AnalysisWarning, match="r = 3-5, where"):
        table = analysis.compare([rated, bigger], phases=phases)
    assert table.repetitions.tolist() == ["2", "10,20,30,40,50"]
    base, own = (pair_means(run, [2]).outcome for run in (rated, bigger))
    assert table["mean"][0] == pytest.approx((own - base).mean())


def test_speeds_are_compared_on_the_grid_that_both_have(store, rated):
    short = Rated(store, "short", repetitions="1-4", metric="standardized").fill()
    base, own = (pair_means(run, [2, 3, 4], "correct").outcome for run in (rated, short))
    row = analysis.compare([rated, short], value="accuracy").iloc[0]
    assert (row.phase, row["mean"]) == ("all", pytest.approx((own - base).mean()))
    with pytest.raises(InputError, match="different metrics cannot be compared"):
        analysis.compare([rated, short])


def test_splitting_by_a_column_and_by_repetition(rated, bigger):
    table = analysis.compare([rated, bigger], by=["kind", "repetition"], phases=STARTS)
    base, own = (pair_means(run, [20]).query("kind == 'N'").outcome for run in (rated, bigger))
    (found,) = table.query("kind == 'N' and repetition == 20")["mean"]
    assert found == pytest.approx((own - base).mean())


def test_a_name_that_means_two_designs_is_refused(store):
    runs = [
        Rated(store, items, designs=[{"name": "mine", "study": [{"items": [items]}]}], seed=seed)
        for seed, items in enumerate(["x y ?", "y x"])
    ]
    runs = [made.fill() for made in runs]
    for options in ({"condition": "mine"}, {"baseline": "mine"}):
        for call in (
            lambda: analysis.compare(runs, **options),  # noqa: B023
            lambda: analysis.change(runs, pool=True, **options),  # noqa: B023
            lambda: analysis.u_shape(runs, pool=True, **options),  # noqa: B023
            lambda: analysis.regress(runs, "rating", pool=True, **options),  # noqa: B023
        ):
            with pytest.raises(InputError, match="different designs called mine"):
                call()
    with pytest.raises(InputError, match="different designs called mine"):
        analysis.regress(runs, "rating", value="accuracy", condition="mine", pool=True)
    assert len(analysis.compare(runs))


def test_runs_that_cannot_be_compared(store, rated, bare):
    with pytest.raises(MissingDataError, match=r"no pair of words in common.*--pairs run:rated"):
        analysis.compare([rated, bare])
    with pytest.raises(InputError, match="two runs or more"):
        analysis.compare([rated, rated])
    early = Rated(store, "early", layer=1).fill()
    with pytest.raises(InputError, match=r"different layers cannot be compared.*layer=-1"):
        analysis.compare([rated, early])
    assert set(analysis.compare([rated, early], layer=-1).n) == {102}


def test_the_figure_draws_the_intervals(rated, bigger):
    table = analysis.compare([rated, bigger])
    ax = analysis.plot_compare([rated, bigger]).axes[0]
    drawn = [lines.get_segments()[0][:, 0] for lines in ax.collections]
    assert np.allclose(drawn, table[["ci_low", "ci_high"]])
