"""How a checkpoint stores its weights, what they take in memory, and how to hold them."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from nmph_db.errors import ModelError
from nmph_db.lm import compact
from nmph_db.lm.identity import loading, outline, read_config
from nmph_db.lm.memory import free_memory
from nmph_db.lm.source import cached_weights, locate_pinned
from nmph_db.records import ModelInfo

logger = logging.getLogger(__name__)

# `auto` leaves this much beside full weights, for the passes.
WORKING_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Footprint:
    """A model's weights in a float32 run. A half-precision run takes half of `full_bytes`.

    While full weights are widened on a CPU, the checkpoint's pages are in memory beside them.
    """

    stored_dtype: str
    full_bytes: int
    # None where the checkpoint is not in half precision.
    compact_bytes: int | None


def footprint(info: ModelInfo, *, download: bool = False) -> Footprint:
    """Loads no weights. If they are not in the cache, it goes by the config's dtype."""
    with loading(info.name):
        folder = locate_pinned(info.name, info.commit_hash).folder(with_weights=download)
        return Checkpoint(folder, read_config(info.name, folder)).footprint


def room_for_full_weights(full_bytes: int) -> int:
    """The free memory that `auto` asks for before it chooses them."""
    return full_bytes + WORKING_BYTES


def choose_weights(
    name: str, size: Footprint, dtype: str, device: torch.device, weights: str
) -> Literal["compact", "full"]:
    """What `weights` comes to on this device now. Only a float32 run has a choice."""
    if dtype != "float32" or weights == "full":
        return "full"
    if size.compact_bytes is None:
        if weights == "compact":
            raise ModelError(
                f"{name} is stored in {size.stored_dtype}, and compact weights need a checkpoint "
                "in bfloat16 or float16: keeping it in half the memory would round it. Use auto or "
                "full."
            )
        return "full"
    if obstacle := compact.obstacle():
        problem = f"Compact weights do not work with torch {torch.__version__} ({obstacle})."
        if weights == "compact":
            raise ModelError(f"{problem} Use auto or full, which give the same values.")
        logger.warning("%s %s gets full ones.", problem, name)
        return "full"
    fits = weights == "auto" and room_for_full_weights(size.full_bytes) <= free_memory(device)
    return "full" if fits else "compact"


class Checkpoint:
    """The dtypes and shapes in a folder's weight files."""

    def __init__(self, folder: Path, config: Any) -> None:
        self._outline = outline(config)
        stored = [
            tensor
            for path in cached_weights(folder)
            for tensor in load_state_dict(str(path), map_location="meta").values()
            if tensor.is_floating_point() and tensor.ndim > 1
        ]
        counts: Counter[torch.dtype] = Counter()
        for tensor in stored:
            counts[tensor.dtype] += tensor.numel()
        declared = config.dtype or config.get_text_config().dtype or torch.float32
        self.dtype: torch.dtype = max(counts, key=lambda dtype: counts[dtype], default=declared)
        # Some keep a few matrices, such as routers, in float32. Names change in loading, so these
        # are known by their shapes.
        self._wide_shapes = {tensor.shape for tensor in stored if tensor.dtype != self.dtype}
        self._label = str(self.dtype).removeprefix("torch.")
        if self._wide_shapes - {value.shape for value in self._outline.state_dict().values()}:
            self._label = "mixed dtypes"
        self.is_half = self._label in ("bfloat16", "float16")

    @property
    def footprint(self) -> Footprint:
        weights = list(self._outline.parameters())
        full = 4 * sum(weight.numel() for weight in weights)
        saved = 2 * sum(weight.numel() for weight in weights if self._stays_half(weight))
        return Footprint(self._label, full, full - saved if self.is_half else None)

    def _stays_half(self, weight: Tensor) -> bool:
        is_matrix = weight.is_floating_point() and weight.ndim > 1
        return self.is_half and is_matrix and weight.shape not in self._wide_shapes

    @contextmanager
    def keeping_matrices_as_stored(self) -> Iterator[None]:
        """Have Transformers load a float32 model's matrices in the checkpoint's half dtype.

        It gives each weight the dtype of its placeholder. Loading the whole model in half would
        round what the model computes for itself, such as Gemma's embedding scale.
        """
        thread = threading.get_ident()

        def narrow(module: nn.Module, name: str, weight: nn.Parameter) -> Any:
            is_placeholder = weight.is_meta and threading.get_ident() == thread
            if is_placeholder and weight.dtype != self.dtype and self._stays_half(weight):
                return nn.Parameter(weight.to(self.dtype))
            return None

        with nn.modules.module.register_module_parameter_registration_hook(narrow):
            yield
