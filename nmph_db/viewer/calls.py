"""What a page computes, each piece with the Python that a reader would type for it.

The text is only ever shown. It is made from the same function and arguments as the result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd


class Step(NamedTuple):
    """Something done to a table. `code` takes the table's name."""

    code: Callable[[str], str]
    apply: Callable[[pd.DataFrame], pd.DataFrame]
    imports: tuple[str, ...] = ()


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
        imports = (*self.imports, *(line for step in steps for line in step.imports))
        return replace(self, steps=(*self.steps, *steps), imports=imports)

    def where(self, **columns: object) -> Call:
        """Keep the rows that have these values. None keeps all."""
        return self.then(*(_equal(*item) for item in columns.items() if item[1] is not None))


def asked(variable: str, method: Callable[..., Any], /, **options: object) -> Call:
    """A method of the page's `run` or `db`."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Call(f"{variable}.{method.__name__}({arguments})", lambda: method(**options))


def _equal(column: str, value: object) -> Step:
    return Step(
        lambda name: f"{name}[{name}[{column!r}] == {value!r}]",
        lambda table: table[table[column] == value],
    )


def matching(pattern: str, columns: list[str]) -> Step:
    """Keep the rows in which one of the columns holds the regular expression, in any case."""

    def apply(table: pd.DataFrame) -> pd.DataFrame:
        found = table[columns].map(lambda cell: bool(re.search(pattern, str(cell), re.I)))
        return table[found.any(axis=1)]

    test = f"lambda cell: bool(re.search({pattern!r}, str(cell), re.I))"
    return Step(
        lambda name: f"{name}[{name}[{columns!r}].map({test}).any(axis=1)]", apply, ("import re",)
    )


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
