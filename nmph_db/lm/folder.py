"""Which files of a model's folder Transformers reads."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from nmph_db.errors import ModelError

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
# In Transformers' order of preference.
CHECKPOINTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
TOKENIZER_PATTERNS = (
    "tokenizer*",
    "chat_template*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "tekken.json",
    "emoji.json",
    "*.model",
    "*.codes",
)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"Cannot read {path}: {error}.") from None


def checkpoint_name(model: str, folder: Path, files: Collection[str]) -> str:
    """The one of `files` that holds the weights, or lists their shards. `folder` has the config."""
    if CONFIG in files:
        named = read_json(folder / CONFIG).get("transformers_weights")
        for name in [named] if named else CHECKPOINTS:
            if name in files:
                return str(name)
    if ADAPTER_CONFIG in files:
        raise adapter_refusal(model)
    raise ModelError(
        f"{model} is not a Transformers model: it needs config.json and weights "
        "(model.safetensors or pytorch_model.bin, or their shards)."
    )


def adapter_refusal(model: str) -> ModelError:
    return ModelError(
        f"{model} holds an adapter, which a run cannot pin. Merge it into its base model (PEFT's "
        "`merge_and_unload`), save that in a new folder with its tokenizer, and use the folder."
    )


def shard_names(checkpoint: Path) -> list[str]:
    if checkpoint.name.endswith(".index.json"):
        return sorted(set(read_json(checkpoint).get("weight_map", {}).values()))
    return [checkpoint.name]


def file_names(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*") if path.is_file()]


def weight_files(folder: Path) -> list[Path]:
    checkpoint = folder / checkpoint_name(str(folder), folder, file_names(folder))
    return [folder / name for name in shard_names(checkpoint)]
