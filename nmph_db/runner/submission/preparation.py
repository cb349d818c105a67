"""Check a request against its model and files, and resolve it into a run that can be stored."""

from __future__ import annotations

import hashlib
import json
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db import host
from nmph_db.config import METRICS, STRATEGIES, RunConfig
from nmph_db.config.labels import check_label
from nmph_db.config.options import BUILT_IN_VOCABULARIES, RUN_PREFIX
from nmph_db.config.room import Room
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.designs import Numbered, spelt_symbols, with_files_read
from nmph_db.inputs.extras import clean_text
from nmph_db.inputs.pairs import PairList, pairs_label, read_pairs, resolve_pairs
from nmph_db.inputs.spelling import Skipped, Spelling
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.words import WordList, read_words, resolve_words
from nmph_db.records import PairTokens
from nmph_db.runner.submission.fitting import check_heads, check_pairs_suffice, fit_to_model
from nmph_db.runner.submission.opening import opening_of, template_notices
from nmph_db.runner.submission.run_pairs import by_text, pairs_of
from nmph_db.store.queries.design_warnings import other_comparisons
from nmph_db.store.queries.lists import DIGESTS, SKIPPED_ROWS
from nmph_db.store.queries.view import RunView
from nmph_db.store.writing.runs import NewRun

if TYPE_CHECKING:
    from nmph_db.lm.identity import Identity


@dataclass(frozen=True)
class Request:
    """A run as it was asked for, checked as far as is possible without its model."""

    name: str
    config: RunConfig
    pairs: PairList | None
    words: WordList | None

    @classmethod
    def read(
        cls, options: Mapping[str, Any], find_run: Callable[[str], RunView] | None = None
    ) -> Request:
        """`options` are those of `RunConfig`, and `name`, which defaults to the model's.

        `find_run` gives the run that `pairs="run:NAME"` names.
        """
        rest = dict(options)
        name, pairs = rest.pop("name", None), rest.get("pairs")
        rest["pairs"] = (
            RUN_PREFIX + pairs.name if isinstance(pairs, RunView) else pairs_label(pairs)
        )
        if "designs" in rest:
            rest["designs"] = with_files_read(rest["designs"])
        config = RunConfig.create(**rest)
        name = check_label(Path(config.model).name if name is None else name, "run name")
        words = None
        if config.vocabulary not in BUILT_IN_VOCABULARIES:
            if not Path(config.vocabulary).expanduser().exists():
                raise InputError(
                    f"The vocabulary {config.vocabulary!r} is not words, wordnet or an existing "
                    f"file.{did_you_mean(config.vocabulary, BUILT_IN_VOCABULARIES)}"
                )
            words = read_words(config.vocabulary, config.encoding, config.as_words)
        for option in ("as_words", "shared_words", "encoding"):
            if getattr(config, option) and pairs is None and words is None:
                raise InputError(f"{option} needs a list: pairs, or a file as the vocabulary.")
        return cls(name, config, _read_pairs(pairs, config, find_run), words)


def _read_pairs(
    source: object, config: RunConfig, find_run: Callable[[str], RunView] | None
) -> PairList | None:
    if isinstance(source, str) and source.startswith(RUN_PREFIX) and not os.path.isfile(source):  # noqa: PTH113  (it never raises)
        if find_run is None:
            raise InputError(f"{source} needs the store that holds that run.")
        source = find_run(source.removeprefix(RUN_PREFIX))
    if config.columns and isinstance(source, RunView | None):
        raise InputError("columns needs pairs from a file or a DataFrame.")
    if source is None:
        return None
    if isinstance(source, RunView):
        return pairs_of(source)
    return read_pairs(source, config.columns or (), config.encoding, config.as_words)


def token_table(identity: Identity) -> TokenTable:
    return TokenTable(identity.token_texts, identity.pieces)


def resolve(request: Request, identity: Identity, study: Sequence[Identity] = ()) -> NewRun:
    """`study` has the models whose words the run shares, if it asks for `shared_words`."""
    config, info = request.config, identity.info
    sharing = [identity, *study] if config.shared_words else []
    tables = {each.info.name: token_table(each) for each in sharing}
    spelling = Spelling(token_table(identity), config.as_words, tables)
    # A list is known by its content, so the way in which it was read is no part of the config.
    changes: dict[str, Any] = {"model": info.name, "columns": None, "encoding": None}
    origin: dict[str, Any] = {
        "user": host.user_name(),
        "host": socket.gethostname(),
        "versions": host.versions(),
        "search_traits": asdict(STRATEGIES[config.strategy].traits),
        "metric_traits": asdict(METRICS[config.metric].traits),
    }
    origin |= {key: value for key in ("columns", "encoding") if (value := getattr(config, key))}
    opening = opening_of(config, identity)
    origin |= {"opening": opening, "has_chat_template": identity.has_chat_template}
    notices = template_notices(config, identity)
    skipped: dict[str, list[Skipped]] = {"pairs": [], "words": []}
    words = identity.word_ids()
    eligible = identity.word_ids(wordnet=True) if config.vocabulary == "wordnet" else words
    if request.words is not None:
        listed = resolve_words(request.words, spelling)
        eligible = np.array(listed.ids, np.int64)
        notices += listed.notices
        skipped["words"] = listed.skipped
        origin["vocabulary_source"] = config.vocabulary
        origin[DIGESTS["vocabulary"]] = _digest(sorted({word for _, word in request.words.words}))
        changes["vocabulary"] = _fingerprint(listed.ids, "listed words")
    supplied = Numbered([], [], "row")
    if given := request.pairs:
        origin[DIGESTS["pairs"]] = _digest([pair[1:] for pair in given.pairs])
        tokenizers = {each.info.tokenizer_hash for each in (identity, *sharing)}
        if given.tokenizer_hash and (config.as_words or tokenizers != {given.tokenizer_hash}):
            given = by_text(given)
        resolved = resolve_pairs(given, spelling)
        supplied = Numbered(resolved.pairs, resolved.rows, given.unit)
        notices += resolved.notices
        skipped["pairs"] = resolved.skipped
        origin |= {"pairs_source": config.pairs, "extra_columns": resolved.extra_columns}
        changes["pairs"] = _fingerprint(resolved.pairs, "supplied pairs")
    elif len(eligible) < 2:
        raise InputError(
            f"The vocabulary {config.vocabulary!r} leaves {len(eligible)} of this model's tokens, "
            "too few to search."
        )
    room = Room(info.max_positions, len(opening))
    fitted = fit_to_model(config.replace(**changes), info, len(words), room)
    if fitted.interference_sample < config.interference_sample:
        notices.append(f"The interference sample is all of the model's {len(words):,} words.")
    check_pairs_suffice(fitted, [PairTokens(*pair[:3]) for pair in supplied.pairs])
    if fitted.scores_heads:
        check_heads(fitted, identity, len(words))
    symbols, of_designs = spelt_symbols(fitted.designs, supplied, spelling)
    origin["notices"] = [*notices, *of_designs, *other_comparisons(fitted.designs)]
    origin["skipped"] = {kind: len(rows) for kind, rows in skipped.items()}
    origin[SKIPPED_ROWS] = [
        (row, clean_text(text), reason, kind)
        for kind, rows in skipped.items()
        for row, text, reason in rows
    ]
    texts = identity.token_texts
    return NewRun(
        request.name, fitted, info, texts, eligible, words, supplied.pairs, origin, symbols, room
    )


def _digest(content: list[Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _fingerprint(content: list[Any], kind: str) -> str:
    """Stands for a file in the config, so that runs compare by content and not by path."""
    return f"{len(content)} {kind} ({_digest(content)})"
