"""Names for the runs of a study."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from nmph_db.config import RunConfig
from nmph_db.config.labels import check_label
from nmph_db.config.options import RUN_PREFIX, option_text
from nmph_db.errors import InputError, did_you_mean

PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_PATHS = ("model", "pairs", "vocabulary")
_PREFIX_LENGTH = 40
_SELF_EXPLAINING = (*_PATHS, "strategy", "dtype", "metric", "designs")


def is_template(name: str) -> bool:
    """Whether a name has an option in braces."""
    return any(key.replace("-", "_") in RunConfig.model_fields for key in PLACEHOLDER.findall(name))


def name_runs(templates: Sequence[str], configs: Sequence[RunConfig]) -> list[str]:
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
