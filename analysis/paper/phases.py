"""Accuracy and phases (the paper's Table 8)."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import phase_rules
from nmph_db.analysis.checks import check_share, check_whole
from nmph_db.analysis.notices import AnalysisWarning
from nmph_db.analysis.phase_rules import PHASES, THRESHOLD
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import OF_TIME, select
from nmph_db.analysis.snapshot import Runs, Snapshot
from nmph_db.analysis.stats.estimate import Array
from nmph_db.analysis.timeline import correct
from nmph_db.errors import InputError

PHASE_CHOICES = ("condition", *OF_TIME)


def phases(runs: Runs, **choices: Any) -> pd.DataFrame:
    """Mean accuracy and its phase: one row per run and repetition.

    `n` counts the pairs that have the whole grid. `position` is the point's place on an axis that
    gives each phase the same width. `choices` are `condition`, for another design's accuracy and
    phases, and those of `change` that pick repetitions, phases and pairs.

    >>> analysis.phases(run).columns[:4].tolist()
    ['run', 'repetition', 'accuracy', 'phase']
    """
    result = Result(*select(runs, choices, (*PHASE_CHOICES, "phase")))
    return result.publish(accuracy_curves(result))


def accuracy_curves(result: Result) -> pd.DataFrame:
    parts = []
    for run in result.runs:
        trials, labels = _trials(result, run)
        curve = pd.DataFrame({"run": run.name, "repetition": labels.index}, labels.index)
        curve = curve.assign(accuracy=trials.mean(), phase=labels, n=len(trials), sem=trials.sem())
        parts.append(curve.assign(position=_positions(labels.tolist())))
    return pd.concat(parts, ignore_index=True)


def _trials(result: Result, run: Snapshot) -> tuple[pd.DataFrame, pd.Series[str]]:
    """Whether each pair is correct at each repetition, and each repetition's phase."""
    selection = result.selection
    if not selection.by_phase:
        raise InputError("This shows the phases of a design with trials, so it needs some.")
    timeline = result.timeline(run, selection.condition)
    trials = correct(run, selection.condition, timeline.pairs, selection.identical)
    return trials[timeline.grid], timeline.phases


def _positions(labels: list[str]) -> Array:
    """Phase `k` is stretched onto `k` to `k + 1`, with its grid points evenly spaced."""
    counts = [labels.count(phase) for phase in PHASES]
    first = np.linspace(0, 1, counts[0]) if counts[0] > 1 else np.ones(counts[0])
    later = [k + np.arange(1, counts[k] + 1) / max(counts[k], 1) for k in (1, 2)]
    return np.concatenate([first, *later])


def phase_table(runs: Runs, **choices: Any) -> pd.DataFrame:
    """The paper's Table 8: the last point of encoding, the peak, and the first of forgetting.

    `choices` are as in `phases`.

    >>> row = analysis.phase_table(run).iloc[0]
    >>> bool(row.encoding_accuracy <= row.peak_accuracy)
    True
    """
    result, rows = Result(*select(runs, choices, PHASE_CHOICES)), []
    for run in result.runs:
        trials, labels = _trials(result, run)
        accuracy, starts = trials.mean(), result.boundaries[run.name]
        encoding_end = max(labels.index[labels == "encoding"], default=None)
        rows.append(
            {
                "run": run.name,
                "pairs": len(trials),
                "encoding_end": encoding_end,
                "encoding_accuracy": accuracy.get(encoding_end, np.nan),
                "consolidation_start": starts["consolidation"],
                "peak_repetition": accuracy.idxmax(),
                "peak_accuracy": accuracy.max(),
                "forgetting_start": starts["forgetting"],
                "forgetting_accuracy": accuracy.get(starts["forgetting"], np.nan),
            }
        )
    whole = ["encoding_end", "consolidation_start", "peak_repetition", "forgetting_start"]
    return result.publish(pd.DataFrame(rows).astype(dict.fromkeys(whole, "Int64")))


def phase_intervals(
    runs: Runs, *, draws: int = 1000, seed: int = 0, **choices: Any
) -> pd.DataFrame:
    """Bootstrap intervals for the starts of consolidation and forgetting, resampling cues.

    `present` is the share of `draws` that have the phase. A draw without it counts as an infinitely
    late start, so `inf` means that the phase may not occur on this grid.

    >>> analysis.phase_intervals(run, draws=100).phase.tolist()
    ['consolidation', 'forgetting']
    """
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    allowed = ("condition", "repetitions", "threshold", "identical", "alpha")
    result, rows = Result(*select(runs, choices, allowed)), []
    tail, threshold = result.selection.alpha / 2, result.selection.threshold
    for run in result.runs:
        trials, labels = _trials(result, run)
        cue, cues = pd.factorize(run.pairs.loc[trials.index, "tokens"].str.partition(",")[0])
        random, values, drawn = np.random.default_rng(seed), trials.to_numpy(), []
        for _ in range(draws):
            times = np.bincount(random.integers(len(cues), size=len(cues)), minlength=len(cues))
            weight = times[cue]
            accuracy = weight @ values / weight.sum()
            drawn.append(phase_rules.find_starts(labels.index.tolist(), accuracy, threshold))
        for phase, start in result.boundaries[run.name].items():
            starts = np.array([each[phase] or np.inf for each in drawn], float)
            low, high = np.quantile(starts, [tail, 1 - tail], method="inverted_cdf")
            rows.append((run.name, phase, start, low, high, np.isfinite(starts).mean()))
    table = pd.DataFrame(rows, columns=["run", "phase", "start", "ci_low", "ci_high", "present"])
    return result.publish(table.astype({"start": "Int64"}))


def segment(accuracy: pd.Series[Any], threshold: float = THRESHOLD) -> pd.Series[str]:
    """The phase of each point of an accuracy curve, which is a Series indexed by repetition.

    >>> curve = pd.Series([0, 0.7, 0.89, 0.9, 0.8], index=[1, 2, 3, 10, 50])
    >>> analysis.segment(curve).tolist()
    ['encoding', 'encoding', 'encoding', 'consolidation', 'forgetting']
    """
    check_share("threshold", threshold, zero=True)
    if not isinstance(accuracy, pd.Series) or accuracy.empty:
        raise InputError("accuracy must be a pandas Series indexed by repetition, and not empty.")
    index = accuracy.index
    if not pd.api.types.is_numeric_dtype(index) or index.has_duplicates or index.hasnans:
        raise InputError("accuracy must be indexed by repetition, each number once.")
    curve = pd.to_numeric(accuracy.sort_index(), errors="coerce").astype(float)
    if not curve.between(0, 1).all():
        raise InputError("Every accuracy must be a number from 0 to 1, and none can be missing.")
    grid, values = curve.index.tolist(), np.asarray(curve, np.float64)
    starts = phase_rules.find_starts(grid, values, threshold)
    doubts = phase_rules.doubts(grid, values, threshold)
    for text in doubts.values():
        warnings.warn(text, AnalysisWarning, stacklevel=2)
    labels = phase_rules.label(grid, starts)
    labels.attrs = {"grid": grid, "boundaries": starts, "warnings": list(doubts.values())}
    return labels
