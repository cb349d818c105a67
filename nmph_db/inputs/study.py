"""TOML files: a config for one run, or a study that expands into many."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, TypeAlias

from nmph_db.config import RunConfig
from nmph_db.config.labels import check_label
from nmph_db.config.limits import MAX_STUDY_RUNS
from nmph_db.config.options import BUILT_IN_VOCABULARIES, RUN_PREFIX, first_few, option_text
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.designs import with_files_read
from nmph_db.inputs.files import read_toml
from nmph_db.inputs.pairs import pairs_label
from nmph_db.inputs.questions import read_questions

Options: TypeAlias = dict[str, Any]
Choices: TypeAlias = dict[str, list[Any]]

_LIST_OPTIONS = (
    *("repetitions", "interference_repetitions", "control_repetitions", "design_repetitions"),
    *("designs", "measures", "lesion", "tags", "columns", "probe_layers"),
)
_COMMAND_OPTIONS = ("device", "weights", "db")
PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_PATHS = ("model", "pairs", "vocabulary")
_PREFIX_LENGTH = 40
_SELF_EXPLAINING = (*_PATHS, "strategy", "dtype", "metric", "designs")


def read_study(
    path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> list[Options]:
    """The validated options of each run, with `name` if the file gives one or is a study.

    Only options that the file or `overrides` set are present, and the file's paths are absolute.
    Names are filled in afterwards, and runs that the overrides make the same count once.
    `questions` add up: those of the file, of the run's own block, and of `overrides`.
    """
    path = Path(path)
    document = read_toml(path)
    try:
        return _runs(document, path.expanduser().absolute(), dict(overrides or {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _runs(document: Options, path: Path, overrides: Options) -> list[Options]:
    is_study = "matrix" in document or "runs" in document
    blocks = document.pop("runs", [{}])
    if not isinstance(blocks, list) or not blocks or not all(isinstance(b, dict) for b in blocks):
        raise InputError("Start each run's options with a line [[runs]], in double brackets.")
    shared = read_questions(document.pop("questions", None), path.parent)
    added = read_questions(overrides.pop("questions", None))
    asked = [[shared, read_questions(b.pop("questions", None), path.parent), added] for b in blocks]
    defaults = _choices(document)
    plans = [defaults | _choices(block) for block in blocks]
    count = sum(math.prod(map(len, plan.values())) for plan in plans)
    if count > MAX_STUDY_RUNS:
        raise InputError(
            f"The study has {count:,} runs, over the limit of {MAX_STUDY_RUNS:,}. "
            "Shorten its lists, or split it."
        )
    fixed_name = overrides.pop("name", None)
    runs: dict[object, tuple[Options, Any, RunConfig]] = {}
    for number, plan in enumerate(plans, 1):
        for place, values in enumerate(itertools.product(*plan.values())):
            written = dict(zip(plan, values, strict=True))
            template = written.pop("name", path.stem if is_study else None)
            template = fixed_name or template
            try:
                config = _config(written, overrides, template, path.parent)
            except InputError as error:
                block = f"In [[runs]] block {number}: " if len(plans) > 1 else ""
                raise InputError(f"{block}{error}") from None
            options = {option: getattr(config, option) for option in written} | overrides
            key = (template, config) if overrides else (number, place)
            options, _, _ = runs.setdefault(key, (options, template, config))
            if questions := read_questions([options.get("questions"), *asked[number - 1]]):
                options["questions"] = questions
    each, templates, configs = map(list, zip(*runs.values(), strict=True))
    if templates == [None]:
        return each
    keys = {key.replace("-", "_") for key in PLACEHOLDER.findall(fixed_name or "")}
    if fixed_name and len(each) == 1 and keys.isdisjoint(RunConfig.model_fields):
        return [{"name": fixed_name, **each[0]}]
    names = _name_runs(templates, configs)
    return [{"name": name, **options} for name, options in zip(names, each, strict=True)]


def _choices(table: Options) -> Choices:
    """Each option of a table or of its matrix, with the values that it takes."""
    matrix = table.pop("matrix", {})
    if not isinstance(matrix, dict):
        raise InputError("Start the matrix with a line [matrix], in single brackets.")
    fixed, varied = _by_option(table), _by_option(matrix)
    for option, value in fixed.items():
        if isinstance(value, list) and option not in _LIST_OPTIONS:
            raise InputError(
                f"{option!r} takes one value. For a run with each of several, list them under "
                "[matrix] or [runs.matrix]."
            )
    for option, values in varied.items():
        if option in ("name", "questions"):
            raise InputError(f"{option!r} cannot vary in a matrix. Move it above the matrix.")
        if not isinstance(values, list) or not values:
            raise InputError(
                f"{option!r} in a matrix needs a list of one or more values, not {values!r}. "
                "Options with one value go above the matrix."
            )
    # The matrix comes last, so that runs are ordered as its lines are.
    return {option: [value] for option, value in fixed.items() if option not in varied} | varied


def _by_option(table: Options) -> Options:
    known = [*RunConfig.model_fields, "name", "questions"]
    options, faults = {}, []
    for key, value in table.items():
        option = key.replace("-", "_")
        if option in options:
            faults.append(f"The option {option!r} is given twice.")
        elif option in _COMMAND_OPTIONS:
            faults.append(f"{option!r} is not an option of a run: pass it as --{option}.")
        elif option not in known:
            hint = did_you_mean(option, [*known, "matrix", "runs"])
            faults.append(
                f"Unknown {'table' if isinstance(value, dict) else 'option'} {key!r}.{hint}"
            )
        options[option] = value
    if faults:
        raise InputError("\n".join(first_few(faults)))
    return options


def _config(written: Options, overrides: Options, template: object, folder: Path) -> RunConfig:
    name = "" if template is None else check_label(template, "run name")
    if "{model}" in name and "model" not in written | overrides:
        raise InputError("The name uses {model}, so a model must be given.")
    # The command line may give the model; any name will do to check the other options.
    options = {"model": "model", **written, **overrides}
    options["pairs"] = pairs_label(options.get("pairs"))
    if "designs" in options:
        start = Path() if "designs" in overrides else folder
        options["designs"] = with_files_read(options["designs"], start)
    config = RunConfig.create(**options)
    try:
        return config.model_copy(update=_paths(config, written.keys() - overrides, folder))
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:  # too long, a NUL, or an unknown ~user
        raise InputError(f"A path cannot be used: {error}") from None


def _paths(config: RunConfig, written: set[str], folder: Path) -> dict[str, str]:
    paths = {}
    model = folder / Path(config.model).expanduser()
    if "model" in written and (model.is_dir() or config.model.startswith(".")):
        paths["model"] = str(model.resolve())
    for option, built_in in (("pairs", ()), ("vocabulary", BUILT_IN_VOCABULARIES)):
        name = getattr(config, option)
        if option not in written or name in built_in:
            continue
        file = folder / Path(name).expanduser()
        if file.is_file():
            paths[option] = str(file.resolve())
        elif option == "pairs" and name.startswith(RUN_PREFIX):
            continue
        elif name.lower() in built_in:
            paths[option] = name.lower()
        else:
            raise InputError(
                f"Option {option!r}: there is no file {file}. Relative paths start at the TOML "
                f"file's folder.{did_you_mean(name, built_in)}"
            )
    return paths


def _name_runs(templates: Sequence[str], configs: Sequence[RunConfig]) -> list[str]:
    """Fill in the templates. Runs that would share a name get the options that tell them apart."""
    names = [_filled(*run) for run in zip(templates, configs, strict=True)]
    sharing: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        sharing[name].append(index)
    for indices in sharing.values():
        for option in RunConfig.model_fields if len(indices) > 1 else ():
            values = [getattr(configs[index], option) for index in indices]
            if option != "tags" and len(set(values)) > 1:
                for index, suffix in zip(indices, _suffixes(option, values), strict=True):
                    names[index] += f"-{suffix}"
    first: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if first.setdefault(check_label(name, "run name"), number) != number:
            raise InputError(
                f"Runs {first[name]} and {number} are both named {name!r}. "
                "Remove the duplicate, or give it a name of its own."
            )
    return names


def _filled(template: str, config: RunConfig) -> str:
    def value(placeholder: re.Match[str]) -> str:
        option = placeholder[1].replace("-", "_")
        if option not in RunConfig.model_fields:
            hint = did_you_mean(option, RunConfig.model_fields)
            raise InputError(f"{placeholder[0]} in the name {template!r} is not an option.{hint}")
        return _short(option, getattr(config, option))

    return PLACEHOLDER.sub(value, template)


def _short(option: str, value: object, detail: int = 1) -> str:
    text = option_text(option, value) or "none"
    if option == "prefix":
        return text.strip('"')[: _PREFIX_LENGTH * detail].replace(" ", "_")
    if option not in _PATHS:
        return text
    if option == "pairs" and text.startswith(RUN_PREFIX):
        return text.removeprefix(RUN_PREFIX)
    path = PurePath(text)
    if option != "model" and detail == 1:
        return path.stem
    return "-".join(path.parts[-detail:]) or text


def _suffixes(option: str, values: list[object]) -> list[str]:
    texts = [_short(option, value) for value in values]
    if len(set(texts)) < len(set(values)):  # such as a/gpt2 and b/gpt2
        texts = [_short(option, value, detail=2) for value in values]
    if option in _SELF_EXPLAINING:
        return texts
    return [f"{option}{'_' if text[0].isalpha() else ''}{text}" for text in texts]
