"""The symbols that a design's items are written in."""

import re
from functools import lru_cache

from nmph_db.config.faults import shown
from nmph_db.config.limits import MAX_PAIRS_IN_A_DESIGN, MAX_WORDS_IN_A_DESIGN
from nmph_db.errors import InputError

WORDS = tuple("abcdefgh")
FILLER = "?"
PROBED = "_"  # in a design's `cue`
_SYMBOL = re.compile(r"'.+?'(?!\S)|\{[^{}]+\}(?!\S)|\S+", re.DOTALL)
_OTHER_PAIR = re.compile(r"[xy]([1-9][0-9]{0,8})")
_LISTED_WORD = re.compile(r"w([1-9][0-9]{0,8})")
_PLACEHOLDER = re.compile(r"\$\w+")
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\"}
_ESCAPED = re.compile(r"\\[ntr\\]")


@lru_cache(maxsize=4096)
def parse_item(item: str) -> tuple[str, ...]:
    """An item's symbols, each in one spelling.

    >>> parse_item("x  ' .' {cue word} y2")
    ('x', "' .'", '{cue word}', 'y2')
    """
    # Each is checked as it is found, since finding many unclosed quotes takes quadratic time.
    symbols = tuple(_checked(found[0], item) for found in _SYMBOL.finditer(item))
    if not symbols:
        raise InputError("an item is empty: write symbols with spaces between them, as in 'x y'")
    return symbols


def split_symbols(text: str) -> list[str]:
    """As they are written, unchecked."""
    return _SYMBOL.findall(text)


def _checked(symbol: str, item: str) -> str:
    if "\0" in symbol or symbol != symbol.encode(errors="ignore").decode():
        raise InputError(f"the item {shown(item)} holds a NUL or invalid Unicode")
    if is_placeholder(symbol):
        return symbol
    if is_literal(symbol):
        return "'" + literal_text(symbol).translate(str.maketrans(_ESCAPES)) + "'"
    if pair_number(symbol) > MAX_PAIRS_IN_A_DESIGN:
        raise InputError(f"{symbol} is past the limit of {MAX_PAIRS_IN_A_DESIGN} pairs in a design")
    if word_number(symbol) > MAX_WORDS_IN_A_DESIGN:
        raise InputError(f"{symbol} is past the limit of {MAX_WORDS_IN_A_DESIGN} words in a design")
    is_numbered = pair_number(symbol) > 1 or word_number(symbol) > 0
    if symbol in ("x", "y", FILLER, *WORDS) or is_column(symbol) or is_numbered:
        return symbol
    raise InputError(
        f"{shown(symbol)} in the item {shown(item)} is not a symbol. Use x and y, x2 and y2 and so "
        "on, w1 and w2 and so on, a to h, ?, text in single quotes, or a {column}, with spaces "
        "between them"
    )


def is_literal(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] == symbol[-1] == "'"


def literal_text(symbol: str) -> str:
    return unescaped(symbol[1:-1])


def unescaped(text: str) -> str:
    """With `\\n`, `\\t`, `\\r` and two backslashes read as their characters."""
    characters = {escape: character for character, escape in _ESCAPES.items()}
    return _ESCAPED.sub(lambda escape: characters[escape[0]], text)


def is_placeholder(symbol: str) -> bool:
    """Whether it is the `$name` of a factor."""
    return bool(_PLACEHOLDER.fullmatch(symbol))


def is_column(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] == "{" and symbol[-1] == "}"


def pair_number(symbol: str) -> int:
    """3 for `x3` and `y3`, and 0 for a symbol that names no other pair."""
    match = _OTHER_PAIR.fullmatch(symbol)
    return int(match[1]) if match else 0


def word_number(symbol: str) -> int:
    """3 for `w3`, and 0 for a symbol that names no word of the run's vocabulary."""
    match = _LISTED_WORD.fullmatch(symbol)
    return int(match[1]) if match else 0


def is_drawn(symbol: str) -> bool:
    """Whether a symbol is a word or another pair's token that is drawn once for the pair."""
    return symbol in WORDS or pair_number(symbol) > 0
