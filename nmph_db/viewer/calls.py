"""What a page computes, each piece with the Python that a reader would type for it.

The text is only ever shown. It is made from the same function and arguments as the result.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Call:
    """`code` is an expression whose value is that of `compute`. Its methods are for a table."""

    code: str
    compute: Callable[[], Any]
    imports: tuple[str, ...] = ()

    @cached_property
    def result(self) -> Any:
        return self.compute()

    def then(self, method: str, /, *arguments: object, **options: object) -> Call:
        """One more method in a chain."""
        code = f".{method}({_typed(arguments, options)})"
        return self.step(code, lambda table: getattr(table, method)(*arguments, **options))

    def step(self, code: str, apply: Callable[[pd.DataFrame], Any], *imports: str) -> Call:
        """For a method whose arguments cannot be printed."""
        return Call(f"{self.code}\n{code}", lambda: apply(self.result), self.imports + imports)

    def matching(self, pattern: str, columns: list[str]) -> Call:
        """The rows in which one of the columns holds the regular expression, in any case."""

        def apply(table: pd.DataFrame) -> pd.DataFrame:
            found = table[columns].map(lambda cell: bool(re.search(pattern, str(cell), re.I)))
            return table[found.any(axis=1)]

        test = f"lambda cell: bool(re.search({pattern!r}, str(cell), re.I))"
        code = f".loc[lambda table: table[{columns!r}].map({test}).any(axis=1)]"
        return self.step(code, apply, "import re")

    def sorted_by(self, order: str) -> Call:
        """`order` is a column's name, with `-` before it for descending."""
        column, ascending = order.removeprefix("-"), not order.startswith("-")
        return self.then("sort_values", column, ascending=ascending, kind="stable")


def asked(variable: str, method: Callable[..., Any], /, **options: object) -> Call:
    """A method of the page's `run` or `db`."""
    return Call(f"{variable}.{method.__name__}({_typed((), options)})", lambda: method(**options))


def _typed(arguments: Iterable[object], options: Mapping[str, object]) -> str:
    return ", ".join([*map(repr, arguments), *(f"{k}={value!r}" for k, value in options.items())])


def script(url: str, setup: Iterable[str], calls: Mapping[str, Call]) -> str:
    """A whole program, which leaves each call's result in a variable of its name."""
    imports = {"import nmph_db", *(line for call in calls.values() for line in call.imports)}
    lines = sorted(imports, key=lambda line: (line.startswith("from"), line))
    lines += ["", f"db = nmph_db.connect({url!r}, read_only=True)", *setup]
    for name, call in calls.items():
        code = f"(\n{textwrap.indent(call.code, '    ')}\n)" if "\n" in call.code else call.code
        lines.append(f"{name} = {code}")
    return "\n".join(lines)
