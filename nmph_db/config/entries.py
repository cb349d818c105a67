"""The entries of an option that is a list, read no further than the limit."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from nmph_db.config.faults import shown
from nmph_db.config.limits import MAX_ENTRIES
from nmph_db.errors import InputError

_BETWEEN_COMMAS = re.compile(r"[^,\s][^,]*")


def each_entry(value: Iterable[Any]) -> Iterator[Any]:
    """Those of a list, or of text with commas between them."""
    if isinstance(value, str):
        value = (entry[0].rstrip() for entry in _BETWEEN_COMMAS.finditer(value))
    remaining = iter(value)
    yield from islice(remaining, MAX_ENTRIES)
    for _ in remaining:
        raise InputError(f"the list has more than the limit of {MAX_ENTRIES:,} entries")


def names_in(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            raise InputError(f"{shown(value)} is not a name")
        yield str(value)
