"""Do the significant groups survive other reasonable analyses?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_share, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import entry_point
from nmph_db.analysis.statistics.group_change import change

_KEYS = ["run", "phase", "layer", "similarity_group"]


@entry_point
@takes(Outcome, Grouping, Phasing, without=["phases", "threshold"])
def robustness(
    runs: Runs,
    layer: int | str | None = None,
    baseline: str | None = None,
    *,
    thresholds: Sequence[float] = (0.02, 0.05),
    identical: bool = False,
    pool: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Each cell's `effect` in `change`, beside its effect when one choice is made otherwise.

    Pairs of a token with itself are left out unless `identical=True`. The choices are `trial_unit`,
    `distinct` and `with_identical` (without and with those pairs), `correct_only`, and each of the
    phase `thresholds`. `holds` is true for a significant cell on which all of them agree.
    `attrs["variant_boundaries"]` has the phases under each threshold.

    >>> analysis.robustness(run).loc[:, "effect":"holds"].columns.tolist()[1:4]
    ['trial_unit', 'distinct', 'correct_only']
    """
    shares = [check_share("A threshold", share, zero=True) for share in thresholds]
    variants: dict[str, dict[str, Any]] = {
        "trial_unit": {"unit": "trial"},
        "distinct": {"identical": False},
        "correct_only": {"correct_only": True},
        "with_identical": {"identical": True},
        **{f"threshold_{100 * share:g}": {"threshold": share} for share in shares},
    }
    if shared.get("value") == "correct":
        del variants["correct_only"]
    snapshots = read(runs)
    common: dict[str, Any] = {"layer": layer, "baseline": baseline, "pool": pool}
    common |= {"identical": identical, "alpha": alpha, "family": family, **shared}
    main = change(snapshots, **common)
    table = main.set_index(_KEYS)[["n", "mean", "q", "effect"]]
    boundaries = {}
    for name, options in variants.items():
        other = (
            main if options == {"identical": identical} else change(snapshots, **common | options)
        )
        table[name] = other.set_index(_KEYS)["effect"].reindex(table.index, fill_value="untested")
        if "threshold" in options:
            boundaries[name] = other.attrs["boundaries"]
    agree = table[list(variants)].eq(table["effect"], axis=0).all(axis=1)
    table["holds"] = agree & (table["q"] < alpha)
    table = table.reset_index().join(main[["repetitions", "partial"]])
    table.attrs = {**main.attrs, "variant_boundaries": boundaries}
    return table
