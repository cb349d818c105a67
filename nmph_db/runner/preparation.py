"""Check a request against its model and files, and resolve it into a run that can be stored."""

from __future__ import annotations

import hashlib
import json
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db import host
from nmph_db.config import RunConfig
from nmph_db.config.grid import LONG_GRID, fitting, prompt_length
from nmph_db.config.labels import check_label
from nmph_db.config.layers import resolve_layer
from nmph_db.config.options import BUILT_IN_VOCABULARIES
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.pairs import PairList, read_pairs, resolve_pairs
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.words import WordList, read_words, resolve_words
from nmph_db.records import ModelInfo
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
    return NewRun(
        request.name, fitted, info, identity.token_texts, eligible, words, supplied, origin
    )


def fit_to_model(config: RunConfig, info: ModelInfo, word_count: int) -> RunConfig:
    """Resolve the options that depend on the model, and refuse what is beyond it."""
    limit = info.max_positions
    grid = fitting(LONG_GRID, limit) if config.repetitions == "long" else config.grid
    most = max(*grid, *config.interference_repetitions)
    if limit is not None and prompt_length(most) > limit:
        raise InputError(
            f"{most:,} repetitions need {prompt_length(most):,} positions, and {info.name} has "
            f"{limit:,}. Use at most {(limit - 1) // 2:,} repetitions, or 'long'."
        )
    if word_count < 2 and (config.interference_sample or config.metric == "standardized"):
        raise InputError(f"{info.name} has too few word tokens to draw a sample from.")
    return config.replace(
        layer=resolve_layer(config.layer, info.layers),
        repetitions=grid,
        interference_sample=min(config.interference_sample, word_count),
    )


def _fingerprint(content: list[Any], kind: str) -> str:
    """Stands for a file in the config, so that runs compare by content and not by path."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return f"{len(content)} {kind} ({digest[:16]})"
