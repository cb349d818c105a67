"""Accuracy and phases (the paper's Table 8, and its Figs. 7, 11a, 13a and 14)."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core.analysis import TABLE, Analysis, Entry
from nmph_db.analysis.core.checks import check_whole
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.notices import AnalysisWarning
from nmph_db.analysis.core.phase_rules import PHASES, THRESHOLD, Rules, Threshold, boundaries
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Array, Snapshot
from nmph_db.analysis.core.timeline import Timeline, timelines
from nmph_db.display import counted
from nmph_db.errors import InputError

SECTION = "Learning"


def phases(runs: Sequence[Snapshot], choices: Choices, *, condition: str | None = None) -> Result:
    """Mean accuracy and its phase: one row per run and repetition.

    `n` counts the pairs that have the whole grid; balanced pairs are left out. `position` is the
    point's place on the phase-aligned axis, from 0 to 3. `condition` gives another design's
    accuracy, with its own phases unless `phases` says otherwise.

    >>> analysis.phases(run).columns[:4].tolist()
    ['run', 'repetition', 'accuracy', 'phase']
    """
    found, result = timelines(runs, choices, condition)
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
    return result.of(pd.concat(parts), condition=found[0].condition)


def phase_table(
    runs: Sequence[Snapshot], choices: Choices, *, condition: str | None = None
) -> Result:
    """The paper's Table 8: the last point of encoding, the peak, and the first of forgetting.

    `condition` gives those of another design.

    >>> row = analysis.phase_table(run).iloc[0]
    >>> bool(row.encoding_accuracy <= row.peak_accuracy)
    True
    """
    found, result = timelines(runs, choices, condition)
    whole = ["encoding_end", "consolidation_start", "peak_repetition", "forgetting_start"]
    table = pd.DataFrame(map(_transitions, found)).astype(dict.fromkeys(whole, "Int64"))
    return result.of(table, condition=found[0].condition)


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


def _say(run: Snapshot) -> Iterator[str]:
    result = PHASE_TABLE.kept(run)
    row, last = result.table.iloc[0], result.grid[run.name][-1]
    subject, peak = f"Accuracy over {counted(row['pairs'], 'pair')}", row["peak_accuracy"]
    if last == 1:
        yield f"{subject} is {peak:.1%} at the first repetition, before learning."
    elif peak == 0:
        yield f"{subject} is zero at every repetition measured, up to {last:,}."
    else:
        starts = [
            f"there is no {phase} phase" if start is None else f"{phase} starts at {start:,}"
            for phase, start in result.boundaries[run.name].items()
        ]
        yield (
            f"{subject} peaks at {peak:.1%} (repetition {row['peak_repetition']:,}). Up to "
            f"repetition {last:,}, {starts[0]}, and {starts[1]}."
            + " So few pairs were learned that the phases mean little."
            * bool(peak < Rules().low_peak)
        )


def phase_intervals(
    runs: Sequence[Snapshot], choices: Choices, *, draws: int = 1000, seed: int = 0
) -> Result:
    """Bootstrap intervals for the starts of consolidation and forgetting, resampling cues.

    `present` is the share of draws that have the phase. A draw without it counts as an infinitely
    late start, so `inf` means that the phase may not occur on this grid. `draws` and `seed` set the
    resampling.

    >>> analysis.phase_intervals(run, draws=100).phase.tolist()
    ['consolidation', 'forgetting']
    """
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    found, result = timelines(runs, choices, choices.condition)
    rows, tail = [], choices.alpha / 2
    for timeline in found:
        starts = _resampled_starts(timeline, Rules.of(choices.threshold), draws, seed)
        for phase, drawn in zip(PHASES[1:], starts.T, strict=True):
            low, high = np.quantile(drawn, [tail, 1 - tail], method="inverted_cdf")
            start, present = timeline.boundaries[phase], np.isfinite(drawn).mean()
            rows.append((timeline.snapshot.name, phase, start, low, high, present))
    table = pd.DataFrame(rows, columns=["run", "phase", "start", "ci_low", "ci_high", "present"])
    return result.of(table.astype({"start": "Int64"}), draws=draws, seed=seed)


def _resampled_starts(timeline: Timeline, rules: Rules, draws: int, seed: int) -> Array:
    snapshot, correct = timeline.snapshot, timeline.correct
    cue, cues = pd.factorize(snapshot.pairs["x_id"][timeline.counted])
    random = np.random.default_rng(seed)
    grid = [*timeline.grid, np.inf]
    starts = np.empty((draws, 2))
    for draw in range(draws):
        weight = np.bincount(random.integers(len(cues), size=len(cues)), minlength=len(cues))[cue]
        consolidation, forgetting = rules.starts(weight @ correct / weight.sum())
        starts[draw] = grid[consolidation if consolidation < forgetting else -1], grid[forgetting]
    return starts


def segment(accuracy: pd.Series[Any], threshold: Threshold = THRESHOLD) -> pd.Series[str]:
    """The phase of each point of an accuracy curve, which is a Series indexed by repetition.

    `threshold` is the relative 3% of the rules, or a dict of `drop`, `rise`, `near_peak` and
    `low_peak`.

    >>> curve = pd.Series([0, 0.7, 0.89, 0.9, 0.8], index=[1, 2, 3, 10, 50])
    >>> analysis.segment(curve).tolist()
    ['encoding', 'encoding', 'encoding', 'consolidation', 'forgetting']
    """
    rules = Rules.of(threshold)
    if not isinstance(accuracy, pd.Series):
        raise InputError("accuracy must be a pandas Series indexed by repetition.")
    if accuracy.empty:
        return pd.Series([], accuracy.index, dtype=str, name="phase")
    index = accuracy.index
    if not pd.api.types.is_numeric_dtype(index) or index.has_duplicates or index.hasnans:
        raise InputError("accuracy must be indexed by repetition, each number once.")
    curve = pd.to_numeric(accuracy.sort_index(), errors="coerce").astype(float)
    if not curve.between(0, 1).all():
        raise InputError("Every accuracy must be a number from 0 to 1, and none can be missing.")
    grid, values = curve.index.tolist(), np.asarray(curve, np.float64)
    labels = rules.label(values)
    result = pd.Series(labels, curve.index, name="phase")
    doubts = list(rules.doubts(grid, values).values())
    result.attrs = {"grid": grid, "boundaries": boundaries(grid, labels), "warnings": doubts}
    for doubt in doubts:
        warnings.warn(doubt, AnalysisWarning, stacklevel=2)
    return result


PHASE_TABLE = Analysis(
    name="phase_table",
    table="phase_table",
    title="Where the phases start",
    section=SECTION,
    compute=phase_table,
    say=_say,
    takes=TIME,
    entries=[Entry("phase_table", "Where the phases start", parts=[TABLE], aside="Table 8")],
)
PHASE_INTERVALS = Analysis(
    name="phase_intervals",
    table="phase_intervals",
    title="Bootstrap intervals for the starts of phases",
    section=SECTION,
    compute=phase_intervals,
    takes=("condition", "alpha", "repetitions", "threshold"),
)
PHASE_OF_EACH = Analysis(
    name="phases",
    table="phases",
    title="Accuracy and phase at each repetition",
    section=SECTION,
    compute=phases,
    takes=(*TIME, "phase"),
)
