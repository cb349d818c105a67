"""Recompute a seeded sample of a run's stored values with plain, unbatched passes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nmph_db.errors import InputError, MissingDataError
from nmph_db.runner.context import require_registered
from nmph_db.runner.models import Placement, without_model
from nmph_db.store.access.connection import Store
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning


@dataclass(frozen=True)
class Verification:
    """`table` has one row per quantity: its largest difference, or its largest that fails."""

    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "Passed." if self.passed else "FAILED: stored values differ beyond the tolerance."
        return f"{self.table.to_string(index=False, float_format='{:.2g}'.format)}\n{verdict}"


def verify(
    store: Store, run_id: int, samples: int, interference: int, seed: int, placement: Placement
) -> Verification:
    if samples < 1 or interference < 0 or seed < 0:
        raise InputError("verify needs at least one sample, and no negative count or seed.")
    run = RunView(store, run_id)
    config = run.config
    require_registered(run.name, config)
    if run.pairs().empty:
        raise MissingDataError(f"{run.name} has no pairs to verify yet.")
    from nmph_db.experiment.plain import PlainPasses
    from nmph_db.experiment.plain_trials import PlainTrials
    from nmph_db.lm.loading import choose_device, load_network
    from nmph_db.lm.precision import full_precision
    from nmph_db.runner.verification.comparisons import Checker

    target = choose_device(placement.device)
    with without_model(), full_precision(target):  # it is loaded afresh, with no fast path
        passes = PlainPasses(
            load_network(run.model, config.dtype, target, placement.weights), run.model
        )
        plain = PlainTrials(passes, config.metric, planning.layer_scales(store, run_id))
        found = list(Checker(run, plain, samples, interference, seed).findings())
    findings = pd.DataFrame(
        [
            # A missing value counts as an infinite difference.
            (quantity, np.size(errors), np.nan_to_num(np.max(errors), nan=np.inf), limit, where)
            for quantity, where, errors, limit in found
        ],
        columns=["quantity", "values", "largest_difference", "tolerance", "where"],
    )
    findings["passed"] = findings["largest_difference"] <= findings["tolerance"]
    findings["values"] = findings.groupby("quantity")["values"].transform("sum")
    worst_first = findings.sort_values(["passed", "largest_difference"], ascending=[True, False])
    table = worst_first.drop_duplicates("quantity").set_index("quantity")
    return Verification(table.loc[findings["quantity"].unique()].reset_index())
