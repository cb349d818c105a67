"""Errors for data that a run lacks, each with the way to add it."""

from collections.abc import Iterable, Sequence

from nmph_db.analysis.checks import check_choice
from nmph_db.analysis.notices import ANALYSE, LACK, LackError, Notice, Remedy
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.text import listing
from nmph_db.config import MEASURES, built_in_design
from nmph_db.config.grid import LONG_GRID, format_grid
from nmph_db.config.values import VALUES
from nmph_db.errors import InputError

CONTROLS = ("novel", "unpaired")


def lack(run: Snapshot, what: str, why: str = "", remedy: Remedy | None = None) -> LackError:
    return LackError(Notice(LACK, f"The run {run.name!r} has no {what}{why}.", run.name, remedy))


def extension(run: Snapshot, lead: str, **options: object) -> Remedy:
    return Remedy(lead, "extend", run.view.name, options)


def not_asked_for(run: Snapshot, what: str, **options: object) -> LackError:
    return lack(run, what, remedy=extension(run, "To add this", **options))


def no_rows(run: Snapshot, what: str) -> LackError:
    """For data that the run's config already asks for."""
    if run.partial:
        return lack(run, what, f" yet ({run.state})", run.resumption)
    return lack(run, what, ", though it is complete", Remedy("See why", "show", run.view.name))


def fitting(run: Snapshot, points: Iterable[int], condition: str = PAIRED) -> tuple[int, ...]:
    """The repetitions whose prompts fit the run's model."""
    return run.room.fitting(run.conditions.design(condition), points)


def no_repetitions(run: Snapshot, points: Iterable[int]) -> LackError:
    wanted = sorted(points)
    what = f"trials at repetitions {format_grid(wanted)}"
    if len(fitting(run, wanted)) < len(wanted):
        return lack(run, what, ": its model is too short")
    return not_asked_for(run, what, repetitions=format_grid({*run.config.grid, *wanted}))


def no_longer_grid(run: Snapshot, what: str) -> LackError:
    if fitting(run, LONG_GRID)[-1] > run.config.grid[-1]:
        return lack(run, what, remedy=extension(run, "To go further", repetitions="long"))
    return lack(run, what, ", as far as its model goes")


def no_trials(run: Snapshot, names: Sequence[str], points: Iterable[int]) -> LackError:
    """For conditions of the run that share no trial at `points`."""
    later = set(points) - {1}
    trials = f"{names[0]} trials" if len(names) == 1 else f"trials that {listing(names)} share"
    what = f"{trials} at repetitions {format_grid(later or [1])}"
    for name in names if later else ():
        grid, fit = set(run.conditions.shared_grid([name])), set(fitting(run, later, name))
        if not fit:
            return lack(run, what, f": its model is too short for {name}")
        if not fit & grid:
            kind = "control" if name in CONTROLS and run.config.control else "design"
            return not_asked_for(run, what, **{f"{kind}_repetitions": format_grid(fit | grid)})
    return no_rows(run, what)


def no_interference(run: Snapshot, points: Iterable[int] = (1,)) -> LackError:
    config, later = run.config, set(points) - {1}
    options: dict[str, object] = {} if config.interference_sample else {"interference_sample": 1000}
    if later - set(config.interference_repetitions):
        everything = {*later, *config.interference_repetitions} - {1}
        options["interference_repetitions"] = format_grid(everything)
    what = f"interference at repetitions {format_grid(later)}" if later else "interference"
    return not_asked_for(run, what, **options) if options else no_rows(run, what)


def no_groups(run: Snapshot, names: Sequence[str] = (PAIRED,)) -> LackError:
    if not run.conditions.reads_pair(names):
        why = ", which does not use the pairs' x and y"
        remedy = Remedy("To take all together", ANALYSE, options={"by_group": False})
        return lack(run, f"similarity groups in {names[0]}", why, remedy)
    start = run.pairs["initial_similarity"]
    why = (
        f". The groups span {run.edges[0]:g} to {run.edges[-1]:g}, and the run's pairs "
        f"{start.min():.3f} to {start.max():.3f}"
    )
    remedy = Remedy("To sort them into quartiles", ANALYSE, options={"groups": 4})
    return lack(run, "pair with trials in a similarity group", why, remedy)


def no_phase(run: Snapshot, phase: str, present: Iterable[str]) -> LackError:
    others = list(dict.fromkeys(present)) or ["none"]
    return lack(run, f"trial to analyse in {phase}", f", only in {listing(others)}")


def require_conditions(run: Snapshot, names: Iterable[str]) -> None:
    """A condition that an extension would add is a lack. Any other unknown name is bad input."""
    for name in names:
        if run.conditions.has(name):
            continue
        if name in CONTROLS:
            raise not_asked_for(run, "novel and unpaired controls", control=True)
        if name in ("lesioned", "sham"):
            raise not_asked_for(run, "lesion", lesion="induction:5")
        try:
            design = built_in_design(name.partition(":")[0])
        except InputError:
            design = None
        if design and design.name not in run.conditions.designs:
            raise not_asked_for(run, f"design {design.name}", designs=design.name)
        try:
            run.conditions.require(name)
        except InputError as error:
            raise InputError(f"{run.name}: {error}") from None


def require_values(run: Snapshot, values: Iterable[str], names: Iterable[str]) -> None:
    for value in values:
        if value not in [*VALUES, *run.measure_values]:
            for name, measure in MEASURES.items():
                if value in measure.values:
                    raise not_asked_for(run, value, measures=name)
            check_choice("value", value, [*VALUES, *run.measure_values])
        for name in names:
            run.conditions.require_value(name, value)
