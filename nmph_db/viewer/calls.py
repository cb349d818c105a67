"""What a page computes, each piece with the Python that a reader would type for it.

The text is only ever shown. It is made from the same function and arguments as the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from nmph_db import analysis
from nmph_db.analysis.data.snapshot import Snapshot


class Step(NamedTuple):
    """Something done to a table. `code` takes the table's name."""

    code: Callable[[str], str]
    apply: Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Call:
    expression: str
    compute: Callable[[], Any]
    steps: tuple[Step, ...] = ()
    imports: tuple[str, ...] = ()

    @cached_property
    def result(self) -> Any:
        result = self.compute()
        for step in self.steps:
            result = step.apply(result)
        return result

    def then(self, *steps: Step) -> Call:
        return replace(self, steps=(*self.steps, *steps))

    def where(self, **columns: object) -> Call:
        """Keep the rows that have these values. None keeps all."""
        return self.then(*(_equal(*item) for item in columns.items() if item[1] is not None))


def analysed(
    function: Callable[..., Any], subject: Snapshot | Sequence[Snapshot], /, **options: object
) -> Call:
    """An analysis of the page's `run`, or of its `runs`."""
    name, imports = f"analysis.{function.__name__}", "from nmph_db import analysis"
    if function.__name__ not in analysis.__all__:
        name, imports = function.__name__, f"from {function.__module__} import {function.__name__}"
    arguments = ["run" if isinstance(subject, Snapshot) else "runs", *_spelt(options)]
    expression = f"{name}({', '.join(arguments)})"
    return Call(expression, lambda: function(subject, **options), imports=(imports,))


def asked(variable: str, method: Callable[..., Any], /, **options: object) -> Call:
    """A method of the page's `run` or `db`."""
    expression = f"{variable}.{method.__name__}({', '.join(_spelt(options))})"
    return Call(expression, lambda: method(**options))


def _spelt(options: Mapping[str, object]) -> list[str]:
    return [f"{name}={value!r}" for name, value in options.items()]


def _equal(column: str, value: object) -> Step:
    return Step(
        lambda name: f"{name}[{name}[{column!r}] == {value!r}]",
        lambda table: table[table[column] == value],
    )


def containing(text: str, columns: list[str]) -> Step:
    """Keep the rows in which one of the columns holds the text, in any case."""
    sought = text.casefold()

    def apply(table: pd.DataFrame) -> pd.DataFrame:
        found = table[columns].map(lambda cell: sought in str(cell).casefold())
        return table[found.any(axis=1)]

    test = f"lambda cell: {sought!r} in str(cell).casefold()"
    return Step(lambda name: f"{name}[{name}[{columns!r}].map({test}).any(axis=1)]", apply)


def sorted_by(order: str) -> Step:
    """`order` is a column's name, with `-` before it for descending."""
    column, ascending = order.removeprefix("-"), not order.startswith("-")
    return Step(
        lambda name: f"{name}.sort_values({column!r}, ascending={ascending}, kind='stable')",
        lambda table: table.sort_values(column, ascending=ascending, kind="stable"),
    )


def script(url: str, setup: Iterable[str], calls: Mapping[str, Call]) -> str:
    """A whole program, which leaves each call's result in a variable of its name."""
    imports = sorted({"import nmph_db", *(i for c in calls.values() for i in c.imports)})
    imports.sort(key=lambda line: line.startswith("from"))
    lines = [*imports, "", f"db = nmph_db.connect({url!r}, read_only=True)", *setup]
    for name, call in calls.items():
        lines.append(f"{name} = {call.expression}")
        lines += [f"{name} = {step.code(name)}" for step in call.steps]
    return "\n".join(lines)
