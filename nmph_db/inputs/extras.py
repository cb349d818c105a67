"""The names and values of the extra columns that come with pairs."""

import math
import re
import unicodedata
from collections.abc import Sequence
from statistics import mean

from nmph_db.config.result_names import RESERVED, SUPPLIED
from nmph_db.inputs.cells import Cell
from nmph_db.inputs.messages import quoted
from nmph_db.inputs.tokens import NUL_MARK, SPREADSHEET_ERROR

_MISSING = re.compile(
    rf"#?n/?a|nan|null|none|<na>|[-–.?]|{SPREADSHEET_ERROR.pattern}", re.IGNORECASE
)
_LARGEST_EXACT_INTEGER = 2**53
# No-break spaces, the minus sign and full-width forms. NFKC would also turn 10² into 102.
_TO_ASCII = str.maketrans("\u00a0\u202f−", "  -") | {0xFEE0 + code: code for code in range(33, 127)}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # A leading zero, as in 007, marks a code and not a number.
    whole = rf"(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    return re.compile(
        rf"[-+]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


# Each way of writing numbers, with the translation to Python's.
_POINT = (_number_pattern(".", " "), str.maketrans("", "", " "))
_POINT_AND_COMMAS = (_number_pattern(".", ","), str.maketrans("", "", ","))
_COMMA = (_number_pattern(",", ". "), str.maketrans(",", ".", ". "))


def clean_text(text: str) -> str:
    """Trimmed text that both databases can hold, with accents in one form."""
    valid = text.replace("\0", NUL_MARK).encode(errors="replace").decode()
    return unicodedata.normalize("NFC", valid).strip()


def is_missing(text: str) -> bool:
    """Whether text is a missing value where it stands among numbers."""
    return not text.strip() or bool(_MISSING.fullmatch(text.strip()))


def is_number(text: str) -> bool:
    return any(_numbers({text.strip()}, *form) for form in (_POINT, _POINT_AND_COMMAS, _COMMA))


def free_names(names: Sequence[str]) -> list[str]:
    """The names, changed where they are reserved or repeated. Those that need no change win."""
    chosen: list[str] = []
    for name in names:
        base = SUPPLIED + name if name in RESERVED else name
        free, copy = base, 1
        while free in chosen or (free != name and free in names):
            copy += 1
            free = f"{base}_{copy}"
        chosen.append(free)
    return chosen


def typed_column(cells: Sequence[Cell], rows: Sequence[int]) -> tuple[list[Cell], str | None]:
    """A column as numbers, booleans or text; and why, if it only just failed to be numbers."""
    texts = ["" if cell is None else clean_text(str(cell)) for cell in cells]
    # NA is a missing value among numbers, but among words it is a word.
    present = {text for text in texts if not is_missing(text)}
    if present and all(text.lower() in ("true", "false") for text in present):
        return [text.lower() == "true" if text in present else None for text in texts], None
    plain, *others = (_numbers(present, *form) for form in (_POINT, _POINT_AND_COMMAS, _COMMA))
    whole = [plain] if len(plain) == len(present) else [n for n in others if len(n) == len(present)]
    if present and len(whole) == 1:
        numbers = whole[0]
        kind = int if all(isinstance(number, int) for number in numbers.values()) else float
        return [kind(numbers[text]) if text in numbers else None for text in texts], None
    values: list[Cell] = [text or None for text in texts]
    best = max(plain, *others, key=len)
    if not best or 2 * sum(text in best for text in texts) < sum(text in present for text in texts):
        return values, None
    odd = present - set(plain if whole else best)
    row, text = next((row, text) for row, text in zip(rows, texts, strict=True) if text in odd)
    cause = "could have a decimal or a thousands comma" if whole else "is not a plain number"
    return values, f"{quoted(text)} in row {row} {cause}"


def averaged(copies: Sequence[Sequence[Cell]]) -> list[Cell]:
    """One value from the cells of each pair's copies: the mean of numbers, or else the first."""
    kinds = {type(cell) for cells in copies for cell in cells if cell is not None}
    if not kinds <= {int, float}:
        return [cells[0] for cells in copies]
    numbers = ([cell for cell in cells if isinstance(cell, int | float)] for cells in copies)
    # Unlike `fmean`, `mean` is exact, and gives a whole number for whole numbers where it can.
    means = [mean(each) if len(each) > 1 else next(iter(each), None) for each in numbers]
    if any(isinstance(each, float) for each in means):
        return [None if each is None else float(each) for each in means]
    return list(means)


def _numbers(
    texts: set[str], pattern: re.Pattern[str], to_python: dict[int, int | None]
) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for text in texts:
        ascii_text = text.translate(_TO_ASCII)
        if not pattern.fullmatch(ascii_text):
            continue
        literal = ascii_text.translate(to_python)
        number = float(literal)
        if not literal.lstrip("+-").isdigit():
            if math.isfinite(number):
                numbers[text] = number
        elif abs(number) < _LARGEST_EXACT_INTEGER:
            numbers[text] = int(number)
    return numbers
