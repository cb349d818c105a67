"""Which runs were made so alike that a report may pool them unasked."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from nmph_db.analysis.core.lacks import fitting
from nmph_db.analysis.core.layers import band_of
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.config.grid import LONG_GRID
from nmph_db.store.queries.lists import same_list

# Pooled runs may differ in these options, which give another model, another sample of pairs, or
# trials that are not pooled. Any other option keeps runs apart, including one that is added later.
_MAY_DIFFER = (
    *("model", "seed", "per_group", "patience", "tags", "interference_repetitions"),
    *("control", "control_repetitions", "designs", "design_repetitions", "measures"),
    *("lesion", "ablation", "shams", "head_scores", "columns", "encoding"),
    *("participants", "probe_layers"),
)
OF_SEARCH = (
    "strategy",
    "candidates",
    "max_steps",
    "screen_batch",
    "armijo",
    "shrink",
    "min_bound",
)
OF_SURVEY = ("survey", "balanced_per_cell", "interference_bin")
OF_INTERFERENCE = ("interference_sample", *OF_SURVEY)
_COMMIT = re.compile("[0-9a-f]{40}")


def sets_of(
    runs: Sequence[Snapshot], shared: Callable[[Snapshot], object], fewest: int = 1
) -> Iterator[tuple[str, list[Snapshot]]]:
    """The sets of runs that share a trait, with suffixes for file names."""
    sets: dict[object, list[Snapshot]] = {}
    for run in runs:
        sets.setdefault(shared(run), []).append(run)
    for number, own in enumerate((own for own in sets.values() if len(own) >= fewest), 1):
        yield (f"_{number}" if number > 1 else ""), own


def made_alike(
    runs: Sequence[Snapshot], apart_from: Sequence[str], fewest: int = 2
) -> Iterator[tuple[str, list[Snapshot]]]:
    """The sets of runs whose options agree, apart from some."""

    def shared(run: Snapshot) -> object:
        made = _how_made(run, runs) if len(runs) > 1 else {}
        return tuple(text for name, text in made.items() if name not in apart_from)

    return sets_of(runs, shared, fewest)


def kept_apart(snapshots: Sequence[Snapshot]) -> Iterator[Notice]:
    """A notice for each way in which the runs were not made alike."""
    made = {snapshot.name: _how_made(snapshot, snapshots) for snapshot in snapshots}
    for option in made[snapshots[0].name]:
        runs: dict[str, list[str]] = {}
        for name, options in made.items():
            if options[option] or option not in OF_SEARCH:
                runs.setdefault(options[option] or "none", []).append(name)
        if len(runs) > 1:
            scope = " by interference" if option in OF_INTERFERENCE else ""
            sides = "; ".join(f"{text} in {', '.join(names)}" for text, names in runs.items())
            text = f"Runs that differ in {option} are not pooled{scope}: {sides}."
            yield Notice("not_pooled", text, facts={"option": option})


def _how_made(snapshot: Snapshot, snapshots: Sequence[Snapshot]) -> dict[str, str]:
    """All that must agree, in terms that mean the same for any model."""
    config, edges = snapshot.config, snapshot.edges
    made = {name: text for name, text in config.as_text().items() if name not in _MAY_DIFFER}
    for option in ("pairs", "vocabulary"):  # each tokenizer gives one list another fingerprint
        same = (other for other in snapshots if same_list(option, snapshot.run, other.run))
        made[option] = next(same, snapshot).config.as_text()[option]
    if not config.searches:
        made |= dict.fromkeys(OF_SEARCH, "")
    if not config.pairs or config.participants:
        made["pairs"] = "searched pairs" if config.searches else "participants"
    made["revision"] = _revision(snapshot, snapshots)
    made["layer"] = search_band(snapshot)
    made["method version"] = str(snapshot.run.method_version)
    if config.grid == fitting(snapshot, LONG_GRID):
        made["repetitions"] = "long"
    if edges != config.similarity_groups.edges:
        made["groups"] = ",".join(map(str, edges))
    return made


def _revision(snapshot: Snapshot, snapshots: Sequence[Snapshot]) -> str:
    """Commits compare only within a model. Between models, a branch or tag still tells."""
    runs = [other for other in snapshots if other.model.name == snapshot.model.name]
    if len({other.model.commit_hash for other in runs}) > 1:
        return snapshot.model.commit_hash
    asked = (other.config.revision or "main" for other in runs)
    return next((name for name in asked if not _COMMIT.fullmatch(name)), "main")


def search_band(snapshot: Snapshot) -> str:
    return band_of(snapshot.layer, snapshot.model.layers)
