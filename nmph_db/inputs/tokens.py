"""From the text that a user writes to a model's tokens."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from nmph_db.config.limits import MAX_ITEM_TOKENS
from nmph_db.inputs.messages import quoted, some
from nmph_db.records import SPACE_MARK
from nmph_db.spreadsheet import unprotect

NUL_MARK = "␀"
SPREADSHEET_ERROR = re.compile(r"#(NAME\?|(ERROR|VALUE|DIV/0|REF|NUM|NULL|SPILL|CALC)!)|Err:\d+")


def trim(text: str) -> str:
    """Text without the space around it, unless it is a token such as a line break or `;\\n`."""
    if any(map(str.isalnum, text)):
        return text.strip()
    return text if re.search(r"[\t\r\n]", text) else text.strip(" ")


def mark_spaces(text: str) -> str:
    """Text as stored, where each leading space is `▁`."""
    return _marked(text, f" {SPACE_MARK}").replace("\0", NUL_MARK)


def _marked(text: str, spaces: str) -> str:
    rest = text.lstrip(spaces)
    return SPACE_MARK * (len(text) - len(rest)) + rest


class Spelt(NamedTuple):
    """An item's tokens, and its text as stored."""

    tokens: tuple[int, ...]
    text: str


class TokenTable:
    """A model's tokens. `texts` gives each id's stored text, and `pieces` tokenises plain text.

    >>> tokens = TokenTable({0: "cat", 1: "▁cat", 2: "▁dog"}, pieces=lambda text: [])
    >>> [tokens.find(text) for text in ("cat", "Ġcat", "dog", "Dog")]
    [0, 1, 2, None]
    """

    def __init__(
        self,
        texts: Mapping[int, str],
        pieces: Callable[[str], list[int]],
        special: Collection[int] = (),
        vocab_size: int | None = None,
    ) -> None:
        self.texts = texts
        self.vocab_size = max(texts) + 1 if vocab_size is None else vocab_size
        self._tokenise = pieces
        self._special = special

    @cached_property
    def _ids(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for token_id, text in self.texts.items():
            ids[text].append(token_id)
        return dict(ids)

    def _pieces(self, plain: str) -> list[int]:
        is_unicode = plain == plain.encode(errors="ignore").decode()
        return self._tokenise(plain) if is_unicode else []

    def find(self, text: str) -> int | None:
        """The id of a token. Bare text means the token with a leading space if no other exists."""
        for spelling in _spellings(text):
            if spelling in self._ids:
                return self._choose(spelling, self._ids[spelling])
        return None

    def one_token(self, text: str) -> Spelt | None:
        token_id = self.find(text)
        return None if token_id is None else Spelt((token_id,), self.texts[token_id])

    def is_one_token(self, text: str) -> bool:
        """As it stands, with no space added."""
        return _spellings(text)[0] in self._ids

    def item(self, text: str, *, exact: bool = False) -> Spelt | None:
        """Text of any length up to the limit. If `exact`, bare text never gains a space."""
        spelt = self._spelt(text, exact)
        return None if self._fault(spelt.tokens) else spelt

    def _spelt(self, text: str, exact: bool) -> Spelt:
        token = self.one_token(text)
        if token and (not exact or token.text == mark_spaces(text)):
            return token
        plain = unicodedata.normalize("NFC", _plain(text))
        return Spelt(tuple(self._pieces(plain)), mark_spaces(plain))

    def _fault(self, tokens: tuple[int, ...]) -> str:
        if not tokens or not all(token in self.texts for token in tokens):
            return "holds characters that the tokenizer does not know, or changes"
        if special := [self.texts[token] for token in tokens if token in self._special]:
            return f"holds the special token {special[0]!r}"
        if len(tokens) > MAX_ITEM_TOKENS:
            return f"is {len(tokens):,} tokens, over the limit of {MAX_ITEM_TOKENS}"
        return ""

    def explain_item(self, text: str) -> str:
        """Why `item` finds nothing."""
        return f"{quoted(text)} {self._fault(self._spelt(text, True).tokens)}"

    def _choose(self, text: str, ids: list[int]) -> int:
        """Of ids with one text, the tokenizer's own choice. The other is a byte fallback."""
        if len(ids) == 1:
            return ids[0]
        # Failing that, the higher: byte fallbacks come early in a vocabulary.
        return max(set(ids).intersection(self._pieces(_plain(text))) or ids)

    def agrees(self, token_id: int, text: str) -> bool:
        """Whether text can stand for an id, allowing for what a spreadsheet does to text."""
        stored = self.texts[token_id]
        if stored == text or SPREADSHEET_ERROR.fullmatch(text):
            return True
        forms = {stored, stored.removeprefix(SPACE_MARK)}
        forms.add(stored.encode("cp1252", "replace").decode("cp1252"))  # as Excel's plain CSV
        given = {*_spellings(text), unprotect(text)}
        return not set(map(_blurred, forms)).isdisjoint(map(_blurred, given))

    def explain(self, text: str) -> str:
        """Why `find` finds nothing."""
        marked = mark_spaces(text)
        bare = marked.lstrip(SPACE_MARK)
        ids = self._pieces(_plain(text))
        pieces = some([repr(self.texts.get(token_id, f"<{token_id}>")) for token_id in ids], 5)
        cause = f"is {len(ids)} tokens: {pieces}" if len(ids) > 1 else "is not in the vocabulary"
        near = dict.fromkeys((bare, marked.lower(), marked.title()))
        known = [spelling for spelling in near if self.find(spelling) is not None]
        return f"{quoted(text)} {cause}" + (f" ({known[0]!r} is one token)" if known else "")


def _plain(text: str) -> str:
    """Text as the tokenizer reads it, with no marks."""
    return mark_spaces(text).replace(SPACE_MARK, " ").replace(NUL_MARK, "\0")


def _spellings(text: str) -> list[str]:
    """The stored texts that text can mean, best first."""
    marked = mark_spaces(text)
    composed = unicodedata.normalize("NFC", marked)  # macOS writes é as two characters
    if marked.startswith(SPACE_MARK):
        return [marked, composed, text]
    if marked.startswith("Ġ"):  # a space in a list of tokens, but a letter in Maltese
        return [_marked(marked, "Ġ"), _marked(composed, "Ġ"), marked, SPACE_MARK + marked]
    return [marked, composed, SPACE_MARK + marked, SPACE_MARK + composed]


def _blurred(text: str) -> str | float:
    """What is left of text after a spreadsheet has made `7` of `007` and `TRUE` of `true`."""
    text = "".join(text.split())
    if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+", text):
        return float(text)
    return text.lower() if text.lower() in ("true", "false") else text
