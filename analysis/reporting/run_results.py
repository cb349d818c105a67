"""The tests that the findings report and the methods describe, so that the two cannot disagree."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import pandas as pd

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.requirements import Need, lacking
from nmph_db.analysis.statistics.contrasts import contrasts
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.interference_regression import interference_regression
from nmph_db.analysis.statistics.u_shape import u_shape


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

    def _given(self, need: Need, table: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return pd.DataFrame(columns=["q"]) if lacking(self.snapshot, need) else table()


def tested(table: pd.DataFrame) -> bool:
    return bool(table["q"].notna().any())
