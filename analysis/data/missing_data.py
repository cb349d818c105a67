"""Errors for data that a run lacks, each with the command that adds it."""

import shlex
from collections.abc import Iterable

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.config.grid import LONG_GRID, fitting, format_grid
from nmph_db.errors import MissingDataError

_SAMPLE = "--interference-sample 1000"


def command(snapshot: Snapshot, verb: str, options: str = "") -> str:
    name = shlex.quote(snapshot.run.name)
    words = (options, "--", name) if name.startswith("-") else (name, options)
    return " ".join(["nmph", verb, *filter(None, words)])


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
    if len(fitting(wanted, snapshot.model.max_positions)) < len(wanted):
        return MissingDataError(f"The run {snapshot.name!r} has no {what}: its model is too short.")
    return _lacks(snapshot, what, f"--repetitions {format_grid({*snapshot.config.grid, *wanted})}")


def no_longer_grid(snapshot: Snapshot, what: str) -> MissingDataError:
    if fitting(LONG_GRID, snapshot.model.max_positions)[-1] > snapshot.config.grid[-1]:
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


def no_controls(snapshot: Snapshot, condition: str, points: Iterable[int]) -> MissingDataError:
    config = snapshot.config
    if not config.control:
        return _lacks(snapshot, "control trials", "--control")
    wanted = set(fitting(points, snapshot.model.max_positions, condition)) - {1}
    options = None
    if wanted and not wanted & set(config.control_grid):
        options = f"--control-repetitions {format_grid({*wanted, *config.control_grid})}"
    return _lacks(snapshot, f"{condition} control trials at the repetitions analysed", options)
