"""How the texts of one list become tokens, and what is done with those that cannot."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nmph_db.errors import InputError
from nmph_db.inputs.items import ItemTable
from nmph_db.inputs.messages import fault_list, quoted, rows_named, some
from nmph_db.inputs.tokens import Spelt, TokenTable, mark_spaces
from nmph_db.records import SPACE_MARK, Item

KEEP_THEM = "To keep them as items of several tokens, pass --multi-token last."


class Skipped(NamedTuple):
    row: int
    text: str
    reason: str


@dataclass(frozen=True)
class Spelling:
    """The options `as_words`, `shared_words` and `multi_token`, for the model with `tokens`.

    With `shared_words`, `shared_with` has each model of the study by name, this one included.
    `stored` has the items of a run that is being extended.
    """

    tokens: TokenTable
    as_words: bool = False
    shared_with: Mapping[str, TokenTable] = field(default_factory=dict)
    multi_token: bool = False
    stored: Sequence[Item] = ()

    @cached_property
    def items(self) -> ItemTable:
        return ItemTable(self.tokens, self.stored)

    @property
    def skips(self) -> bool:
        return (self.as_words and not self.multi_token) or bool(self.shared_with)

    @property
    def unusable(self) -> str:
        """What is wrong with the text that `find` does not find."""
        return "cannot be an item" if self.multi_token else "is not one token"

    def spell(self, texts: Iterable[str]) -> tuple[dict[str, str], list[str]]:
        """The token text that each text of a list stands for, and remarks on doubtful ones."""
        distinct = list(dict.fromkeys(texts))
        remarks = _unseen_characters(distinct) if self.multi_token else []
        if not self.as_words:
            return {text: text for text in distinct}, remarks
        words = {text: _bare(text) for text in distinct}
        capitals = [word for word in words.values() if word.isupper()]
        others = [word for word in words.values() if word != word.upper()]
        # Text that all has the mark is a run's own tokens, as in an export, so its case is meant.
        is_marked = all(text.startswith(SPACE_MARK) for text in distinct)
        if capitals and not others and not is_marked:
            remarks.append("its words are all in capitals, and were read in lower case.")
            words = {text: word.lower() for text, word in words.items()}
        elif len(capitals) > len(others) > 0:
            remarks.append(
                "most of its words are in capitals, but they were not put in lower case, because "
                f"of {some([quoted(text) for text in others], 3)}."
            )
        elif changed := [word for word in capitals if word in ("TRUE", "FALSE")]:
            remarks.append(f"a spreadsheet may have put {' and '.join(changed)} in capitals.")
        if sum(text.startswith("Ġ") for text in distinct) > len(distinct) / 2:
            remarks.append("Ġ was read as a letter. If it marks a space, leave out --as-words.")
        return {text: SPACE_MARK + word for text, word in words.items()}, remarks

    def find(self, spelt: str, *, exact: bool = False) -> Spelt | None:
        if any(self._find(table, spelt, exact) is None for table in self.shared_with.values()):
            return None
        return self._find(self.tokens, spelt, exact)

    def _find(self, table: TokenTable, spelt: str, exact: bool) -> Spelt | None:
        if not self.multi_token:
            return table.one_token(spelt)
        return None if self._is_empty(spelt) else table.item(spelt, exact=exact)

    def _is_empty(self, spelt: str) -> bool:
        return not (_bare(spelt) if self.as_words else spelt)

    def explain(self, spelt: str, *, exact: bool = False) -> str:
        """Why `find` finds nothing."""
        if self._find(self.tokens, spelt, exact):
            models = self.shared_with.items()
            lacking = [name for name, table in models if not self._find(table, spelt, exact)]
            return f"{quoted(spelt)} {self.unusable} in {some(lacking)}"
        if not self.multi_token:
            return self.tokens.explain(spelt)
        if self._is_empty(spelt):
            return "it is empty"
        return self.tokens.explain_item(spelt, exact=exact)

    def remedy(self, remarks: Sequence[str], keep_them: str = KEEP_THEM) -> str:
        """What to do about a list with text that `find` does not find."""
        if self.skips:
            advice = " Note: ".join(["Nothing is left. Check --columns and --encoding.", *remarks])
        elif self.multi_token:
            advice = "Mend them, or remove their rows."
        else:
            advice = "Pass --as-words to read the list as ordinary words, or mend them."
        return advice if self.multi_token else f"{advice} {keep_them}"

    def refusal(
        self,
        source: str,
        unknown: Mapping[str, list[int]],
        remedy: str,
        unit: str = "row",
        *,
        exact: bool = False,
    ) -> InputError:
        """The error that lists texts that are not tokens, each with its rows and its pieces."""

        def worded(text: str) -> str:
            return f"{rows_named(unknown[text], unit)}: {self.explain(text, exact=exact)}"

        return fault_list(f"{source} has text that {self.unusable}", [*unknown], remedy, worded)

    def mixed_forms(self, items: Iterable[Sequence[tuple[str, int]]], noun: str) -> list[str]:
        """A remark if bare words became tokens both with and without a leading space.

        Each item is a pair or a word, as the spelt text and the id of each of its tokens.
        """
        counts, guessed = Counter[str](), set()
        for item in items:
            forms = [self.items.text(token_id).startswith(SPACE_MARK) for _, token_id in item]
            counts["spaced" if all(forms) else "mixed" if any(forms) else "unspaced"] += 1
            guessed |= {
                form
                for (text, _), form in zip(item, forms, strict=True)
                if text.isalpha() and not text.startswith("Ġ")
            }
        if len(guessed) < 2:
            return []
        kinds = [
            f"{counts[kind]:,} {kind}" for kind in ("unspaced", "mixed", "spaced") if counts[kind]
        ]
        return [
            f"some words became tokens with a leading space and some without ({noun}: "
            f"{', '.join(kinds)}), which a model treats differently. Pass --as-words to give "
            "every word the space that it has in running text."
        ]

    def skipped_remarks(
        self, skipped: Sequence[Skipped], total: int, noun: str, remedy: str = KEEP_THEM
    ) -> list[str]:
        if not skipped:
            return []
        return [
            f"skipped {len(skipped):,} of {total:,} {noun} for text that {self.unusable}, such as "
            f"{some([quoted(each.text) for each in skipped[:3]])}. `run.skipped()` lists them."
            + ("" if self.multi_token else f" {remedy}")
        ]


def _unseen_characters(texts: Iterable[str]) -> list[str]:
    """A no-break space or the like comes along with pasted text, and changes its tokens."""
    found = [quoted(text) for text in texts if text.strip() and not text.isprintable()]
    remark = f"characters that do not show were kept as part of {some(found, 3)}."
    return [remark] if found else []


def _bare(text: str) -> str:
    return mark_spaces(text).lstrip(SPACE_MARK)
