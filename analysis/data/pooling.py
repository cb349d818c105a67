"""Whether runs can be pooled, and counting a pair that several of them share only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from nmph_db.analysis.data.layers import LayerSet, band_of
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.errors import InputError


def require_same(what: str, values: Mapping[str, object], remedy: str) -> None:
    if len(set(values.values())) > 1:
        raise _unlike(what, values, remedy)


def _unlike(what: str, values: Mapping[str, object], remedy: str) -> InputError:
    listing = "; ".join(f"{name!r} has {value}" for name, value in values.items())
    return InputError(f"Runs with different {what} cannot be pooled: {listing}. {remedy}")


def require_same_metric(snapshots: Sequence[Snapshot], remedy: str) -> None:
    require_same("metrics", {s.name: s.config.metric for s in snapshots}, remedy)


def require_same_groups(snapshots: Sequence[Snapshot], remedy: str) -> None:
    if len({snapshot.edges for snapshot in snapshots}) > 1:
        groups = {
            s.name: f"{len(s.edges) - 1} from {s.edges[0]} to {s.edges[-1]}" for s in snapshots
        }
        raise _unlike("groups", groups, remedy)


def require_same_designs(snapshots: Sequence[Snapshot], conditions: Sequence[str]) -> None:
    """A name of the user's own can stand for another design in each run."""
    for name in conditions:
        designs = {s.name: s.conditions[name].design for s in snapshots}
        require_same(f"designs called {name}", designs, "Analyse them without pooling.")


def require_poolable(
    snapshots: Sequence[Snapshot], measured: Sequence[Sequence[LayerSet]] | None
) -> None:
    """`measured` is None when each run's own layer is used and bands are kept apart."""
    apart = "They can be analysed side by side, without pooling."
    require_same_metric(snapshots, apart)
    require_same_groups(snapshots, apart)
    if measured is None:
        return
    require_same(
        "search layers",
        {s.name: band_of(s.layer, s.model.layers) for s in snapshots},
        f'{apart} Or pool within each band: analysis.change(runs, by="band", pool=True).',
    )
    labels = [", ".join(str(measure.label) for measure in own) for own in measured]
    require_same(
        "depths for these layers",
        {s.name: label for s, label in zip(snapshots, labels, strict=True)},
        "Name a band, or a relative depth such as layer='50%'.",
    )


def repeated(rows: pd.DataFrame, within: Sequence[str]) -> pd.Series[bool]:
    """The rows whose weights, `x` and `y` an earlier run already gave."""
    keys = [*within, "weights", "x_id", "y_id"]
    return rows.groupby(keys, sort=False)["run"].transform("first") != rows["run"]
