from contextlib import suppress

import pytest

from nmph_db import analysis
from nmph_db.analysis.core.analysis import TABLE
from nmph_db.analysis.core.public import call_text
from nmph_db.analysis.core.snapshot import read, read_one
from nmph_db.analysis.reporting.contents import items_of
from nmph_db.analysis.reporting.methods import methods_of
from nmph_db.errors import MissingDataError
from nmph_db.store.queries.view import RunView
from tests.analysis.norms import Rated
from tests.analysis.synthetic import ODD_RUNS, Synthetic


def made(runs, section):
    results = [(item, item.result()) for item in items_of(read(runs)) if item.section == section]
    return {call_text(i.analysis, TABLE, i.options): own.frame() for i, own in results if own}


def test_the_pairs_own_columns_are_related_to_learning_and_change(rated, bare):
    results = made([rated, bare], "The pairs' own columns")
    tables = [table for call, table in results.items() if call.startswith("analysis.regress")]
    assert [table.attrs["value"] for table in tables] == ["accuracy", "delta"]
    assert set(tables[1].term) == {"rating", "length", "kind: N − A", "kind: V − A"}
    assert not made(bare, "The pairs' own columns")


def test_findings_tell_a_real_predictor_from_one_that_only_follows_the_start(store):
    def extras(pair):
        start = pair.initial_similarity
        return {"bend": (start - 0.55) ** 2, "echo": start + pair.pair_id // 17 % 2 / 10}

    run = Synthetic(store, "u", extras=extras, interference_sample=0).fill()
    table = analysis.regress(run, ["bend", "echo"], separately=True)
    row = table.query("phase == 'consolidation'").iloc[0]
    text = " ".join(analysis.findings(run))
    assert f"in consolidation is related to bend (slope {row.estimate:+.3g}," in text
    assert "related to echo" not in text


def test_runs_on_the_same_words_are_compared(rated, bigger, bare):
    results = made([bigger, bare, rated], "Runs compared")
    table = results["analysis.compare(runs, along='size', value='delta')"]
    assert set(zip(table.run, table.baseline_run, strict=True)) == {("bigger", "rated")}


def test_runs_of_other_metrics_are_compared_in_accuracy_alone(store, rated):
    other = Rated(store, "scaled", metric="standardized").fill()
    calls = [call for call in made([rated, other], "Runs compared") if ".compare" in call]
    assert calls == ["analysis.compare(runs, value='accuracy')"]


@pytest.mark.parametrize(
    ("skipped", "said"),
    [({"pairs": 1200, "words": 0}, "1,200 pairs"), ({"pairs": 0, "words": 1}, "1 word")],
)
def test_the_methods_count_what_was_skipped(rated, monkeypatch, skipped, said):
    assert "skipped" not in methods_of(read_one(rated), [])[0]
    monkeypatch.setattr(RunView, "provenance", {"skipped": skipped})
    assert f"We skipped {said}" in methods_of(read_one(rated), [])[0]


@pytest.mark.parametrize("kind", ODD_RUNS)
def test_an_odd_run_gives_a_result_or_names_what_it_lacks(odd, rated, kind):
    run, made = odd[kind], 0
    for call in (
        lambda: analysis.tidy(run),
        lambda: analysis.learning_speed(run),
        lambda: analysis.regress(run, "initial_similarity"),
        lambda: analysis.regress(run, "initial_similarity", "to_criterion"),
        lambda: analysis.compare([rated, run]),
        lambda: analysis.as_published(run),
        lambda: analysis.power(run, 0.1, draws=2),
    ):
        with suppress(MissingDataError):
            made += len(call()) > 0
    assert made or kind == "queued"
