"""Load a run's model, and turn on each fast path only if it matches plain passes."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers.utils.import_utils import is_peft_available

from nmph_db.errors import InputError, ModelError
from nmph_db.lm import attention, compact, kernels
from nmph_db.lm.identity import (
    Identity,
    loading,
    model_class,
    outline,
    read_config,
    read_tokenizer,
    vocabulary_hash,
)
from nmph_db.lm.model import LanguageModel, batch_tokens
from nmph_db.lm.precision import full_precision, require_full_precision
from nmph_db.lm.probe import Probe
from nmph_db.lm.source import ADAPTER_CONFIG, adapter_refusal, first_line, locate_pinned
from nmph_db.lm.weights import Checkpoint, choose_weights, footprint
from nmph_db.records import ModelInfo

logger = logging.getLogger(__name__)


def choose_device(name: str | None) -> torch.device:
    """The named device if it exists; else CUDA, MPS or the CPU, in that order."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if name in (None, "auto"):
        name = next((kind for kind, count in counts.items() if count), "cpu")
    kind, colon, index = str(name).partition(":")
    if kind not in (*counts, "cpu") or (colon and not index.isdecimal()):
        raise InputError(f"Unknown device {name!r}: use cpu, mps, cuda or cuda:N.")
    if int(index or 0) >= counts.get(kind, 1):
        raise InputError(f"There is no device {name} here ({counts.get(kind, 1)} of kind {kind}).")
    return torch.device(kind, int(index or 0)) if kind == "cuda" else torch.device(kind)


def device_label(device: torch.device) -> str:
    return (
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    )


def load(info: ModelInfo, dtype: str, device: torch.device, weights: str = "auto") -> LanguageModel:
    return with_fast_paths(load_network(info, dtype, device, weights), info)


def without_weights(identity: Identity, device: torch.device) -> LanguageModel:
    """A model that can compute nothing, but arranges its passes as the loaded one should."""
    with loading(identity.info.name):
        model = LanguageModel(outline(identity.config), identity.info)
    model.batch_tokens = batch_tokens(device.type)
    if model.network.is_backend_compatible() and not _obstacle_to_sharing(identity.config):
        model.forward.shares_prefixes = True
    return model


def load_reference(info: ModelInfo, device: torch.device) -> LanguageModel:
    """The float32 model in the least memory, to compare a half-precision run with."""
    is_half = footprint(info, download=True).compact_bytes is not None
    return load(
        info, "float32", device, "compact" if is_half and not compact.obstacle() else "full"
    )


def load_network(info: ModelInfo, dtype: str, device: torch.device, weights: str = "auto") -> Any:
    """The pinned Transformers model as the library runs it, but for any widening of weights."""
    require_full_precision(device)
    source = locate_pinned(info.name, info.commit_hash)
    with loading(info.name), full_precision(device):
        if vocabulary_hash(read_tokenizer(source.folder())) != info.tokenizer_hash:
            raise ModelError(
                f"The tokenizer of {info.name} is not the one that the run was made with."
            )
        folder = source.folder(with_weights=True)
        config = read_config(info.name, folder)
        checkpoint = Checkpoint(folder, config)
        held = choose_weights(info.name, checkpoint.footprint, dtype, device, weights)
        if dtype != "float32":
            return _read(info.name, folder, config, dtype=getattr(torch, dtype)).to(device)
        # By default all of a block's experts are multiplied, and so widened, at once.
        options = {"experts_implementation": "eager"} if held == "compact" else {}
        with checkpoint.keeping_matrices_as_stored():
            network = _read(info.name, folder, config, dtype=torch.float32, **options)
        network.to(device)
        if held == "compact":
            logger.info("%s has compact weights.", info.name)
            compact.widen_on_use(network)
        else:
            compact.widen_now(network)
        return network


def _read(name: str, folder: Path, config: Any, **options: Any) -> Any:
    if (folder / ADAPTER_CONFIG).exists():
        if is_peft_available():  # Transformers would apply it
            raise adapter_refusal(name)
        logger.warning("%s runs without the adapter that lies beside its weights.", name)
    caps_scores = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    network, report = model_class(config).from_pretrained(
        folder,
        config=copy.deepcopy(config),
        # Only eager attention applies Gemma-2's cap on the scores.
        attn_implementation="eager" if caps_scores else None,
        use_kernels=False,  # they would come from the hub, unpinned
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(
            f"{name} lacks {len(missing)} weights of a causal language model, such as "
            f"{missing[0]}, which would be random."
        )
    return network.eval().requires_grad_(False)


def with_fast_paths(network: Any, info: ModelInfo) -> LanguageModel:
    model = LanguageModel(network, info)
    with loading(info.name), full_precision(model.device):
        probe = Probe(model)
        paths: dict[str, Callable[[ExitStack], None]] = {
            "reading layers by hooks": partial(_use_hooks, model),
            "sharing prefixes": partial(_use_branch_attention, model),
        }
        if kernels.suits(network) and kernels.prefers_onednn():
            paths["oneDNN products"] = partial(_use_onednn, model)
        for name, turn_on in paths.items():
            with ExitStack() as undo:
                try:
                    turn_on(undo)
                    probe.check()
                except Exception as error:
                    message = "%s runs without %s, which is slower but exact (%s)."
                    logger.warning(message, info.name, name, first_line(error))
                else:
                    undo.pop_all()
                    model.fast_paths.append(name)
    return model


def _use_hooks(model: LanguageModel, undo: ExitStack) -> None:
    _set(model.forward, "taps", model.forward.find_taps(), undo)


def _use_branch_attention(model: LanguageModel, undo: ExitStack) -> None:
    if obstacle := _obstacle_to_sharing(model.network.config):
        raise NotImplementedError(obstacle)
    _set(model.network.config, "_attn_implementation", attention.NAME, undo)
    _set(model.forward, "shares_prefixes", True, undo)


def _obstacle_to_sharing(config: Any) -> str | None:
    """What rules out shared prefixes, though the probe's short prompts might not show it."""
    text = config.get_text_config()
    if getattr(text, "attn_temperature_tuning", False):
        return "it scales attention by a token's index in the pass"
    kinds = set(getattr(text, "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention", "chunked_attention"}:
        return f"it has layers of the kind {min(others)}"
    return None


def _use_onednn(model: LanguageModel, undo: ExitStack) -> None:
    for layer, forward in kernels.linear_layers(model.network).items():
        layer.forward = forward
        undo.callback(delattr, layer, "forward")


def _set(target: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, target, name, getattr(target, name))
    setattr(target, name, value)
