"""Progress with an ETA: a bar in a terminal or a notebook, and plain lines in a log file."""

from __future__ import annotations

import logging
import math
import sys
import time
from html import escape
from typing import Any, Self

from nmph_db.display import duration
from nmph_db.errors import NmphError
from nmph_db.runner.context import RunContext
from nmph_db.store.queue.presence import busy_run_ids
from nmph_db.store.queue.status import StageProgress, current_stage
from nmph_db.streams import forgiving

logger = logging.getLogger(__name__)


class Progress:
    """Shows what the store says, so the work of other workers counts too."""

    def __init__(self, enabled: bool = True) -> None:
        self._display = _choose_display() if enabled else None
        self._current: tuple[str, StageProgress] | None = None
        self._due = -math.inf
        self._range_checked: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self._end_stage(finished=error_type is None and self._is_complete())

    def begin(self, context: RunContext, stage: str) -> None:
        """Called as a task starts."""
        self._context = context
        if stage in ("search", "screen") and context.run_id not in self._range_checked:
            self._range_checked.add(context.run_id)
            run = context.run
            for warning in run.range_warnings(run.groups()):
                logger.warning("%s: %s", run.name, warning)
        if stage != "plan" and (not self._current or self._current[1].stage != stage):
            self._due = -math.inf
        self.update(context)

    def update(self, context: RunContext) -> None:
        if self._display is None or time.monotonic() < self._due:
            return
        self._context = context
        with context.store.read() as connection:
            workers = busy_run_ids(connection).count(context.run_id)
            stage = current_stage(connection, context.run_id, workers)
        if stage is None or stage.stage == "plan":
            return
        name = context.run.name
        if self._current and (self._current[0], self._current[1].stage) != (name, stage.stage):
            self._end_stage(finished=self._current[0] == name)
        self._current = name, stage
        self._due = time.monotonic() + self._display.seconds_between
        self._display.show(name, stage)

    def _is_complete(self) -> bool:
        try:
            return self._current is not None and self._context.run.status == "complete"
        except NmphError:
            return False

    def _end_stage(self, finished: bool) -> None:
        if self._display and self._current:
            name, stage = self._current
            if finished:
                self._display.show(name, StageProgress(stage.stage, stage.total, stage.total, None))
            self._display.end()
        self._current = None


def _counts(stage: StageProgress) -> str:
    eta = "" if stage.eta_seconds is None else f", ETA {duration(stage.eta_seconds)}"
    return "done" if stage.done >= stage.total else f"{stage.done:,}/{stage.total:,}{eta}"


class _LogLines:
    seconds_between = 20.0

    def show(self, name: str, stage: StageProgress) -> None:
        line = f"{time.strftime('%H:%M:%S')} {name}: {stage.stage} {_counts(stage)}"
        print(line, file=forgiving(sys.stderr), flush=True)

    def end(self) -> None:
        """A log needs nothing closed."""


class _TerminalBar(_LogLines):
    seconds_between = 0.5

    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, name: str, stage: StageProgress) -> None:
        from rich import progress
        from rich.console import Console

        if self._bar is None:
            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[counts]}"),
                console=Console(file=forgiving(sys.stderr)),
                refresh_per_second=2,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(f"{name}: {stage.stage:<12}", counts="")
            self._bar.start()
        self._bar.update(self._task, completed=stage.done, total=stage.total, counts=_counts(stage))

    def end(self) -> None:
        self._bar.stop()
        self._bar = None


class _NotebookBar(_LogLines):
    seconds_between = 1.0

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, name: str, stage: StageProgress) -> None:
        from IPython.display import display

        text = f"{name}: {stage.stage} {_counts(stage)}"
        bar = f'<progress value="{stage.done}" max="{stage.total}"></progress>'
        html = f'<div class="tex2jax_ignore mathjax_ignore">{bar} {escape(text)}</div>'
        content = {"text/html": html, "text/plain": text}
        if self._handle is None:
            self._handle = display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)

    def end(self) -> None:
        self._handle = None


def running_ipython() -> object | None:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _choose_display() -> _LogLines:
    if hasattr(running_ipython(), "kernel"):
        return _NotebookBar()
    return _TerminalBar() if forgiving(sys.stderr).isatty() else _LogLines()
