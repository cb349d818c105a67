"""Check a request against its model and files, and resolve it into a run that can be stored."""

from __future__ import annotations

import hashlib
import json
import socket
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db import host
from nmph_db.config import METRICS, STRATEGIES, RunConfig
from nmph_db.config.labels import check_label
from nmph_db.config.options import BUILT_IN_VOCABULARIES
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.designs import spelt_symbols, with_files_read
from nmph_db.inputs.pairs import PairList, read_pairs, resolve_pairs
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.words import WordList, read_words, resolve_words
from nmph_db.records import PairTokens
from nmph_db.runner.fitting import check_heads, check_pairs_suffice, fit_to_model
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
    def read(cls, options: Mapping[str, Any]) -> Request:
        """`options` are those of `RunConfig`, and `name`, which defaults to the model's."""
        rest = dict(options)
        name, pairs = rest.pop("name", None), rest.get("pairs")
        if not isinstance(pairs, str | Path | None):
            rest["pairs"] = "given in Python"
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
            words = read_words(config.vocabulary)
        return cls(name, config, None if pairs is None else read_pairs(pairs), words)


def resolve(request: Request, identity: Identity) -> NewRun:
    config, info = request.config, identity.info
    tokens = TokenTable(identity.token_texts, identity.pieces)
    changes: dict[str, Any] = {"model": info.name}
    origin: dict[str, Any] = {
        "user": host.user_name(),
        "host": socket.gethostname(),
        "versions": host.versions(),
        "search_traits": asdict(STRATEGIES[config.strategy].traits),
        "metric_traits": asdict(METRICS[config.metric].traits),
    }
    notices: list[str] = []
    words = identity.word_ids()
    eligible = identity.word_ids(wordnet=True) if config.vocabulary == "wordnet" else words
    if request.words is not None:
        listed = resolve_words(request.words, tokens)
        eligible = np.array(listed.ids, np.int64)
        notices += listed.notices
        origin["vocabulary_source"] = config.vocabulary
        changes["vocabulary"] = _fingerprint(listed.ids, "listed words")
    supplied = []
    if request.pairs is not None:
        resolved = resolve_pairs(request.pairs, tokens)
        supplied = resolved.pairs
        notices += resolved.notices
        origin |= {"pairs_source": config.pairs, "extra_columns": resolved.extra_columns}
        changes["pairs"] = _fingerprint(supplied, "supplied pairs")
    elif len(eligible) < 2:
        raise InputError(
            f"The vocabulary {config.vocabulary!r} leaves {len(eligible)} of this model's tokens, "
            "too few to search."
        )
    fitted = fit_to_model(config.replace(**changes), info, len(words))
    if fitted.interference_sample < config.interference_sample:
        notices.append(f"The interference sample is all of the model's {len(words):,} words.")
    origin["notices"] = notices
    check_pairs_suffice(fitted, [PairTokens(*pair[:3]) for pair in supplied], words)
    if fitted.scores_heads:
        check_heads(fitted, identity, len(words))
    symbols = spelt_symbols(fitted.designs, supplied, tokens)
    return NewRun(
        request.name, fitted, info, identity.token_texts, eligible, words, supplied, origin, symbols
    )


def _fingerprint(content: list[Any], kind: str) -> str:
    """Stands for a file in the config, so that runs compare by content and not by path."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return f"{len(content)} {kind} ({digest[:16]})"
