"""Errors for data that a run lacks, each with the command that adds it."""

import shlex
from collections.abc import Iterable

from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.results import listing
from nmph_db.config import built_in_design
from nmph_db.config.grid import LONG_GRID, format_grid
from nmph_db.errors import InputError, MissingDataError, did_you_mean

CONTROLS = ("novel", "unpaired")

_SAMPLE = "--interference-sample 1000"


def command(snapshot: Snapshot, verb: str, options: str = "") -> str:
    name = shlex.quote(snapshot.run.name)
    words = (options, "--", name) if name.startswith("-") else (name, options)
    return " ".join(["nmph", verb, *filter(None, words)])


def fitting(snapshot: Snapshot, points: Iterable[int], condition: str = PAIRED) -> tuple[int, ...]:
    """The repetitions whose prompts fit the run's model."""
    return snapshot.conditions[condition].design.fitting(points, snapshot.model.max_positions)


def _lacks(snapshot: Snapshot, what: str, options: str | None) -> MissingDataError:
    """`options` is None when the run's config already asks for the data."""
    if options:
        remedy = f". Add with: {command(snapshot, 'extend', options)}"
    elif snapshot.partial:
        remedy = f" yet. Let it finish, or continue it with: {command(snapshot, 'resume')}"
    else:
        remedy = f", although it is complete. See why with: {command(snapshot, 'show')}"
    return MissingDataError(f"The run {snapshot.name!r} has no {what}{remedy}")


def no_rows(snapshot: Snapshot, what: str) -> MissingDataError:
    return _lacks(snapshot, what, None)


def no_repetitions(snapshot: Snapshot, points: Iterable[int]) -> MissingDataError:
    wanted = sorted(points)
    what = f"trials at repetitions {format_grid(wanted)}"
    if len(fitting(snapshot, wanted)) < len(wanted):
        return MissingDataError(f"The run {snapshot.name!r} has no {what}: its model is too short.")
    return _lacks(snapshot, what, f"--repetitions {format_grid({*snapshot.config.grid, *wanted})}")


def no_longer_grid(snapshot: Snapshot, what: str) -> MissingDataError:
    if fitting(snapshot, LONG_GRID)[-1] > snapshot.config.grid[-1]:
        return _lacks(snapshot, what, "--repetitions long")
    return MissingDataError(f"The run {snapshot.name!r} has no {what}, as far as its model goes.")


def no_interference(snapshot: Snapshot, points: Iterable[int] = (1,)) -> MissingDataError:
    config, later = snapshot.config, set(points) - {1}
    options = [] if config.interference_sample else [_SAMPLE]
    if later - set(config.interference_repetitions):
        everything = {*later, *config.interference_repetitions} - {1}
        options.append(f"--interference-repetitions {format_grid(everything)}")
    what = f"interference at repetitions {format_grid(later)}" if later else "interference"
    return _lacks(snapshot, what, " ".join(options))


def no_survey(snapshot: Snapshot, what: str = "survey") -> MissingDataError:
    config = snapshot.config
    options = "--survey" if config.interference_sample else f"{_SAMPLE} --survey"
    return _lacks(snapshot, what, None if config.survey else options)


def no_head_scores(snapshot: Snapshot) -> MissingDataError:
    return _lacks(
        snapshot, "head scores", None if snapshot.config.scores_heads else "--head-scores"
    )


def no_measure(snapshot: Snapshot, measure: str, what: str) -> MissingDataError:
    return _lacks(snapshot, what, f"--measures {measure}")


def no_values(snapshot: Snapshot, value: str, layers: Iterable[int]) -> MissingDataError:
    """For a value that the run asks for, where it has no rows."""
    stored = snapshot.layers_of(value)
    if stored and not set(layers) <= set(stored):
        return MissingDataError(
            f"The run {snapshot.name!r} has {value} only at layer {listing(stored)}."
        )
    return no_rows(snapshot, f"{value} for these trials")


def no_groups(snapshot: Snapshot) -> MissingDataError:
    start = snapshot.pairs["initial_similarity"][snapshot.own]
    return MissingDataError(
        f"No pair with trials in {snapshot.name!r} lies in a similarity group. The groups span "
        f"{snapshot.edges[0]:g} to {snapshot.edges[-1]:g}, and the run's pairs {start.min():.3f} "
        f"to {start.max():.3f}. Regroup them in Python, as with groups=4 for quartiles."
    )


def no_condition(snapshot: Snapshot, name: str) -> InputError:
    """For a name that is not among the run's conditions."""
    if name in CONTROLS:
        return _lacks(snapshot, "control trials", "--control")
    if name in ("lesioned", "sham"):
        return _lacks(snapshot, "lesion", "--lesion induction:5")
    try:
        built_in_design(name)
    except InputError:
        return InputError(
            f"The run {snapshot.name!r} has no condition {name!r}: it has "
            f"{', '.join(snapshot.conditions)}.{did_you_mean(name, snapshot.conditions)}"
        )
    return _lacks(snapshot, f"{name} trials", f"--designs {name}")


def require_conditions(snapshot: Snapshot, names: Iterable[str]) -> None:
    for name in names:
        if name not in snapshot.conditions:
            raise no_condition(snapshot, name)


def no_trials(snapshot: Snapshot, conditions: Iterable[str], points: Iterable[int]) -> InputError:
    """For conditions of the run that share no trial at `points`."""
    names, later = list(conditions), set(points) - {1}
    trials = f"{names[0]} trials" if len(names) == 1 else f"trials that {listing(names)} share"
    what = f"{trials} at repetitions {format_grid(later or [1])}"
    for name in names:
        grid, fit = set(snapshot.conditions[name].grid), set(fitting(snapshot, later, name))
        if later and not fit:
            return MissingDataError(
                f"The run {snapshot.name!r} has no {what}: its model is too short for {name}."
            )
        if later and not fit & grid:
            is_control = name in CONTROLS and snapshot.config.control
            option = "--control-repetitions" if is_control else "--design-repetitions"
            return _lacks(snapshot, what, f"{option} {format_grid(fit | grid)}")
    return no_rows(snapshot, what)
