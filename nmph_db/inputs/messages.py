"""Lists of rows and faults, for errors and notices."""

from collections.abc import Sequence

from nmph_db.config.options import first_few
from nmph_db.errors import InputError

MAX_QUOTED_LENGTH = 60


def quoted(text: str) -> str:
    return repr(text if len(text) <= MAX_QUOTED_LENGTH else f"{text[:MAX_QUOTED_LENGTH]}…")


def some(items: Sequence[object], most: int = 12) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def rows_named(numbers: Sequence[int], unit: str = "row") -> str:
    return f"{unit}{'' if len(numbers) == 1 else 's'} {some(numbers, 5)}"


def fault_list(cause: str, faults: Sequence[str], remedy: str) -> InputError:
    """One error for many rows, with the first few and a count of the rest."""
    lines = [f"  {fault}" for fault in first_few(faults)]
    return InputError("\n".join([f"{cause}:", *lines, remedy]))
