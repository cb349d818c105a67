"""Errors for data that a run lacks, each with the way to add it."""

from collections.abc import Iterable, Sequence

from nmph_db.analysis.core.notices import ANALYSE, LACK, LackError, Notice, Remedy
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.config import built_in_design
from nmph_db.config.grid import LONG_GRID, format_grid
from nmph_db.config.question_relations import needs_the_pair
from nmph_db.config.question_scope import require_no_probing_design
from nmph_db.errors import InputError, did_you_mean

CONTROLS = ("novel", "unpaired")


def fitting(snapshot: Snapshot, points: Iterable[int], condition: str = PAIRED) -> tuple[int, ...]:
    """The repetitions whose prompts fit the run's model."""
    return snapshot.room.fitting(snapshot.known[condition].design, points)


def lack(snapshot: Snapshot, what: str, why: str = "", remedy: Remedy | None = None) -> LackError:
    text = f"The run {snapshot.name!r} has no {what}{why}."
    return LackError(Notice(LACK, text, snapshot.name, remedy, {"what": what}))


def extension(snapshot: Snapshot, lead: str, **options: object) -> Remedy:
    return Remedy(lead, "extend", snapshot.run.name, options)


def not_asked_for(snapshot: Snapshot, what: str, **options: object) -> LackError:
    return lack(snapshot, what, remedy=extension(snapshot, "To add this", **options))


def no_rows(snapshot: Snapshot, what: str) -> LackError:
    """For data that the run's config already asks for."""
    if snapshot.partial:
        return lack(snapshot, what, f" yet: it is {snapshot.state}", snapshot.resumption)
    return lack(snapshot, what, ", though it is complete", Remedy("See why", "show", snapshot.name))


def no_repetitions(snapshot: Snapshot, points: Iterable[int]) -> LackError:
    wanted = sorted(points)
    what = f"trials at repetitions {format_grid(wanted)}"
    if len(fitting(snapshot, wanted)) < len(wanted):
        return lack(snapshot, what, ": its model is too short")
    return not_asked_for(snapshot, what, repetitions=format_grid({*snapshot.config.grid, *wanted}))


def no_longer_grid(snapshot: Snapshot, what: str) -> LackError:
    if fitting(snapshot, LONG_GRID)[-1] > snapshot.config.grid[-1]:
        remedy = extension(snapshot, "To go further", repetitions="long")
        return lack(snapshot, what, remedy=remedy)
    return lack(snapshot, what, ", as far as its model goes")


def no_interference(snapshot: Snapshot, points: Iterable[int] = (1,)) -> LackError:
    config, later = snapshot.config, set(points) - {1}
    options: dict[str, object] = {} if config.interference_sample else {"interference_sample": 1000}
    if later - set(config.interference_repetitions):
        everything = {*later, *config.interference_repetitions} - {1}
        options["interference_repetitions"] = format_grid(everything)
    what = f"interference at repetitions {format_grid(later)}" if later else "interference"
    return not_asked_for(snapshot, what, **options) if options else no_rows(snapshot, what)


def no_survey(snapshot: Snapshot, what: str = "survey") -> LackError:
    if snapshot.config.survey:
        return no_rows(snapshot, what)
    sample = {} if snapshot.config.interference_sample else {"interference_sample": 1000}
    return not_asked_for(snapshot, "survey", **sample, survey=True)


def no_values(snapshot: Snapshot, value: str, layers: Iterable[int]) -> LackError:
    """For a value that the run asks for, where it has no rows."""
    stored = snapshot.layers_of(value)
    if stored and not set(layers) <= set(stored):
        return lack(snapshot, f"{value} here", f": it is stored only at layer {listing(stored)}")
    return no_rows(snapshot, f"{value} for these trials")


def require_pair(snapshots: Sequence[Snapshot], conditions: Sequence[str]) -> None:
    if not all(snapshot.reads_pair(conditions) for snapshot in snapshots):
        raise needs_the_pair(conditions[0])


def no_groups(snapshot: Snapshot, conditions: Sequence[str] = (PAIRED,)) -> LackError:
    if not snapshot.reads_pair(conditions):
        why = ", which does not use the pairs' x and y"
        remedy = Remedy("To take all together", ANALYSE, options={"by_group": False})
        return lack(snapshot, f"similarity groups in {conditions[0]}", why, remedy)
    start = snapshot.pairs["initial_similarity"][snapshot.own]
    why = (
        f". The groups span {snapshot.edges[0]:g} to {snapshot.edges[-1]:g}, and the run's pairs "
        f"{start.min():.3f} to {start.max():.3f}"
    )
    remedy = Remedy("To sort them into quartiles", ANALYSE, options={"groups": 4})
    return lack(snapshot, "pair with trials in a similarity group", why, remedy)


def no_condition(snapshot: Snapshot, name: str) -> InputError:
    """For a name that is not among the run's conditions."""
    require_no_probing_design(name, snapshot.config)
    if name in CONTROLS:
        return not_asked_for(snapshot, "novel and unpaired controls", control=True)
    if name in ("lesioned", "sham"):
        return not_asked_for(snapshot, "lesion", lesion="induction:5")
    try:
        design = built_in_design(name.partition(":")[0])
    except InputError:
        design = None
    if design is None or design.name in snapshot.designs:
        return InputError(
            f"The run {snapshot.name!r} has no condition {name!r}: it has "
            f"{', '.join(snapshot.designs)}.{did_you_mean(name, snapshot.known)}"
        )
    rows = "probes" if design.probed else "trials"
    return not_asked_for(snapshot, f"{design.name} {rows}", designs=design.name)


def require_conditions(snapshot: Snapshot, names: Iterable[str]) -> None:
    for name in names:
        if name not in snapshot.known:
            raise no_condition(snapshot, name)


def no_trials(snapshot: Snapshot, conditions: Iterable[str], points: Iterable[int]) -> LackError:
    """For conditions of the run that share no trial at `points`."""
    names, later = list(conditions), set(points) - {1}
    trials = f"{names[0]} trials" if len(names) == 1 else f"trials that {listing(names)} share"
    what = f"{trials} at repetitions {format_grid(later or [1])}"
    for name in names:
        grid, fit = set(snapshot.known[name].grid), set(fitting(snapshot, later, name))
        if later and not fit:
            return lack(snapshot, what, f": its model is too short for {name}")
        if later and not fit & grid:
            kind = "control" if name in CONTROLS and snapshot.config.control else "design"
            return not_asked_for(snapshot, what, **{f"{kind}_repetitions": format_grid(fit | grid)})
    return no_rows(snapshot, what)
