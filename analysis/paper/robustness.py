"""Do the significant groups survive other reasonable analyses?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.checks import check_share
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.topics.change import SECTION, group_means, has_groups

_KEYS = ["run", "phase", "layer", "similarity_group"]


def robustness(
    runs: Sequence[Snapshot], choices: Choices, *, thresholds: Sequence[float] = (0.02, 0.05)
) -> Result:
    """Each cell's `effect` in `change`, beside its effect when one choice is made otherwise.

    The choices are `trial_unit`, `distinct` and `with_identical` (without and with pairs of a token
    with itself), `correct_only`, and each of the phase `thresholds`. `holds` is true for a
    significant cell on which all of them agree. `attrs["variant_boundaries"]` has the phases under
    each threshold.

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
    if choices.value in ("correct", "accuracy"):
        del variants["correct_only"]
    main, boundaries = group_means(runs, choices), {}
    cells = main.table.set_index(_KEYS)
    table = cells[["n", "mean", "q", "effect"]].copy()
    for name, options in variants.items():
        same = options == {"identical": choices.identical}
        other = main if same else group_means(runs, choices.but(**options))
        effect = other.table.set_index(_KEYS)["effect"]
        table[name] = effect.reindex(table.index, fill_value="untested")
        if "threshold" in options:
            boundaries[name] = other.boundaries
    agree = table[list(variants)].eq(table["effect"], axis=0).all(axis=1)
    table = table.assign(
        holds=agree & (table["q"] < choices.alpha), repetitions=cells["repetitions"]
    )
    return main.of(table.reset_index(), variant_boundaries=boundaries)


ROBUSTNESS = Analysis(
    name="robustness",
    table="robustness",
    title="Do the significant groups hold under other choices?",
    section=SECTION,
    compute=robustness,
    needs=has_groups,
    takes=(
        *("condition", "baseline", "value", "minus", "layer", "groups", "repetitions", "phase"),
        *("identical", "pool", "alpha", "family"),
    ),
)
