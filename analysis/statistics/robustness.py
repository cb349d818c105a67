"""Do the significant groups survive other reasonable analyses?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_share
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.timeline import Repetitions
from nmph_db.analysis.results import entry_point
from nmph_db.analysis.statistics.group_change import change

EFFECTS = ("differentiation", "integration")
_KEYS = ["run", "phase", "layer", "similarity_group"]


@entry_point
def robustness(
    runs: Runs,
    layer: int | str | None = None,
    baseline: str | None = None,
    *,
    thresholds: Sequence[float] = (0.02, 0.05),
    pool: bool = False,
    repetitions: Repetitions = None,
    alpha: float = 0.05,
    family: str = "table",
) -> pd.DataFrame:
    """Each cell's `effect` in `change`, beside its effect when one choice is made otherwise.

    The choices are `trial_unit`, `distinct` (no pairs of a token with itself), `correct_only` and
    other phase thresholds. `holds` is true for a significant cell on which all of them agree.
    `attrs["variant_boundaries"]` has the phases under each threshold.

    >>> analysis.robustness(run).loc[:, "effect":"holds"].columns.tolist()[1:4]
    ['trial_unit', 'distinct', 'correct_only']
    """
    shares = [check_share("A threshold", share, zero=True) for share in thresholds]
    variants: dict[str, dict[str, Any]] = {
        "trial_unit": {"unit": "trial"},
        "distinct": {"identical": False},
        "correct_only": {"correct_only": True},
        **{f"threshold_{100 * share:g}": {"threshold": share} for share in shares},
    }
    snapshots = read(runs)
    common: dict[str, Any] = {"layer": layer, "baseline": baseline, "pool": pool}
    common |= {"repetitions": repetitions, "alpha": alpha, "family": family}
    main = change(snapshots, **common)
    table = main.set_index(_KEYS)[["n", "mean", "q", "effect"]]
    boundaries = {}
    for name, options in variants.items():
        other = change(snapshots, **common, **options)
        table[name] = other.set_index(_KEYS)["effect"].reindex(table.index, fill_value="untested")
        if "threshold" in options:
            boundaries[name] = other.attrs["boundaries"]
    agree = table[list(variants)].eq(table["effect"], axis=0).all(axis=1)
    table["holds"] = agree & table["effect"].isin(EFFECTS)
    table = table.reset_index().join(main[["repetitions", "partial"]])
    table.attrs = {**main.attrs, "variant_boundaries": boundaries}
    return table
