"""The public interface, a fact a line. python -m tests.release.interface pins what is new."""

import inspect
import re
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import typer

import nmph_db
from nmph_db import analysis, cli, extending
from nmph_db.store import models
from nmph_db.store.access.roles import VIEWS
from nmph_db.viewer.app import PAGES
from tests import tiny
from tests.helpers import EVERYTHING, results

PINNED = Path(__file__).with_name("interface.txt")


def arguments(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_place = f" at {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"argument {name}({parameter.name}{default}){by_place}"


def still_true(current):
    """An argument may gain a default, and one that was given by name may gain a place."""
    for fact in current:
        if fact.startswith("argument "):
            yield re.sub(r" at \d+$", "", fact)
            yield re.sub(r"=.*\)", ")", fact)


def public_objects():
    """Each public name with its object, and the members that our own classes define."""
    for module in (nmph_db, analysis, extending):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}.{name}", value
            for owner in value.__mro__ if inspect.isclass(value) else ():
                for member, item in vars(owner).items() if "nmph_db" in owner.__module__ else ():
                    if not member.startswith(("_", "model_")):
                        yield f"{module.__name__}.{name}.{member}", getattr(item, "__func__", item)


def flags(name, command):
    yield f"command {name}"
    for parameter in command.params:
        yield from (f"flag {name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {child}", subcommand)


def frames(original):
    with tempfile.TemporaryDirectory() as folder, nmph_db.connect(Path(folder, "copy.db")) as db:
        original.copy_to(db)
        yield from frames_in(db, db[original.name])


def frames_in(db, run):
    pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    again = db.run(run.config.model, pairs=pairs, repetitions="1-4,9", progress=False)
    needed = {
        "regress": (run, "initial_similarity"),
        "power": (run, 0.1),
        "compare": ([run, again],),
    }
    yield from results(run).items()
    yield "probes", run.probes()
    yield "skipped", run.skipped()
    yield "questions", run.questions()
    yield "vectors", run.vectors(run.pairs().pair_id[0], 1).index.to_frame()
    yield from {"groups": run.groups(), "notes": run.notes(), "runs": db.runs()}.items()
    yield from ((view, db.sql(f"select * from {view} limit 1")) for view in VIEWS)
    for name in analysis.__all__:
        function = getattr(analysis, name)
        if inspect.isfunction(function) and "DataFrame" in str(function.__annotations__["return"]):
            with warnings.catch_warnings(action="ignore"):
                yield f"analysis.{name}", pd.DataFrame(function(*needed.get(name, [run])))


def facts(run):
    for name, value in public_objects():
        yield f"name {name}"
        if inspect.isfunction(value):
            yield from arguments(name, value)
    for name, field in nmph_db.RunConfig.model_fields.items():
        yield f"option {name}" + ("" if field.is_required() else f"={field.default!r}")
    yield from flags("nmph", typer.main.get_command(cli.app))
    yield from (f"design key {name}" for name in nmph_db.Design.model_fields)
    yield from (f"question key {name}" for name in nmph_db.Question.model_fields)
    yield from (f"design {name}" for name in nmph_db.designs().condition)
    yield from (f"route {path}" for path in PAGES)
    for name, model in vars(models).items():
        if getattr(model, "__module__", "") == models.__name__:
            yield from (f"column models.{name}: {column}" for column in model.__table__.c)
    for name, frame in frames(run):
        yield from (f"column {name}: {column}" for column in frame)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = tiny.make_model(Path(folder, "model"))
        example = nmph_db.connect(Path(folder, "store.db")).run(model, "full", **EVERYTHING)
        lines = {*facts(example), *PINNED.read_text().splitlines()}
        PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
