"""What can be known about a model without loading its weights."""

from __future__ import annotations

import copy
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.models.auto import modeling_auto
from transformers.utils import logging as transformers_logging

from nmph_db.errors import ModelError, NmphError
from nmph_db.lm import vocabulary
from nmph_db.lm.hub_kernels import without_hub_kernels
from nmph_db.lm.source import CONFIG, Source, first_line, read_json
from nmph_db.records import Ints, ModelInfo

# The names under which configs give their context length, most common first.
_LIMIT_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "max_target_positions",
    "max_sequence_length",
    "max_seq_length",
    "model_max_length",
    "context_length",
    "seq_length",
    "seq_len",
    "n_ctx",
)
# The names under which they give a number of parallel residual streams.
_STREAM_KEYS = ("altup_num_inputs", "hc_mult")
# What a config may prefer about the form of a pass, which is no part of the model itself.
_PASS_SETTINGS = {
    "return_dict": True,
    "torchscript": False,
    "output_attentions": False,
    "output_hidden_states": False,
    "output_router_logits": False,
    "tie_last_hidden_states": True,  # the last layer is the one after the final norm
    "chunk_size_feed_forward": 0,
    "_attn_implementation": None,
    "_experts_implementation": None,
}
# Some chat templates ask for today's date, with which equal configs would give different prompts.
_CHAT_DATE = datetime(2026, 1, 1)
_ASKS_FOR_DATE = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


@dataclass(frozen=True)
class Identity:
    source: Source
    info: ModelInfo
    config: Any
    tokenizer: Any

    @cached_property
    def _decoded(self) -> dict[int, str]:
        return vocabulary.decode_tokens(self.tokenizer, self.info.vocab_size)

    @cached_property
    def token_texts(self) -> dict[int, str]:
        return {index: vocabulary.shown(text) for index, text in self._decoded.items()}

    def word_ids(self, *, wordnet: bool = False) -> Ints:
        return vocabulary.word_ids(self._decoded, self.special_ids, wordnet=wordnet)

    @cached_property
    def special_ids(self) -> frozenset[int]:
        return frozenset({*vocabulary.special_ids(self.tokenizer), self.info.bos_id})

    @cached_property
    def unknown_ids(self) -> frozenset[int]:
        """GPT-2 and others need no such token, and give its name to their end of text."""
        tokenizer = self.tokenizer
        others = {None, self.info.bos_id, tokenizer.eos_token_id}
        return frozenset({tokenizer.unk_token_id} - others)

    @property
    def has_chat_template(self) -> bool:
        return bool(getattr(self.tokenizer, "chat_template", None))

    def as_chat(self, text: str) -> str:
        """Text as the user's turn, and the start of the assistant's."""
        with loading(f"the chat template of {self.info.name}"):
            dated = _ASKS_FOR_DATE.sub(
                lambda call: repr(_CHAT_DATE.strftime(call["format"])),
                self.tokenizer.get_chat_template(),
            )
            chat = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": text}],
                chat_template=dated,
                add_generation_prompt=True,
                tokenize=False,
                strftime_now=None,  # so that any other way of asking for the date fails
                enable_thinking=False,
                thinking=False,  # the same, in DeepSeek's and Granite's templates
            )
        return str(chat)

    def pieces(self, text: str) -> list[int]:
        """Of text that stands inside a prompt."""
        return vocabulary.exact_pieces(self.tokenizer, text)

    def encode(self, text: str) -> list[int]:
        """Of text that opens a prompt."""
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keep Transformers quiet and away from the hub's kernels, and report its errors as ours."""
    verbosity = transformers_logging.get_verbosity()
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging._tqdm_active = False  # the public switch would hide download bars too
    try:
        with without_hub_kernels():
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
        folder = source.folder()
        config = read_config(source.name, folder)
        tokenizer = read_tokenizer(folder)
        _check_tokenizer(source.name, tokenizer)
        text = config.get_text_config()
        bos_id, bos_source = _bos(source.name, tokenizer, text, read_json(folder / CONFIG))
        info = ModelInfo(
            name=source.name,
            commit_hash=source.commit_hash,
            architecture=config.model_type,
            layers=text.num_hidden_layers,
            hidden_size=text.hidden_size,
            vocab_size=text.vocab_size,
            parameters=outline(config).num_parameters(),
            max_positions=_max_positions(text),
            sliding_window=getattr(text, "sliding_window", None),
            tokenizer_hash=vocabulary_hash(tokenizer),
            bos_id=bos_id,
            bos_source=bos_source,
        )
    return Identity(source, info, config, tokenizer)


def read_tokenizer(folder: Path) -> Any:
    # With mistral-common installed, the default would be a tokenizer with other methods.
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False, mistral_format=False)


def vocabulary_hash(tokenizer: Any) -> str:
    return hashlib.sha256(json.dumps(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()


def _check_tokenizer(name: str, tokenizer: Any) -> None:
    """Transformers builds one from no files, or as the wrong class, without an error."""
    ids = tokenizer.encode("a b", add_special_tokens=False)
    if not ids:
        raise ModelError(f"{name} has no tokenizer files.")
    if (text := tokenizer.decode(ids)).strip() != "a b":
        raise ModelError(
            f"The tokenizer of {name} turns 'a b' into {text!r}, so it would garble the prompts. "
            "Its tokenizer_config.json may name the wrong class. Try a newer Transformers."
        )


def read_config(name: str, folder: Path) -> Any:
    """The model's config, if the experiment can use such a model."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    _require_causal(name, config)
    if any(getattr(config.get_text_config(), key, 1) > 1 for key in _STREAM_KEYS):
        raise several_streams(name)
    for part in (config, config.get_text_config()):
        if any(getattr(part, key, None) for key in ("quantization_config", "compression_config")):
            raise ModelError(
                f"{name} is quantised, so its arithmetic would not be that of the run's dtype. Use "
                "the checkpoint that it was made from; --weights compact halves that one's memory."
            )
        vars(part).pop("quantization_config", None)  # an empty one trips Transformers 5.4
        for key, value in _PASS_SETTINGS.items():
            if getattr(part, key, value) != value:
                setattr(part, key, value)
    return config


def several_streams(name: str) -> ModelError:
    return ModelError(
        f"{name} keeps several hidden vectors for each token at each layer, in parallel streams. "
        "The experiment compares one vector per token, so it cannot use this model."
    )


def model_class(config: Any) -> Any:
    """A wrapper that also reads images, such as Mistral-3, runs on text alone."""
    is_causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return AutoModelForCausalLM if is_causal else AutoModelForImageTextToText


def outline(config: Any) -> Any:
    """The model's modules and shapes, with no values."""
    with torch.device("meta"):
        return model_class(config).from_config(
            copy.deepcopy(config), trust_remote_code=False, attn_implementation="eager"
        )


def _require_causal(name: str, config: Any) -> None:
    kind, causal = config.model_type, modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    reads_images = kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if getattr(config, "is_encoder_decoder", False):
        found = "an encoder-decoder model"
    elif masked and not getattr(config, "is_decoder", False):
        found = "an encoder model"
    elif kind in causal or (reads_images and config.get_text_config().model_type in causal):
        return
    elif reads_images:
        found = "an image-and-text model whose text part Transformers does not offer by itself"
    else:
        found = "not a causal language model"
    raise ModelError(
        f"{name} ({kind}) is {found}. The experiment needs a causal language model, such as "
        "HuggingFaceTB/SmolLM2-135M."
    )


def _max_positions(config: Any) -> int | None:
    limits = (getattr(config, key, None) for key in _LIMIT_KEYS)
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


def _bos(name: str, tokenizer: Any, text: Any, written: dict[str, Any]) -> tuple[int, str]:
    """`written` is config.json itself, without the ids that a config's class has by default."""
    written = written | (written.get("text_config") or {})
    for origin, token in (
        ("tokenizer", tokenizer.bos_token_id),
        ("config", written.get("bos_token_id")),
        ("eos", tokenizer.eos_token_id),
        ("eos", written.get("eos_token_id")),
    ):
        first = token[0] if isinstance(token, list) and token else token
        if isinstance(first, int) and 0 <= first < text.vocab_size:
            return first, origin
    raise ModelError(f"{name} has neither a BOS nor an EOS token to start a prompt with.")
