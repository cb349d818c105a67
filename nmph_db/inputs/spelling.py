"""How the texts of one list become tokens, and what is done with those that are not one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nmph_db.config.options import MAX_LISTED_FAULTS
from nmph_db.errors import InputError
from nmph_db.inputs.messages import fault_list, quoted, rows_named, some
from nmph_db.inputs.tokens import TokenTable, mark_spaces
from nmph_db.records import SPACE_MARK


class Skipped(NamedTuple):
    row: int
    text: str
    reason: str


@dataclass(frozen=True)
class Spelling:
    """The options `as_words` and `shared_words`, for the model whose tokens are `tokens`.

    With `shared_words`, `shared_with` has each model of the study by name, this one included.
    """

    tokens: TokenTable
    as_words: bool = False
    shared_with: Mapping[str, TokenTable] = field(default_factory=dict)

    @property
    def skips(self) -> bool:
        return self.as_words or bool(self.shared_with)

    def spell(self, texts: Iterable[str]) -> tuple[dict[str, str], list[str]]:
        """The token text that each text of a list stands for, and remarks on capitals."""
        distinct = list(dict.fromkeys(texts))
        if not self.as_words:
            return {text: text for text in distinct}, []
        capitals = [text for text in distinct if _bare(text).isupper()]
        others = [text for text in distinct if _bare(text) != _bare(text).upper()]
        lower, remarks = bool(capitals) and not others, []
        if lower:
            remarks.append("its words are all in capitals, and were read in lower case.")
        elif len(capitals) > len(others):
            remarks.append(
                "most of its words are in capitals, but they were not put in lower case, because "
                f"of {some([quoted(text) for text in others], 3)}."
            )
        elif changed := [text for text in capitals if text in ("TRUE", "FALSE")]:
            remarks.append(f"a spreadsheet may have put {' and '.join(changed)} in capitals.")
        words = {text: _bare(text).lower() if lower else _bare(text) for text in distinct}
        return {text: SPACE_MARK + word for text, word in words.items()}, remarks

    def find(self, spelt: str) -> int | None:
        if any(table.find(spelt) is None for table in self.shared_with.values()):
            return None
        return self.tokens.find(spelt)

    def explain(self, spelt: str) -> str:
        """Why `find` finds nothing."""
        if self.tokens.find(spelt) is None:
            return self.tokens.explain(spelt)
        lacking = [name for name, table in self.shared_with.items() if table.find(spelt) is None]
        return f"{quoted(spelt)} is not one token in {some(lacking)}"

    def refusal(
        self, source: str, unknown: Mapping[str, list[int]], remedy: str, unit: str = "row"
    ) -> InputError:
        """The error that lists texts that are not tokens, each with its rows and its pieces."""
        faults = [
            f"{rows_named(rows, unit)}: {self.explain(text)}" if index < MAX_LISTED_FAULTS else ""
            for index, (text, rows) in enumerate(unknown.items())
        ]
        return fault_list(f"{source} has text that is not one token", faults, remedy)

    def mixed_forms(self, items: Iterable[Sequence[tuple[str, int]]], noun: str) -> list[str]:
        """A remark if bare words became tokens both with and without a leading space.

        Each item is a pair or a word, as the spelt text and the id of each of its tokens.
        """
        counts, guessed = Counter[str](), set()
        for item in items:
            forms = [self.tokens.texts[token_id].startswith(SPACE_MARK) for _, token_id in item]
            counts["spaced" if all(forms) else "mixed" if any(forms) else "unspaced"] += 1
            guessed |= {
                form
                for (text, _), form in zip(item, forms, strict=True)
                if text.isalpha() and text == _bare(text)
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


def skipped_remarks(skipped: Sequence[Skipped], total: int, noun: str) -> list[str]:
    if not skipped:
        return []
    return [
        f"skipped {len(skipped):,} of {total:,} {noun} for text that is not one token, such as "
        f"{some([quoted(each.text) for each in skipped[:3]])}. `run.skipped()` lists them."
    ]


def _bare(text: str) -> str:
    return mark_spaces(text).lstrip(SPACE_MARK)
