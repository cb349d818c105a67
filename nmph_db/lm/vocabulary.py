"""The text of each token, and the tokens that may serve as stimuli."""

import gzip
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from nmph_db.records import SPACE_MARK, Ints

_DATA = files("nmph_db") / "data"
_WORD = re.compile(r" ?([A-Za-z]{2,})")


def decode_tokens(tokenizer: Any, vocab_size: int) -> dict[int, str]:
    """What each token adds to a text. Embedding rows with no token are left out."""
    ids = sorted(index for index in set(tokenizer.get_vocab().values()) if index < vocab_size)
    # SentencePiece drops a space that opens a text, so decode each token after another one.
    anchor = tokenizer.encode("a", add_special_tokens=False)[-1:]
    head, *texts = tokenizer.batch_decode(
        [anchor, *([*anchor, index] for index in ids)], clean_up_tokenization_spaces=False
    )
    return {
        index: text.removeprefix(head)
        if "\ufffd" not in text
        else f"<{tokenizer.convert_ids_to_tokens(index)}>"
        for index, text in zip(ids, texts, strict=True)
    }


def exact_pieces(tokenizer: Any, text: str) -> list[int]:
    """The tokens that add just this text to a prompt, or none if the tokenizer cannot write it."""
    anchor = _encoded(tokenizer, "a")[-1:]
    head = tokenizer.decode(anchor, clean_up_tokenization_spaces=False)
    for ids in _readings(tokenizer, text):
        if tokenizer.decode([*anchor, *ids], clean_up_tokenization_spaces=False) == head + text:
            return ids
    return []


def _readings(tokenizer: Any, text: str) -> Iterator[list[int]]:
    """SentencePiece puts a space before a text. It may be the one wanted, or one too many."""
    yield _encoded(tokenizer, text)
    yield _encoded(tokenizer, text.removeprefix(" "))
    for before in "\n1.":
        start, ids = _encoded(tokenizer, before), _encoded(tokenizer, before + text)
        if ids[: len(start)] == start:
            yield ids[len(start) :]


def _encoded(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))


def shown(decoded: str) -> str:
    """A token's text with leading spaces visible, and without the NUL that PostgreSQL rejects."""
    rest = decoded.lstrip(" ")
    return SPACE_MARK * (len(decoded) - len(rest)) + rest.replace("\0", "␀")


def special_ids(tokenizer: Any) -> set[int]:
    added = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    return added | set(tokenizer.all_special_ids)


def word_ids(decoded: Mapping[int, str], special: Iterable[int], *, wordnet: bool = False) -> Ints:
    """Tokens of two or more ASCII letters that are neither special nor stop words."""
    stop_words = set((_DATA / "stop_words.txt").read_text().split())
    excluded = set(special)
    ids = [
        index
        for index, text in decoded.items()
        if index not in excluded
        and (match := _WORD.fullmatch(text))
        and match[1].lower() not in stop_words
        and (not wordnet or match[1].lower() in wordnet_lemmas())
    ]
    return np.array(sorted(ids), dtype=np.int64)


@cache
def wordnet_lemmas() -> frozenset[str]:
    return frozenset(gzip.decompress((_DATA / "wordnet.txt.gz").read_bytes()).decode().split())
