"""Which runs were made so alike that a report may pool them unasked."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from nmph_db.analysis.lacks import fitting
from nmph_db.analysis.layers import band_of
from nmph_db.analysis.pooling import framings
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.config import Kind, options_of
from nmph_db.config.grid import LONG_GRID
from nmph_db.store.queries.lists import same_list

_COMMIT = re.compile("[0-9a-f]{40}")


def made_alike(runs: Sequence[Snapshot], apart_from: Collection[str]) -> list[list[Snapshot]]:
    """The sets of two runs or more whose options agree, apart from some."""
    sets: dict[object, list[Snapshot]] = {}
    for run in runs if len(runs) > 1 else ():
        made = _how_made(run, runs)
        sets.setdefault(tuple(v for k, v in made.items() if k not in apart_from), []).append(run)
    return [own for own in sets.values() if len(own) > 1]


def _how_made(run: Snapshot, runs: Sequence[Snapshot]) -> dict[str, object]:
    """All that must agree, in terms that mean the same for any model."""
    config = run.config
    ignored = options_of(Kind.POOLABLE if config.searches else Kind.POOLABLE | Kind.SEARCH)
    made: dict[str, object] = {k: v for k, v in config.as_text().items() if k not in ignored}
    for option in ("pairs", "vocabulary"):  # each tokenizer gives one list another fingerprint
        same = (other for other in runs if same_list(option, run.view, other.view))
        made[option] = next(same, run).config.as_text()[option]
    if config.participants:
        made["pairs"] = "participants"
    if config.grid == fitting(run, LONG_GRID):
        made["repetitions"] = "long"
    return made | {
        "revision": _revision(run, runs),
        "layer": band_of(run.layer, run.model.layers),
        "groups": run.edges,
        "method version": run.view.method_version,
        "opening": framings(runs)["openings"][run.name],
    }


def _revision(run: Snapshot, runs: Sequence[Snapshot]) -> str:
    """Commits compare only within a model. Between models, a branch or tag still tells."""
    of_model = [other for other in runs if other.model.name == run.model.name]
    if len({other.model.commit_hash for other in of_model}) > 1:
        return run.model.commit_hash
    asked = (other.config.revision or "main" for other in of_model)
    return next((name for name in asked if not _COMMIT.fullmatch(name)), "main")
