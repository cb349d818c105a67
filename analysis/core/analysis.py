"""`Analysis`: how to compute one result, draw it and say it. `ANALYSES` holds them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter, signature
from typing import Any

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.choices import SHARED, Choices
from nmph_db.analysis.core.columns import split_by
from nmph_db.analysis.core.drawing.canvas import Canvas, Size
from nmph_db.analysis.core.drawing.styles import Axes, Figure
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.timeline import usual_timeline
from nmph_db.analysis.core.values import usual_layer
from nmph_db.config.question_relations import OF_PROBES_ALONE

FIGURE, TABLE = "figure", "table"
BOTH = (FIGURE, TABLE)


@dataclass(frozen=True)
class Entry:
    """One use of an analysis in a report: with these `options`, for the runs `among`.

    `name` is that of its files, which hold its `parts`. One that `combines` runs needs two of them.
    `aside` is its number in the paper. One that is not `shown` is only saved.
    """

    name: str
    title: str
    options: Mapping[str, Any] = field(default_factory=dict)
    parts: Sequence[str] = BOTH
    among: Sequence[Snapshot] | None = None
    aside: str = ""
    section: str | None = None
    combines: bool = False
    shown: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    """`compute(runs, choices, ...)` gives a result, and `draw(canvas, result, ...)` its figure.

    Their further parameters, and the shared ones that it `takes`, are its arguments. Their
    docstrings are those of `analysis.<table>` and `analysis.plot_<name>`.

    `needs` raises for a run that cannot have the result, and computes nothing long. `entries` are
    what a report shows of it, under `section`; by default, one with no options. `say` puts one
    run's findings in sentences.
    """

    name: str
    title: str
    section: str
    compute: Callable[..., Result]
    table: str | None = None
    draw: Callable[..., None] | None = None
    say: Callable[[Snapshot], Iterable[str]] | None = None
    needs: Callable[[Snapshot], object] = usual_timeline
    entries: Callable[[Sequence[Snapshot]], Iterable[Entry]] | Sequence[Entry] | None = None
    takes: Sequence[str] = ()
    # Shared arguments that it sets itself. Those that it also `takes` are only defaults.
    sets: Mapping[str, Any] = field(default_factory=dict)
    # A figure has no room for these arguments of its table.
    table_only: Sequence[str] = ("by", "by_group")
    # It is about the pairs' x and y, and so says nothing of a run that only probes.
    of_pairs: bool = True
    one_run: bool = False
    several_runs: bool = False
    # It has no function in `nmph_db.analysis`, only its method of `run.plot`.
    from_outside: bool = False

    @cached_property
    def computed_with(self) -> dict[str, Parameter]:
        return _own_parameters(self.compute)

    @cached_property
    def drawn_with(self) -> dict[str, Parameter]:
        return _own_parameters(self.draw) if self.draw else {}

    def parameters(self, part: str) -> dict[str, Parameter]:
        """The arguments of its figure or of its table, after the runs."""
        own = self.computed_with | (self.drawn_with if part == FIGURE else {})
        shared = {
            name: _keyword(
                name, self.sets.get(name, None if name == "by" else SHARED[name].default)
            )
            for name in self.takes
            if name not in own
        }
        if part == TABLE:
            return own | shared
        kept = {name: each for name, each in (own | shared).items() if name not in self.table_only}
        return kept | {name: _keyword(name, None) for name in ("ax", "figsize")}

    def result(self, runs: Sequence[Snapshot], **options: Any) -> Result:
        options = self._for_relations(runs, options) | options
        own = {name: value for name, value in options.items() if name in self.computed_with}
        given = {n: v for n, v in options.items() if n in self.takes and n not in own}
        shared = {**self.sets, **given, "exactly": options.get("exactly")}
        # A comparison splits by the columns of its first run.
        shared["by"] = split_by(shared.get("by"), runs[:1] if self.several_runs else runs)
        choices = Choices(**shared)
        result = self.compute(runs, choices, **own)
        return _in_phase(result, choices.phase) if choices.phase else result

    def _for_relations(self, runs: Sequence[Snapshot], options: dict[str, Any]) -> dict[str, Any]:
        """Defaults for probes, which have no accuracy and so no phases, and may lack a layer."""
        given = [options.get("condition"), options.get("baseline")]
        names = [n for each in given for n in (each if isinstance(each, list | tuple) else [each])]
        # An analysis that `sets` the condition chooses among all that a run has.
        of_probes = str(options.get("value")) in OF_PROBES_ALONE or runs[0].only_probes
        if of_probes and "condition" in self.sets and not any(names):
            names = list(runs[0].relations)
        if not (names := [n for n in names if isinstance(n, str) and n in runs[0].relations]):
            return {}
        phased = options.get("phase") or options.get("phases") is not None
        usual = {"value": "share", "layer": usual_layer(runs[0], "share", names)}
        return usual | {"exactly": None if phased else ()}

    def suits(self, run: Snapshot) -> bool:
        """Whether a report on the run has it at all, if only as something that the run lacks."""
        return not (self.of_pairs and run.only_probes)

    def kept(self, run: Snapshot, **options: Any) -> Result:
        """One run's result, computed once however often a page uses it."""
        key = repr((self.name, sorted(options.items())))
        if key not in run.kept:
            run.kept[key] = self.result([run], **options)
        result: Result = run.kept[key]
        return result

    def figure(
        self, result: Result, ax: Axes | None = None, figsize: Size = None, **options: Any
    ) -> Figure:
        own = {name: value for name, value in options.items() if name in self.drawn_with}
        assert self.draw is not None
        with Canvas(figsize, ax) as canvas:
            self.draw(canvas, result, **own)
            return canvas.finish(result)

    def entries_for(self, runs: Sequence[Snapshot]) -> list[Entry]:
        if self.entries is None:
            return [Entry(self.name, self.title)]
        return list(self.entries(runs) if callable(self.entries) else self.entries)


ANALYSES: dict[str, Analysis] = {}


def _own_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    return dict(list(signature(function).parameters.items())[2:])


def _keyword(name: str, default: object) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default)


def _in_phase(result: Result, phase: str) -> Result:
    table = result.table
    if phase not in set(table["phase"]):
        found = listing(table["phase"].unique()) if len(table) else "none"
        raise lacks.lack(result.runs[0], f"trial to analyse in {phase}", f", only in {found}")
    return result.of(table[table["phase"] == phase])
