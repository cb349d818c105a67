"""Questions from Python and from TOML files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from nmph_db.config.question import Question, parse_questions
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.toml import read_toml


def read_questions(given: object, folder: Path = Path()) -> tuple[Question, ...]:
    """From a mapping, a `Question` or a file's path, or from a list of these."""
    if given is None:
        return ()
    if isinstance(given, str | os.PathLike):
        return _read_file(folder / os.path.expanduser(given))  # noqa: PTH111  (it never raises)
    if isinstance(given, Mapping | Question | bytes) or not isinstance(given, Iterable):
        return parse_questions([given])
    return parse_questions(question for item in given for question in read_questions(item, folder))


def _read_file(path: Path) -> tuple[Question, ...]:
    document = read_toml(path)
    try:
        if others := sorted(set(document) - {"questions"}):
            raise InputError(
                f"It has {others[0]!r}, but a file of questions holds only blocks that start with "
                f"a line [[questions]].{did_you_mean(others[0], ['questions'])}"
            )
        blocks = document["questions"]
        return parse_questions(blocks if isinstance(blocks, list) else [blocks])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
