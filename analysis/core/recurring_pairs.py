"""In pooled runs of one model, a pair is one unit, and each of its distinct trials counts once."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.list_errors import PART
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.result import EACH_SHAM, Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.config import Design
from nmph_db.display import counted

_PAIR = ["weights", "tokens"]
_MEASURED = ("value", "base", "initial", "later", "start_gap", "interference")


def have_recurring_pairs(runs: Sequence[Snapshot], choices: Choices) -> bool:
    pairs = [run.units(choices.conditions).assign(weights=run.model.commit_hash) for run in runs]
    return bool(pd.concat(pairs)[_PAIR].dropna().duplicated().any())


def count_once(trials: pd.DataFrame, result: Result) -> pd.DataFrame:
    """From one row per trial, the rows that the result's choices ask for.

    A pair stays with the first run that has it, which has the longest grid, for that run's constant
    and its own columns. A repetition keeps the phase that the first run gives it.
    """
    choices, runs = result.choices, {run.name: run for run in result.runs}
    trials = trials.assign(
        weights=trials["run"].map({name: run.model.commit_hash for name, run in runs.items()}),
        # Another seed gives new data only where something is drawn.
        draw=trials["run"].map({name: _draw(run, result) for name, run in runs.items()}),
    )
    if recurring := int((trials.groupby(_PAIR)["run"].nunique() > 1).sum()):
        text = (
            f"A pair that several runs of one model have is one unit, with all of its distinct "
            f"trials ({counted(recurring, 'pair')})."
        )
        result.tell(Notice("recurring_pairs", text, facts={"pairs": recurring}))
    trials["phase"] = trials.groupby([*_PAIR, "repetition"])["phase"].transform("first")
    if "to_criterion" in choices.values:  # a shorter grid only cuts it off earlier
        last = trials.groupby("run")["repetition"].transform("max")
        trials = trials[last == last.groupby([trials[name] for name in _PAIR]).transform("max")]
    unit = [*_PAIR, "phase", "layer", "condition", *(["band"] if "band" in trials else [])]
    distinct = _merged(trials, [*unit, "repetition", "draw"])
    if choices.unit == "trial":
        return distinct
    return _merged(distinct, [*unit, "repetition"] if "repetition" in choices.by else unit)


def _merged(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    unit = rows.groupby(keys, sort=False).ngroup()
    measured = [
        name for name in rows.columns if name in _MEASURED or name.startswith((EACH_SHAM, PART))
    ]
    first = rows[~unit.duplicated()].reset_index(drop=True)
    first[measured] = rows[measured].groupby(unit).mean()
    first["points"] = [tuple(sorted(set().union(*own))) for _, own in rows["points"].groupby(unit)]
    return first


def _draw(run: Snapshot, result: Result) -> int:
    """The run's seed if the values depend on it, and else the same for every run."""
    names = [name for name in result.choices.conditions if name in run.known]
    drawn = len(names) < len(result.choices.conditions) or any(
        _is_drawn(run.known[name].design) for name in names
    )
    scaled = result.choices.has_layer and run.run.metric_traits.uses_scales
    return run.config.seed if drawn or scaled else -1


def _is_drawn(design: Design) -> bool:
    given = all(symbol in ("x", "y") or symbol[0] in "'{" for symbol in design.symbols)
    shuffled = any(block.order != "fixed" for block in design.study)
    return shuffled or not given or design.lesion is not None
