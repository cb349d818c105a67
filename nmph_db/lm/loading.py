"""Load a run's model, and turn on each fast path only if it matches plain passes."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from nmph_db.errors import InputError, ModelError
from nmph_db.lm import attention, kernels
from nmph_db.lm.identity import identify, loading
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision, require_full_precision
from nmph_db.lm.source import first_line, locate_pinned
from nmph_db.records import ModelInfo

logger = logging.getLogger(__name__)

# The largest error of a hidden state, relative to its length, that a fast path may show.
TOLERANCES = {torch.float32: 2e-4, torch.float16: 0.02, torch.bfloat16: 0.1}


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


def load_network(info: ModelInfo, dtype: str, device: torch.device) -> Any:
    """The pinned Transformers model, exactly as the library runs it."""
    require_full_precision(device)
    source = locate_pinned(info.name, info.commit_hash)
    found = identify(source).info
    if (found.tokenizer_hash, found.bos_id) != (info.tokenizer_hash, info.bos_id):
        raise ModelError(f"The tokenizer of {info.name} is not the one that the run was made with.")
    with loading(info.name):
        config = AutoConfig.from_pretrained(source.name, **source.load_options).get_text_config()
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source.name,
            dtype=getattr(torch, dtype),
            # Only eager attention applies Gemma-2's cap on the scores.
            attn_implementation="eager"
            if getattr(config, "attn_logit_softcapping", None)
            else None,
            output_loading_info=True,
            **source.load_options,
        )
        network, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise ModelError(
                f"{info.name} lacks {len(missing)} weights of a causal language model, such as "
                f"{missing[0]}, which would be random."
            )
        return network.to(device).eval().requires_grad_(False)


def load(info: ModelInfo, dtype: str, device: torch.device) -> LanguageModel:
    return with_fast_paths(load_network(info, dtype, device), info)


def with_fast_paths(network: Any, info: ModelInfo) -> LanguageModel:
    model = LanguageModel(network, info)
    with loading(info.name), full_precision(model.device):
        probe = _Probe(model)
        paths: dict[str, Callable[[ExitStack], None]] = {
            "reading layers by hooks": partial(_use_hooks, model),
            "sharing prefixes": partial(_use_branch_attention, model),
        }
        if kernels.suits(model.network):
            if onednn := kernels.prefers_onednn():
                paths["oneDNN products"] = partial(_use_onednn, model)
            if fused := kernels.fused_layers(model.network, onednn):
                paths["fused blocks"] = partial(_replace, fused)
        for name, turn_on in paths.items():
            with ExitStack() as undo:
                try:
                    turn_on(undo)
                    probe.check()
                except Exception as error:
                    logger.warning(
                        "%s runs without %s, which is slower but exact (%s).",
                        *(info.name, name, first_line(error)),
                    )
                else:
                    undo.pop_all()
                    model.fast_paths.append(name)
    return model


def _use_hooks(model: LanguageModel, undo: ExitStack) -> None:
    _set(model.forward, "taps", model.forward.find_taps(), undo)


def _use_branch_attention(model: LanguageModel, undo: ExitStack) -> None:
    config = model.network.config
    if getattr(config.get_text_config(), "attn_temperature_tuning", False):
        raise NotImplementedError("it scales attention by a token's index in the pass")
    _set(config, "_attn_implementation", attention.NAME, undo)
    _set(model, "shares_trunks", True, undo)


def _use_onednn(model: LanguageModel, undo: ExitStack) -> None:
    _replace(kernels.linear_layers(model.network), undo)
    if model.shares_trunks:
        _set(model.network.config, "_attn_implementation", attention.NAME_WITH_ONEDNN, undo)


def _set(target: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, target, name, getattr(target, name))
    setattr(target, name, value)


def _replace(replacements: kernels.Replacements, undo: ExitStack) -> None:
    for module, forward in replacements.items():
        module.forward = forward
        undo.callback(delattr, module, "forward")


class _Probe:
    """A few short prompts, with what plain passes give for them."""

    FORKS = (2, 6, 6)

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        info = model.info
        tokens = [(info.vocab_size * step) // 13 for step in range(1, 12)]
        self.trunk = model.ids([[info.bos_id, *tokens[:5]]])
        self.branches = model.ids(tokens[5:]).view(1, 3, 2)
        with torch.inference_mode():
            plain = [
                model.network(
                    input_ids=torch.cat([self.trunk[:, :fork], self.branches[:, index]], 1),
                    output_hidden_states=True,
                    use_cache=False,
                )
                for index, fork in enumerate(self.FORKS)
            ]
        if len(plain[0].hidden_states) != info.layers + 1:
            raise ModelError(f"{info.name} does not report one hidden state for each layer.")
        by_layer = zip(*(output.hidden_states for output in plain), strict=True)
        self.expected = [torch.cat([states[:, -2:] for states in layer], 1) for layer in by_layer]
        self.expected.append(torch.stack([output.logits[:, -2] for output in plain], 1))
        if not all(values.isfinite().all() for values in self.expected):
            raise ModelError(f"{info.name} gives non-finite activations in {model.network.dtype}.")
        if not self._close(*(output.hidden_states[-1][:, :6] for output in plain[1:])):
            raise ModelError(f"{info.name} is not causal: later tokens change earlier states.")

    def check(self) -> None:
        model = self.model
        states, logits = model.read_branches(
            self.trunk, self.branches, self.FORKS, model.all_layers, logits_at=(0, 2, 4)
        )
        assert logits is not None
        pairs = zip([*states, logits], self.expected, strict=True)
        if not all(self._close(found, expected) for found, expected in pairs):
            raise ArithmeticError("it differs from a plain pass")

    def _close(self, found: Tensor, expected: Tensor) -> bool:
        error = (found.float() - expected.float()).norm(dim=-1)
        allowed = TOLERANCES[self.model.network.dtype] * expected.float().norm(dim=-1)
        return bool((error <= allowed).all())
