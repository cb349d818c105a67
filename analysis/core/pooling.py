"""Whether runs can be pooled or compared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from nmph_db.analysis.core.layers import LayerSet, band_of
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.config import Design
from nmph_db.errors import InputError

READOUTS = {
    "last": "items read at their last token",
    "mean": "items read as the mean of their tokens",
}


def require_same(
    what: str, values: Mapping[str, object], remedy: str, verb: str = "pooled"
) -> None:
    if len(set(values.values())) > 1:
        raise _unlike(what, values, remedy, verb)


def _unlike(
    what: str, values: Mapping[str, object], remedy: str, verb: str = "pooled"
) -> InputError:
    return InputError(f"Runs with different {what} cannot be {verb}: {_each(values)}. {remedy}")


def _each(values: Mapping[str, object]) -> str:
    return "; ".join(f"{name!r} has {value}" for name, value in values.items())


def require_same_metric(snapshots: Sequence[Snapshot], remedy: str) -> None:
    require_same("metrics", {s.name: s.config.metric for s in snapshots}, remedy)


def framings(snapshots: Sequence[Snapshot]) -> dict[str, dict[str, str]]:
    """What each run puts before its items, and how it reads one of several tokens."""

    def prefix(run: Snapshot) -> str:
        text = run.config.as_text()["prefix"] or "none"
        return text + " in the chat template" * run.config.chat

    return {
        "prefixes": {run.name: prefix(run) for run in snapshots},
        "readouts": {run.name: READOUTS[run.config.multi_token or "last"] for run in snapshots},
    }


def unlike_framings(snapshots: Sequence[Snapshot], subject: str) -> Iterator[Notice]:
    """For a comparison, of which such a difference may well be the point."""
    for what, values in framings(snapshots).items():
        if len(set(values.values())) > 1:
            text = f"The runs have different {what}: {_each(values)}."
            yield Notice("unlike_framing", text, subject, facts={"what": what})


def require_same_groups(snapshots: Sequence[Snapshot], remedy: str) -> None:
    if len({snapshot.edges for snapshot in snapshots}) > 1:
        groups = {
            s.name: f"{len(s.edges) - 1} from {s.edges[0]} to {s.edges[-1]}" for s in snapshots
        }
        raise _unlike("groups", groups, remedy)


def require_same_designs(
    snapshots: Sequence[Snapshot], conditions: Sequence[str], verb: str = "pooled"
) -> None:
    """A name of the user's own can stand for another design in each run."""
    for name in conditions:
        designs = {s.name: s.known[name].design for s in snapshots}
        if len(set(designs.values())) > 1:
            texts = {run: _design_text(design) for run, design in designs.items()}
            raise _unlike(f"designs called {name}", texts, "Analyse each run alone.", verb)


def _design_text(design: Design) -> str:
    lesion = f", with the lesion {design.lesion} ({design.ablation})" if design.lesion else ""
    relations = "".join(f", {name} = {list(cells)}" for name, cells in design.relations.items())
    return f"{design.study_text}, tested on {design.test_text}{relations}{lesion}"


def require_comparable(
    snapshots: Sequence[Snapshot],
    conditions: Sequence[str],
    measured: Sequence[Sequence[LayerSet]] | None,
) -> None:
    """`measured` is None for a value that depends on no layer and no metric."""
    require_same_designs(snapshots, conditions, "compared")
    if measured is not None:
        metrics = {s.name: s.config.metric for s in snapshots}
        require_same("metrics", metrics, "Their accuracy can, with value='correct'.", "compared")
        remedy = "Name the last (layer=-1), a band, or a relative depth such as '50%'."
        require_same("layers", _labels(snapshots, measured), remedy, "compared")


def require_poolable(
    snapshots: Sequence[Snapshot], measured: Sequence[Sequence[LayerSet]] | None
) -> None:
    """`measured` is None when each run's own layer is used and bands are kept apart."""
    apart = "They can be analysed side by side, without pooling."
    require_same_metric(snapshots, apart)
    require_same_groups(snapshots, apart)
    for what, values in framings(snapshots).items():
        require_same(what, values, apart)
    if measured is None:
        return
    require_same(
        "search layers",
        {s.name: band_of(s.layer, s.model.layers) for s in snapshots},
        f'{apart} Or pool within each band: analysis.change(runs, by="band", pool=True).',
    )
    require_same(
        "depths for these layers",
        _labels(snapshots, measured),
        "Name a band, or a relative depth such as layer='50%'.",
    )


def _labels(
    snapshots: Sequence[Snapshot], measured: Sequence[Sequence[LayerSet]]
) -> dict[str, str]:
    return {
        snapshot.name: ", ".join(str(chosen.label) for chosen in own)
        for snapshot, own in zip(snapshots, measured, strict=True)
    }
