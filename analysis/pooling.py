"""Whether runs can be pooled or compared, and how a pair that pooled runs share counts once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from nmph_db.analysis.layers import LayerSet, band_of
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, WORDS
from nmph_db.display import counted
from nmph_db.errors import InputError

READOUTS = {
    "last": "items read at their last token",
    "mean": "items read as the mean of their tokens",
}
_APART = "They can be analysed side by side, without pooling."


def require_same(
    what: str, values: Mapping[str, object], remedy: str, verb: str = "pooled"
) -> None:
    if len(set(values.values())) > 1:
        raise InputError(f"Runs with different {what} cannot be {verb}: {_each(values)}. {remedy}")


def _each(values: Mapping[str, object]) -> str:
    return "; ".join(f"{name!r} has {value}" for name, value in values.items())


def require_same_metric(runs: Sequence[Snapshot], remedy: str, verb: str = "pooled") -> None:
    require_same("metrics", {run.name: run.config.metric for run in runs}, remedy, verb)


def require_same_groups(runs: Sequence[Snapshot], remedy: str = _APART) -> None:
    groups = {run.name: ", ".join(f"{edge:g}" for edge in run.edges) for run in runs}
    require_same("groups", groups, remedy)


def require_same_designs(runs: Sequence[Snapshot], names: Sequence[str], verb: str) -> None:
    """A name of the user's own can stand for another design in each run."""
    for name in names:
        designs = {run.name: _spelt(run.conditions.written(name)) for run in runs}
        require_same(f"designs called {name}", designs, "Analyse each run alone.", verb)


def _spelt(design: Design) -> str:
    relations = "".join(f", {name} = {list(cells)}" for name, cells in design.relations.items())
    return f"{design}{relations}"


def require_same_layers(
    runs: Sequence[Snapshot], sets: Sequence[Sequence[LayerSet]], verb: str
) -> None:
    labels = {
        run.name: ", ".join(str(each.label) for each in own)
        for run, own in zip(runs, sets, strict=True)
    }
    remedy = "Name the last (layer=-1), a band, or a relative depth such as layer='50%'."
    require_same("layers", labels, remedy, verb)


def require_poolable(
    runs: Sequence[Snapshot], names: Sequence[str] = (), *, across_bands: bool = False
) -> None:
    """`names` are the conditions to be pooled."""
    require_same_metric(runs, _APART)
    require_same_groups(runs)
    require_same_designs(runs, names, "pooled")
    for what, values in framings(runs, names).items():
        require_same(what, values, _APART)
    if not across_bands:
        require_same(
            "search layers",
            {run.name: band_of(run.layer, run.model.layers) for run in runs},
            f'{_APART} Or pool within each band: analysis.change(runs, by="band", pool=True).',
        )


def framings(runs: Sequence[Snapshot], names: Sequence[str] = ()) -> dict[str, dict[str, str]]:
    """What each run puts before and among its items, and how it reads one of several tokens."""
    found = {
        "prefixes": {run.name: _prefix(run) for run in runs},
        "openings": {run.name: _opening(run, runs) for run in runs},
        "readouts": {run.name: READOUTS[run.config.multi_token or "last"] for run in runs},
    }
    if any(runs[0].conditions.design(name).symbols & {FILLER, *WORDS} for name in names):
        found["words for ? and a to h"] = {
            run.name: "its vocabulary" if run.view.fills_from_vocabulary else "any word token"
            for run in runs
        }
    return found


def _prefix(run: Snapshot) -> str:
    text = run.config.as_text()["prefix"] or "none"
    return f"{text} in the chat template" if run.config.chat else text


def _opening(run: Snapshot, runs: Sequence[Snapshot]) -> str:
    """One prefix and tokenizer can give other tokens, as when a chat template holds the date."""
    alike = (other for other in runs if other.model.tokenizer_hash == run.model.tokenizer_hash)
    first = next(other for other in alike if _prefix(other) == _prefix(run))
    if run.view.opening == first.view.opening:
        return "one"
    return f"another, of {counted(len(run.view.opening), 'token')}"


def unlike_framings(runs: Sequence[Snapshot], names: Sequence[str]) -> Iterator[Notice]:
    """For a comparison, of which such a difference may well be the point."""
    for what, values in framings(runs, names).items():
        if len(set(values.values())) > 1:
            yield Notice("unlike_framing", f"The runs have different {what}: {_each(values)}.")


def with_shared_units(trials: pd.DataFrame, result: Result) -> pd.DataFrame:
    """Give one `unit` to a pair that several runs of one model have, and a `draw` to each trial.

    Trials of one unit, repetition and draw are copies of each other. A repetition keeps the phase
    that it has in the first run, which has the longest grid.
    """
    selection, runs = result.selection, result.runs
    units = {
        run.name: run.model.commit_hash + ": " + run.units(selection.conditions)["tokens"]
        for run in runs
    }
    pair = pd.MultiIndex.from_frame(trials[["of_run", "pair_id"]])
    trials = trials.assign(
        unit=pd.factorize(pd.concat(units).reindex(pair))[0],
        draw=trials["of_run"].map({run.name: _draw(run, selection) for run in runs}),
    )
    if shared := int((trials.groupby("unit")["of_run"].nunique() > 1).sum()):
        text = (
            "A pair that several runs of one model have counts once, with all of its distinct "
            f"trials ({counted(shared, 'pair')})."
        )
        result.tell(Notice("recurring_pairs", text))
    return trials.assign(phase=trials.groupby(["unit", "repetition"])["phase"].transform("first"))


def _draw(run: Snapshot, selection: Selection) -> int:
    """The run's seed if the values depend on it, and else the same for every run."""
    is_drawn = any(_is_drawn(run.conditions.design(name)) for name in selection.conditions)
    is_scaled = selection.has_layer and run.view.metric_traits.uses_scales
    return run.config.seed if is_drawn or is_scaled else -1


def _is_drawn(design: Design) -> bool:
    given = all(symbol in ("x", "y") or symbol[0] in "'{" for symbol in design.symbols)
    shuffled = any(block.order != "fixed" for block in design.study)
    return shuffled or not given or design.lesion is not None
