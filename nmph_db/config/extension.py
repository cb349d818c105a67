"""Which changes to a config only add to a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from nmph_db.config.built_in import defined_design, listed_designs
from nmph_db.config.design import Design
from nmph_db.config.grid import parse_grid
from nmph_db.config.options import DEFAULT_SHAMS, Kind, RunConfig, listed_names, options_of
from nmph_db.errors import InputError


def merged(old: RunConfig, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The options `asked`, with all that `old` has of each list that can grow."""
    options = dict(asked)
    if "designs" in asked:
        options["designs"] = _merged_designs(old.designs, listed_designs(asked["designs"]))
    if "measures" in asked:
        options["measures"] = [*old.measures, *listed_names(asked["measures"])]
    if "interference_repetitions" in asked:
        points = _grid("interference_repetitions", asked)
        options["interference_repetitions"] = {*old.interference_repetitions, *points}
    if asked.get("lesion") and not old.lesion:
        options.setdefault("shams", DEFAULT_SHAMS)
    if asked.get("control"):
        options.setdefault("control_repetitions", None)
    has_designs = bool(old.designs or old.lesion)
    for name, in_use in (("control_repetitions", old.control), ("design_repetitions", has_designs)):
        if in_use and asked.get(name) is not None:
            points, before = _grid(name, asked), getattr(old, name)
            options[name] = {*before, *points} if before else None  # None is the whole grid
    return options


def _merged_designs(old: Sequence[Design], asked: Sequence[Any]) -> list[Any]:
    """A design with factors that is given again, with more levels, takes the old one's place."""
    kept, added = {design.name: design for design in old}, []
    for entry in asked:
        design = None if isinstance(entry, str) else defined_design(entry)
        if design and design.factors and design.name in kept:
            kept[design.name] = _with_more_levels(kept[design.name], design)
        else:
            added.append(design or entry)
    return [*kept.values(), *added]


def _with_more_levels(old: Design, new: Design) -> Design:
    had = set(old.expanded)
    if had.issuperset(new.expanded):
        return old
    if tuple(cell for cell in new.expanded if cell in had) != old.expanded:
        raise InputError(
            f"The run has the design {old}. To add levels, give it again with all of those, in "
            "their order, and change nothing else."
        )
    return new


def _grid(name: str, asked: Mapping[str, Any]) -> tuple[int, ...]:
    try:
        return parse_grid(asked[name])
    except InputError as error:
        raise InputError(f"Option {name!r}: {error}.") from None


def require_growth(old: RunConfig, new: RunConfig) -> None:
    """Refuse any change that is no addition."""
    for option, (before, after) in old.differences(new).items():
        had = getattr(old, option)
        if option not in options_of(Kind.EXTENDABLE):
            reason = "start a new run for that"
        elif option == "participants" and not old.participants:
            reason = "this run's pairs were not drawn at random"
        elif option == "probe_layers" and any(design.probed for design in old.own_designs):
            reason = "the run has probes at its layers already"
        elif option in options_of(Kind.COUNT) and (getattr(new, option) or 0) < had:
            reason = "it can only grow"
        elif option in ("lesion", "ablation") and old.lesion:
            reason = "add a design with a name and a lesion of its own"
        elif option in options_of(Kind.STAGE) and option != "ablation" and had:
            reason = "its results are stored already"
        elif option in options_of(Kind.SEARCH) and not old.searches:
            reason = f"this run's pairs were {'supplied' if old.pairs else 'drawn'}, not searched"
        else:
            continue
        raise InputError(f"extend cannot change {option} from {before} to {after}: {reason}.")
    for before, after in zip(old.sham_conditions(), new.sham_conditions(), strict=False):
        if before != after:
            raise InputError(f"{before!r} is one of the run's shams. Give the design another name.")
