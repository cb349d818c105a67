"""Arguments that several commands share, and the run options, generated from `RunConfig`."""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from nmph_db.config import RunConfig
from nmph_db.config.options import option_text
from nmph_db.config.symbols import unescaped
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store

if TYPE_CHECKING:
    from nmph_db.api.database import Database

Command = TypeVar("Command", bound=Callable[..., None])

Db = Annotated[
    str | None,
    typer.Option("--db", help="SQLite file or PostgreSQL URL; else $NMPH_DB_URL; else ./nmph.db."),
]
Name = Annotated[str, typer.Argument(help="The run's name.")]
Device = Annotated[
    str | None, typer.Option(help="cpu, mps, cuda or cuda:N; the best there is if left out.")
]
Weights = Annotated[
    str, typer.Option(help="compact (exact, in half the memory), full, or auto to go by what fits.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
QUESTIONS_HELP = "TOML file of [[questions]] to add."


def open_database(db: str | None, *, read_only: bool = False, create: bool = False) -> Database:
    from nmph_db.api.database import Database

    return Database(open_store(db, read_only=read_only, create=create))


def db_flag(db: str | None) -> str:
    """The `--db` to repeat in a suggested command, without any password."""
    return "" if db is None else f" --db {shlex.quote(str(Location.parse(db)))}"


def with_run_options(
    names: Iterable[str], *, defaults: bool = True
) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each name. `RunConfig` parses the text."""

    def annotation_of(name: str) -> Any:
        if name == "questions":  # they go with a run's options, but are no part of its config
            return Annotated[str | None, typer.Option(help=QUESTIONS_HELP, metavar="FILE")]
        field, spelt = RunConfig.model_fields[name], name.replace("_", "-")
        default = defaults and option_text(name, field.default)
        text = f"{field.description}  [default: {default}]" if default else field.description
        return (
            Annotated[bool | None, typer.Option(f"--{spelt}/--no-{spelt}", help=text)]
            if field.annotation is bool
            else Annotated[str | None, typer.Option(f"--{spelt}", help=text, metavar="VALUE")]
        )

    def flag(name: str) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=None, annotation=annotation_of(name))

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        *own, _ = signature.parameters.values()
        parameters = [*own, *map(flag, names)]
        vars(command)["__signature__"] = signature.replace(parameters=parameters)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed. In a prefix, `\\n` is a line break, as in Python and TOML."""
    typed = {name: value for name, value in options.items() if value is not None}
    return typed | ({"prefix": unescaped(typed["prefix"])} if "prefix" in typed else {})
