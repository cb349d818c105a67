"""What can be known about a model without loading its weights."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto import modeling_auto
from transformers.utils import logging as transformers_logging

from nmph_db.errors import ModelError, NmphError
from nmph_db.lm import vocabulary
from nmph_db.lm.source import Source, first_line
from nmph_db.records import Ints, ModelInfo


@dataclass(frozen=True)
class Identity:
    source: Source
    info: ModelInfo
    tokenizer: Any

    @cached_property
    def _decoded(self) -> dict[int, str]:
        return vocabulary.decode_tokens(self.tokenizer, self.info.vocab_size)

    @cached_property
    def token_texts(self) -> dict[int, str]:
        return {index: vocabulary.shown(text) for index, text in self._decoded.items()}

    def word_ids(self, *, wordnet: bool = False) -> Ints:
        special = {*vocabulary.special_ids(self.tokenizer), self.info.bos_id}
        return vocabulary.word_ids(self._decoded, special, wordnet=wordnet)

    def pieces(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keep Transformers quiet, and report whatever it raises as one `ModelError`."""
    verbosity = transformers_logging.get_verbosity()
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging._tqdm_active = False  # the public switch would hide download bars too
    try:
        yield
    except NmphError:
        raise
    except Exception as error:
        raise ModelError(f"Cannot load {name}: {first_line(error)}") from error
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging._tqdm_active = had_bars


def identify(source: Source) -> Identity:
    with loading(source.name):
        config = AutoConfig.from_pretrained(source.name, **source.load_options)
        _require_causal(source.name, config)
        tokenizer = AutoTokenizer.from_pretrained(source.name, **source.load_options)
        if not tokenizer.encode("a", add_special_tokens=False):
            raise ModelError(f"{source.name} has no tokenizer files.")
        with torch.device("meta"):
            outline = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        text = config.get_text_config()
        bos_id, bos_source = _bos(source.name, tokenizer, text)
        spelling = json.dumps(sorted(tokenizer.get_vocab().items()))
        info = ModelInfo(
            name=source.name,
            commit_hash=source.commit_hash,
            architecture=config.model_type,
            layers=text.num_hidden_layers,
            hidden_size=text.hidden_size,
            vocab_size=text.vocab_size,
            parameters=outline.num_parameters(),
            max_positions=getattr(text, "max_position_embeddings", None),
            sliding_window=getattr(text, "sliding_window", None),
            tokenizer_hash=hashlib.sha256(spelling.encode()).hexdigest(),
            bos_id=bos_id,
            bos_source=bos_source,
        )
    return Identity(source, info, tokenizer)


def _require_causal(name: str, config: Any) -> None:
    kind = config.model_type
    masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if getattr(config, "is_encoder_decoder", False):
        found = "an encoder-decoder model"
    elif masked and not getattr(config, "is_decoder", False):
        found = "an encoder model"
    elif kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        found = "not a causal language model"
    else:
        return
    raise ModelError(
        f"{name} ({kind}) is {found}. The experiment needs a causal language model, such as "
        "HuggingFaceTB/SmolLM2-135M."
    )


def _bos(name: str, tokenizer: Any, config: Any) -> tuple[int, str]:
    for origin, token in (
        ("tokenizer", tokenizer.bos_token_id),
        ("config", getattr(config, "bos_token_id", None)),
        ("eos", tokenizer.eos_token_id),
        ("eos", getattr(config, "eos_token_id", None)),
    ):
        first = token[0] if isinstance(token, list) and token else token
        if isinstance(first, int) and 0 <= first < config.vocab_size:
            return first, origin
    raise ModelError(f"{name} has neither a BOS nor an EOS token to start a prompt with.")
