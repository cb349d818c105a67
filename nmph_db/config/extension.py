"""Which changes to a config only add to a run."""

from nmph_db.config.options import RunConfig
from nmph_db.errors import InputError

_GROWING_COUNTS = ("per_group", "patience", "balanced_per_cell")
_GROWING_GRIDS = ("repetitions", "interference_repetitions", "control_repetitions")
_STAGES = ("interference_sample", "survey", "control")
EXTENDABLE = (*_GROWING_COUNTS, *_GROWING_GRIDS, *_STAGES)


def grown(old: RunConfig, asked: RunConfig) -> RunConfig:
    """`asked` with the grids of `old` merged in. Any change that is no addition is refused."""
    for option, (before, after) in old.differences(asked).items():
        if option not in EXTENDABLE:
            reason = "start a new run for that"
        elif option in _GROWING_COUNTS and getattr(asked, option) < getattr(old, option):
            reason = "it can only grow"
        elif option in _STAGES and getattr(old, option):
            reason = "its results are stored already"
        elif option in ("per_group", "patience") and old.pairs:
            reason = "this run's pairs were supplied, not searched"
        else:
            continue
        raise InputError(f"extend cannot change {option} from {before} to {after}: {reason}.")
    controls = asked.control_repetitions
    if controls and old.control:
        controls = old.control_repetitions and (*old.control_repetitions, *controls)
    return asked.replace(
        interference_repetitions=(*old.interference_repetitions, *asked.interference_repetitions),
        control_repetitions=controls,
    )
