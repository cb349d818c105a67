"""The tests that the findings report and the methods describe, so that the two cannot disagree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import pandas as pd

from nmph_db.analysis.data.measures import measures_of, usual_layer
from nmph_db.analysis.data.predictors import usable_predictors
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.requirements import Need, lacking
from nmph_db.analysis.statistics.as_published import published_steps
from nmph_db.analysis.statistics.contrasts import contrasts
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.interference_regression import interference_regression
from nmph_db.analysis.statistics.regression import regress
from nmph_db.analysis.statistics.u_shape import u_shape

# The outcomes that a report relates to the pairs' own columns, and what it calls them.
PREDICTED = {"accuracy": "mean accuracy", "delta": "change in similarity"}


class RunResults:
    """One run's tables, without `x = y` pairs. A table is empty if the run lacks its data."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @cached_property
    def shapes(self) -> pd.DataFrame:
        return self._given(requirements.change, lambda: u_shape(self.snapshot))

    @cached_property
    def by_group(self) -> pd.DataFrame:
        return self._given(requirements.groups, lambda: change(self.snapshot, identical=False))

    @cached_property
    def overall(self) -> pd.DataFrame:
        return self._given(
            requirements.change, lambda: change(self.snapshot, identical=False, by_group=False)
        )

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        return self._given(requirements.contrasts, lambda: contrasts(self.snapshot))

    @cached_property
    def regression(self) -> pd.DataFrame:
        return self._given(requirements.levels, lambda: interference_regression(self.snapshot))

    @cached_property
    def published(self) -> pd.DataFrame:
        """The steps up to our default. The contrasts tell what controls leave."""
        return self._given(
            requirements.testable_group, lambda: published_steps(self.snapshot, controls=False)[0]
        )

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """For each outcome, its regression on each of the pairs' own columns."""
        names = usable_predictors(self.snapshot)
        if not names or lacking(self.snapshot, requirements.change):
            return {}
        return {
            outcome: regress(self.snapshot, names, outcome, separately=True)
            for outcome in PREDICTED
        }

    @cached_property
    def asymmetries(self) -> dict[str, pd.DataFrame]:
        """For each measure of two values, the test of their difference."""
        found = {}
        for values in measures_of(self.snapshot).values():
            need = partial(requirements.measured_change, values=values)
            if len(values) == 2 and not lacking(self.snapshot, need):
                options = asymmetry_options(self.snapshot, values)
                found[" less ".join(values)] = change(self.snapshot, **options)
        return found

    def _given(self, need: Need, table: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return pd.DataFrame(columns=["q"]) if lacking(self.snapshot, need) else table()


def asymmetry_options(snapshot: Snapshot, values: Sequence[str]) -> dict[str, Any]:
    """Those with which `change` tests the difference between a measure's two values."""
    options = {"value": values[0], "minus": values[1], "identical": False, "by_group": False}
    layer = usual_layer(snapshot, values[0])
    return options if layer is None else {"layer": layer, **options}


def tested(table: pd.DataFrame) -> bool:
    return bool(table["q"].notna().any())
