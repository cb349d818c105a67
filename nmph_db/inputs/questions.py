"""Questions from Python and from TOML files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from nmph_db.config.question import Question, parse_questions
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.files import read_toml


def read_questions(given: object, folder: Path = Path()) -> tuple[Question, ...]:
    """From a mapping, a `Question` or a file's path, or from a list of these."""
    # Two deep, since `run.ask([...])` gives a list in a list.
    return parse_questions(_items(given, folder, lists=2))


def _items(given: object, folder: Path, lists: int) -> Iterator[object]:
    if isinstance(given, str | os.PathLike):
        yield from _read_file(folder / os.path.expanduser(given))  # noqa: PTH111  (it never raises)
    elif (
        lists and isinstance(given, Iterable) and not isinstance(given, Mapping | Question | bytes)
    ):
        for item in given:
            yield from _items(item, folder, lists - 1)
    elif given is not None:
        yield given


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
