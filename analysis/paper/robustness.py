"""Do the significant groups survive other reasonable analyses?"""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.observe import observe
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import Runs
from nmph_db.analysis.tables.change import mean_tests

_KEYS = ["run", "phase", "layer", "similarity_group"]
_VARIANTS: dict[str, dict[str, Any]] = {
    "trial_unit": {"unit": "trial"},
    "distinct": {"identical": False},
    "correct_only": {"correct_only": True},
    "with_identical": {"identical": True},
    "threshold_2": {"threshold": 0.02},
    "threshold_5": {"threshold": 0.05},
}
_CHOICES = ("condition", "baseline", "value", "minus", "layer", "groups", "repetitions", "phase")


def robustness(runs: Runs, **choices: Any) -> pd.DataFrame:
    """Each cell's `effect` in `change`, beside its effect when one choice is made otherwise.

    The others are the trial as unit, only correct trials, pairs with `x = y` left out (`distinct`)
    or counted, and phases by 2% or 5%. `holds` is true for a significant cell on which all agree.

    >>> analysis.robustness(run).loc[:, "effect":"holds"].columns.tolist()[1:4]
    ['trial_unit', 'distinct', 'correct_only']
    """
    result = observe(*select(runs, choices, (*_CHOICES, "identical", "pool", "alpha")))
    selection, cells = result.selection, mean_tests(result, by_group=True).set_index(_KEYS)
    table = cells[["n", "mean", "q", "effect"]].copy()
    for name, changes in _VARIANTS.items():
        if name == "correct_only" and selection.value in ("correct", "share", "logprob"):
            continue
        other = cells
        if (variant := selection.but(**changes)) != selection:
            other = mean_tests(observe(result.runs, variant), by_group=True).set_index(_KEYS)
        table[name] = other["effect"].reindex(table.index, fill_value="untested")
    agree = table.loc[:, "effect":].eq(table["effect"], axis=0).all(axis=1)
    table["holds"] = agree & (table["q"] < selection.alpha)
    return result.publish(table.assign(repetitions=cells["repetitions"]).reset_index())
