"""What a reader should know about a result, and what they can do about it, as data."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from nmph_db.errors import InputError, MissingDataError

ANALYSE = "analyse"
LACK = "lack"


class AnalysisWarning(UserWarning):
    """A caveat on a result. The same text is kept in the result's `attrs["warnings"]`.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", analysis.AnalysisWarning)
    ...     table = analysis.phases(run)
    """


@dataclass(frozen=True)
class Remedy:
    """`action` is a command of `nmph` for `target`, or `ANALYSE` for an analysis's own options."""

    lead: str
    action: str
    target: str = ""
    options: Mapping[str, object] = field(default_factory=dict)

    def shell(self, db: str | None = None) -> str | None:
        if self.action == ANALYSE:
            return None
        flags = []
        for name, value in {**self.options, **({"db": db} if db else {})}.items():
            flags.append("--" + name.replace("_", "-"))
            if value is not True:
                flags.append(str(value))
        dashed = self.target.startswith("-")
        words = [*flags, "--", self.target] if dashed else [self.target, *flags]
        return shlex.join(["nmph", self.action, *words])

    def python(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        if self.action == ANALYSE:
            return arguments
        if self.action == "run":
            return f"db.run({self.target!r}, {arguments})"
        method = "warnings" if self.action == "show" else self.action
        return f"db[{self.target!r}].{method}({arguments})"


@dataclass(frozen=True)
class Notice:
    """`kind` is for programs, and `text` is for people. It may be about one `run`."""

    kind: str
    text: str
    run: str | None = None
    remedy: Remedy | None = None

    @property
    def with_run(self) -> str:
        """The text for a reader who may have several runs in mind."""
        if self.run is None or self.kind == LACK:
            return self.text
        return f"{self.run}: {self.text}"

    @property
    def with_python(self) -> str:
        """The text and its remedy, for a reader at Python's prompt."""
        if self.remedy is None:
            return self.text
        return f"{self.text} {self.remedy.lead}: {self.remedy.python()}".lstrip()

    def __str__(self) -> str:
        """As Python gives it, in a warning or an error."""
        if self.remedy is None:
            return self.with_run
        text, command = f"{self.with_run} {self.remedy.lead}", self.remedy.shell()
        if command is None:
            return f"{text}: {self.remedy.python()}"
        return f"{text}: {self.remedy.python()}, or in a shell with: {command}"


# While a report or the viewer computes, notices go to this list, and give no warning.
COLLECTED: ContextVar[list[Notice] | None] = ContextVar("collected", default=None)


class LackError(MissingDataError):
    """A run lacks what an analysis needs."""

    def __init__(self, notice: Notice) -> None:
        super().__init__(notice)
        self.notice = notice


def notice_of(error: InputError) -> Notice:
    return error.notice if isinstance(error, LackError) else Notice("refused", str(error))


def each_once(notices: Iterable[Notice]) -> list[Notice]:
    return list({notice.with_run: notice for notice in notices}.values())
