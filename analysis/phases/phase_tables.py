"""Accuracy and phases as tables, with bootstrap intervals for the boundaries."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_share, check_whole, takes
from nmph_db.analysis.data.snapshot import PAIRED, Array, Runs, read
from nmph_db.analysis.phases.rules import Rules
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.analysis.results import PHASES, entry_point


@entry_point
@takes(Phasing)
def phases(
    runs: Runs,
    *,
    condition: str | None = None,
    **shared: Any,
) -> pd.DataFrame:
    """Mean accuracy and its phase: one row a run and repetition.

    `n` counts the pairs that have the whole grid; balanced pairs are left out. `position` is the
    point's place on the phase-aligned axis, from 0 to 3. `condition` gives another design's
    accuracy, with its own phases unless `phases` says otherwise.

    >>> analysis.phases(run).columns[:4].tolist()
    ['run', 'repetition', 'accuracy', 'phase']
    """
    found, basis = timelines(read(runs), Phasing(**shared), condition)
    parts = [
        pd.DataFrame(
            {
                "run": timeline.snapshot.name,
                "repetition": timeline.grid,
                "accuracy": timeline.accuracy,
                "phase": timeline.phases,
                "n": len(timeline.correct),
                "sem": pd.DataFrame(timeline.correct).sem(),
                "position": timeline.positions,
            }
        )
        for timeline in found
    ]
    return basis.attach(pd.concat(parts), condition=found[0].condition)


@entry_point
@takes(Phasing)
def phase_table(
    runs: Runs,
    *,
    condition: str | None = None,
    **shared: Any,
) -> pd.DataFrame:
    """The paper's Table 8: the last point of encoding, the peak, and the first of forgetting.

    `condition` gives those of another design.

    >>> row = analysis.phase_table(run).iloc[0]
    >>> bool(row.encoding_accuracy <= row.peak_accuracy)
    True
    """
    found, basis = timelines(read(runs), Phasing(**shared), condition)
    table = pd.DataFrame(map(_transitions, found))
    whole = ["encoding_end", "consolidation_start", "peak_repetition", "forgetting_start"]
    return basis.attach(table.astype(dict.fromkeys(whole, "Int64")))


def _transitions(timeline: Timeline) -> dict[str, Any]:
    at: dict[int | None, float] = dict(zip(timeline.grid, timeline.accuracy, strict=True))
    encoding_end = max(timeline.points("encoding"), default=None)
    starts = timeline.boundaries
    return {
        "run": timeline.snapshot.name,
        "pairs": len(timeline.correct),
        "encoding_end": encoding_end,
        "encoding_accuracy": at.get(encoding_end, np.nan),
        "consolidation_start": starts["consolidation"],
        "peak_repetition": timeline.grid[timeline.accuracy.argmax()],
        "peak_accuracy": timeline.accuracy.max(),
        "forgetting_start": starts["forgetting"],
        "forgetting_accuracy": at.get(starts["forgetting"], np.nan),
    }


@entry_point
@takes(Phasing, without=["phases"])
def phase_intervals(
    runs: Runs,
    *,
    draws: int = 1000,
    alpha: float = 0.05,
    seed: int = 0,
    condition: str = PAIRED,
    **shared: Any,
) -> pd.DataFrame:
    """Bootstrap intervals for the starts of consolidation and forgetting, resampling cues.

    `present` is the share of draws that have the phase. A draw without it counts as an infinitely
    late start, so `inf` means that the phase may not occur on this grid. `draws` and `seed` set the
    resampling, intervals cover `1 - alpha`, and `condition` gives another design's phases.

    >>> analysis.phase_intervals(run, draws=100).phase.tolist()
    ['consolidation', 'forgetting']
    """
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    tail = check_share("alpha", alpha) / 2
    phasing = Phasing(**shared)
    found, basis = timelines(read(runs), phasing, condition)
    rows = []
    for timeline in found:
        starts = _resampled_starts(timeline, Rules.of(phasing.threshold), draws, seed)
        for phase, drawn in zip(PHASES[1:], starts.T, strict=True):
            low, high = np.quantile(drawn, [tail, 1 - tail], method="inverted_cdf")
            start, present = timeline.boundaries[phase], np.isfinite(drawn).mean()
            rows.append((timeline.snapshot.name, phase, start, low, high, present))
    table = pd.DataFrame(rows, columns=["run", "phase", "start", "ci_low", "ci_high", "present"])
    return basis.attach(table.astype({"start": "Int64"}), draws=draws, alpha=alpha, seed=seed)


def _resampled_starts(timeline: Timeline, rules: Rules, draws: int, seed: int) -> Array:
    snapshot, correct = timeline.snapshot, timeline.correct
    cue, cues = pd.factorize(snapshot.pairs["x_id"][timeline.whole & snapshot.own])
    random = np.random.default_rng(seed)
    grid = [*timeline.grid, np.inf]
    starts = np.empty((draws, 2))
    for draw in range(draws):
        weight = np.bincount(random.integers(len(cues), size=len(cues)), minlength=len(cues))[cue]
        consolidation, forgetting = rules.starts(weight @ correct / weight.sum())
        starts[draw] = grid[consolidation if consolidation < forgetting else -1], grid[forgetting]
    return starts
