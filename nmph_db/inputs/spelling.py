"""How the texts of one list become tokens, and what is done with those that cannot."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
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

    @property
    def advice(self) -> str:
        return "" if self.multi_token else KEEP_THEM

    def spell(self, texts: Iterable[str]) -> tuple[dict[str, str], list[str]]:
        """The token text that each text of a list stands for, and remarks on doubtful ones."""
        distinct = list(dict.fromkeys(texts))
        remarks = []
        # A no-break space or the like comes along with pasted text, and changes its tokens.
        unseen = [quoted(text) for text in distinct if text.strip() and not text.isprintable()]
        if unseen and self.multi_token:
            remarks.append(f"characters that do not show were kept as part of {some(unseen, 3)}.")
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
        return "it is empty" if self._is_empty(spelt) else self.tokens.explain_item(spelt)

    def refusal(
        self, source: str, unknown: Mapping[str, list[int]], remedy: str, unit: str = "row"
    ) -> InputError:
        """The error that lists texts that are not tokens, each with its rows and its pieces."""
        faults = [f"{rows_named(unknown[text], unit)}: {self.explain(text)}" for text in unknown]
        return fault_list(f"{source} has text that {self.unusable}", faults, remedy)

    def skip_or_refuse(
        self, source: str, skipped: Sequence[Skipped], total: int, unit: str, advice: str
    ) -> str:
        """A remark on the rows of a list that `find` left out, if the options allow that."""
        if self.skips and len(skipped) < total:
            return (
                f"skipped {len(skipped):,} of {total:,} {unit}s for text that {self.unusable}, "
                f"such as {some([quoted(each.text) for each in skipped[:3]])}. `run.skipped()` "
                f"lists them. {advice}"
            ).rstrip()
        if self.skips:
            remedy = "Nothing is left. Check --columns and --encoding."
        elif self.multi_token:
            remedy = "Mend them, or remove their rows."
        else:
            remedy = "Pass --as-words to read the list as ordinary words, or mend them."
        faults = [f"{unit} {each.row}: {each.reason}" for each in skipped]
        cause = f"{source} has text that {self.unusable}"
        raise fault_list(cause, faults, f"{remedy} {advice}".rstrip())

    def mixed_forms(self, items: Iterable[Sequence[tuple[str, int]]], noun: str) -> list[str]:
        """A remark if bare words became tokens both with and without a leading space.

        Each item is a pair or a word, as the spelt text and the id of each of its tokens.
        """
        bare = (token_id for text, token_id in chain(*items) if text.isalpha() and text[0] != "Ġ")
        forms = Counter(self.items.text(token_id).startswith(SPACE_MARK) for token_id in bare)
        remark = (
            f"in its {noun}, {forms[True]:,} tokens got a leading space and {forms[False]:,} did "
            "not, which a model treats differently. Pass --as-words to give every word its space."
        )
        return [remark] if len(forms) > 1 else []


def _bare(text: str) -> str:
    return mark_spaces(text).lstrip(SPACE_MARK)
