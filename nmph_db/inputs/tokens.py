"""From the text that a user writes to a token's id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

from nmph_db.inputs.messages import quoted, some
from nmph_db.records import SPACE_MARK
from nmph_db.spreadsheet import unprotect

NUL_MARK = "␀"
_LEADING_SPACES = re.compile(f"^[ Ġ{SPACE_MARK}]+")
SPREADSHEET_ERROR = re.compile(r"#(NAME\?|(ERROR|VALUE|DIV/0|REF|NUM|NULL|SPILL|CALC)!)|Err:\d+")


def trim(text: str) -> str:
    """Text without the space around it, unless it is a token such as a line break or `;\\n`."""
    if any(map(str.isalnum, text)):
        return text.strip()
    return text if re.search(r"[\t\r\n]", text) else text.strip(" ")


def mark_spaces(text: str) -> str:
    """Text as stored, where a leading space, `Ġ` and `▁` are all `▁`."""
    marked = _LEADING_SPACES.sub(lambda spaces: SPACE_MARK * len(spaces[0]), text)
    return marked.replace("\0", NUL_MARK)


class TokenTable:
    """A model's tokens. `texts` gives each id's stored text, and `pieces` tokenises plain text.

    >>> tokens = TokenTable({0: "cat", 1: "▁cat", 2: "▁dog"}, pieces=lambda text: [])
    >>> [tokens.find(text) for text in ("cat", "Ġcat", "dog", "Dog")]
    [0, 1, 2, None]
    """

    def __init__(self, texts: Mapping[int, str], pieces: Callable[[str], list[int]]) -> None:
        self.texts = texts
        self._pieces = pieces

    @cached_property
    def _ids(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for token_id, text in self.texts.items():
            ids[text].append(token_id)
        return dict(ids)

    def find(self, text: str) -> int | None:
        """The id of a token. Bare text means the token with a leading space if no other exists."""
        for spelling in _spellings(text):
            if spelling in self._ids:
                return self._choose(spelling, self._ids[spelling])
        return None

    def _choose(self, text: str, ids: list[int]) -> int:
        """Of ids with one text, the tokenizer's own choice. The other is a byte fallback."""
        if len(ids) == 1:
            return ids[0]
        plain = text.replace(SPACE_MARK, " ").replace(NUL_MARK, "\0")
        # Failing that, the higher: byte fallbacks come early in a vocabulary.
        return max(set(ids).intersection(self._pieces(plain)) or ids)

    def agrees(self, token_id: int, text: str) -> bool:
        """Whether text can stand for an id, allowing for what a spreadsheet does to text."""
        stored = self.texts[token_id]
        if stored == text or SPREADSHEET_ERROR.fullmatch(text):
            return True
        forms = {stored, stored.removeprefix(SPACE_MARK)}
        # Saved in Windows-1252, or opened as if it were.
        forms |= {stored.encode("cp1252", "replace").decode("cp1252"), _misread(stored)}
        given = {*_spellings(text), unprotect(text)}
        return not set(map(_blurred, forms)).isdisjoint(map(_blurred, given))

    def explain(self, text: str) -> str:
        marked = mark_spaces(text)
        bare = marked.lstrip(SPACE_MARK)
        plain = " " * (len(marked) - len(bare)) + bare
        ids = self._pieces(plain.encode(errors="replace").decode())
        pieces = some([repr(self.texts.get(token_id, f"<{token_id}>")) for token_id in ids], 5)
        cause = f"is {len(ids)} tokens: {pieces}" if len(ids) > 1 else "is not in the vocabulary"
        near = dict.fromkeys((bare, marked.lower(), marked.title()))
        known = [spelling for spelling in near if self.find(spelling) is not None]
        return f"{quoted(text)} {cause}" + (f" ({known[0]!r} is one token)" if known else "")


def _spellings(text: str) -> list[str]:
    """The stored texts that text can mean, best first."""
    marked = mark_spaces(text)
    composed = unicodedata.normalize("NFC", marked)  # macOS writes é as two characters
    if marked.startswith(SPACE_MARK):
        return [marked, composed, text]
    return [marked, composed, SPACE_MARK + marked, SPACE_MARK + composed]


def _misread(text: str) -> str:
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode())


def _blurred(text: str) -> str | float:
    """What is left of text after a spreadsheet has made `7` of `007` and `TRUE` of `true`."""
    text = "".join(text.split())
    if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+", text):
        return float(text)
    return text.lower() if text.lower() in ("true", "false") else text
