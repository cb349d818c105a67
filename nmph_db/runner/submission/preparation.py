"""Check a request against its model and files, and resolve it into a run that can be stored."""

from __future__ import annotations

import hashlib
import json
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db import host
from nmph_db.config import RunConfig
from nmph_db.config.labels import check_label
from nmph_db.config.options import BUILT_IN_VOCABULARIES, RUN_PREFIX
from nmph_db.config.symbols import is_literal
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.designs import Numbered, spelt_symbols, with_files_read
from nmph_db.inputs.extras import clean_text
from nmph_db.inputs.pairs import PairList, pairs_label, read_pairs, resolve_pairs
from nmph_db.inputs.spelling import Skipped, Spelling
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.words import WordList, read_words, resolve_words
from nmph_db.records import SPACE_MARK, Ints, PairTokens, Row
from nmph_db.runner.submission.fitting import (
    check_factors,
    check_heads,
    check_pairs_suffice,
    check_probes,
    check_words_suffice,
    fit_to_model,
    room_of,
)
from nmph_db.runner.submission.opening import opening_of, template_notices
from nmph_db.runner.submission.pair_sources import by_text, draw_participants, pairs_of
from nmph_db.store.queries.coverage import other_comparisons
from nmph_db.store.queries.lists import DIGESTS
from nmph_db.store.queries.view import SKIPPED_ROWS, RunView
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
            words = read_words(config.vocabulary, config.encoding)
        for option in ("shared_words", "encoding"):
            if getattr(config, option) and pairs is None and words is None:
                raise InputError(f"{option} needs a list: pairs, or a file as the vocabulary.")
        quotes = any(map(is_literal, (s for design in config.designs for s in design.symbols)))
        if config.multi_token and config.searches and not quotes:
            raise InputError(
                "multi_token needs pairs or participants: a search uses single tokens."
            )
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
    return TokenTable(
        identity.token_texts, identity.pieces, identity.special_ids, identity.info.vocab_size
    )


@dataclass
class _Draft:
    """What reading a run's lists adds to its options and to its record of its origin."""

    changes: dict[str, Any]
    origin: dict[str, Any]
    notices: list[str]
    skipped: dict[str, list[Skipped]] = field(default_factory=lambda: {"pairs": [], "words": []})


def resolve(
    request: Request,
    identity: Identity,
    study: Sequence[Identity] = (),
    earlier: RunView | None = None,
) -> NewRun:
    """`study` has the models whose words the run shares, if it asks for `shared_words`.

    A request that repeats an `earlier` run has the defaults that held when that was made.
    """
    if earlier:
        defaults, given = earlier.row.origin.get("former_defaults", {}), request.config
        unsaid = {name: defaults[name] for name in defaults.keys() - given.model_fields_set}
        request = replace(request, config=given.replace(**unsaid))
    config, info, words = request.config, identity.info, identity.word_ids()
    sharing = [identity, *study] if config.shared_words else []
    tables = {each.info.name: token_table(each) for each in sharing}
    several = bool(config.multi_token) and not config.searches
    spelling = Spelling(token_table(identity), config.as_words, tables, several)
    # A list is known by its content, so the way in which it was read is no part of the config.
    changes = {"model": info.name, "columns": None, "encoding": None}
    draft = _Draft(changes, _origin(config, identity, earlier), template_notices(config, identity))
    eligible = _vocabulary(request, identity, spelling, draft)
    supplied = _pairs(request, [identity, *sharing], eligible, spelling, draft)
    symbols, of_designs = spelt_symbols(config.designs, supplied, spelling)
    rows: list[Row] = [*spelling.items.added, *symbols]
    texts, origin = identity.token_texts, draft.origin
    new = NewRun(request.name, config, info, texts, eligible, words, supplied.pairs, origin, rows)
    room = room_of(new, spelling.items)
    fitted = fit_to_model(config.replace(**draft.changes), info, len(words), room)
    if fitted.interference_sample < config.interference_sample:
        draft.notices.append(f"The interference sample is all of the model's {len(words):,} words.")
    check_pairs_suffice(fitted, [PairTokens(*pair[:3]) for pair in supplied.pairs])
    check_words_suffice(fitted, len(eligible), len(words), origin["fills_from_vocabulary"])
    check_factors(fitted, origin.get("extra_columns", []))
    check_probes(fitted, room, len(supplied.pairs))
    if fitted.scores_heads:
        check_heads(fitted, identity, len(words))
    origin["notices"] = [*draft.notices, *of_designs, *other_comparisons(fitted.designs)]
    origin["skipped"] = {kind: len(listed) for kind, listed in draft.skipped.items()}
    origin[SKIPPED_ROWS] = [
        (row, clean_text(text), reason, kind)
        for kind, listed in draft.skipped.items()
        for row, text, reason in listed
    ]
    return replace(new, config=fitted, room=room)


def _origin(config: RunConfig, identity: Identity, earlier: RunView | None) -> dict[str, Any]:
    has_own_words = config.as_words or config.vocabulary != "words"
    return {
        "user": host.user_name(),
        "host": socket.gethostname(),
        "versions": host.versions(),
        "opening": earlier.opening if earlier else opening_of(config, identity),
        "fills_from_vocabulary": earlier.fills_from_vocabulary if earlier else has_own_words,
        **{key: value for key in ("columns", "encoding") if (value := getattr(config, key))},
    }


def _vocabulary(request: Request, identity: Identity, spelling: Spelling, draft: _Draft) -> Ints:
    config = request.config
    if request.words is None:
        if config.as_words:
            return _whole_words(identity)
        return identity.word_ids(wordnet=config.vocabulary == "wordnet")
    listed = resolve_words(request.words, spelling, config.searches)
    draft.notices += listed.notices
    draft.skipped["words"] = listed.skipped
    draft.origin["vocabulary_source"] = config.vocabulary
    draft.origin[DIGESTS["vocabulary"]] = _digest(sorted({w for _, w in request.words.words}))
    content = list(map(spelling.items.content, listed.ids))
    draft.changes["vocabulary"] = _fingerprint(content, "listed words")
    return np.array(listed.ids, np.int64)


def _whole_words(identity: Identity) -> Ints:
    """A token with a leading space may be only the start of a word, so WordNet must have it."""
    ids, texts = identity.word_ids(wordnet=True), identity.token_texts
    return ids[[texts[each].startswith(SPACE_MARK) and texts[each].islower() for each in ids]]


def _pairs(
    request: Request, models: Sequence[Identity], eligible: Ints, spelling: Spelling, draft: _Draft
) -> Numbered:
    config, given, items = request.config, request.pairs, spelling.items
    if config.participants:
        drawn = draw_participants(config.participants, eligible, items.text, config.seed)
        return Numbered(drawn, range(len(drawn)), "pair")
    if given is None:
        if len(eligible) < 2:
            raise InputError(
                f"The vocabulary {config.vocabulary!r} leaves {len(eligible)} of this model's "
                "tokens, too few to search."
            )
        return Numbered([], [], "row")
    draft.origin[DIGESTS["pairs"]] = _digest([pair[1:] for pair in given.pairs])
    tokenizers = {each.info.tokenizer_hash for each in models}
    if given.tokenizer_hash and (config.as_words or tokenizers != {given.tokenizer_hash}):
        given = by_text(given)
    resolved = resolve_pairs(given, spelling)
    draft.notices += resolved.notices
    draft.skipped["pairs"] = resolved.skipped
    draft.origin |= {"pairs_source": config.pairs, "extra_columns": resolved.extra_columns}
    content = [(n, items.content(x), items.content(y), own) for n, x, y, own in resolved.pairs]
    draft.changes["pairs"] = _fingerprint(content, "supplied pairs")
    return Numbered(resolved.pairs, resolved.rows, given.unit)


def _digest(content: list[Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _fingerprint(content: list[Any], kind: str) -> str:
    """Stands for a file in the config, so that runs compare by content and not by path."""
    return f"{len(content)} {kind} ({_digest(content)})"
