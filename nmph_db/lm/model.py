"""`LanguageModel`: the passes that the experiment is built from."""

from __future__ import annotations

import gc
import logging
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmph_db.errors import ComputeError
from nmph_db.lm import compact
from nmph_db.lm.embeddings import EmbeddingTable, token_tables
from nmph_db.lm.forward import Forward, Judge, Reading, Reduce, keep_all
from nmph_db.lm.tree import Place, Tree
from nmph_db.lm.tree_reading import read_trees
from nmph_db.records import ModelInfo

logger = logging.getLogger(__name__)

# Tokens in one pass. A CPU is fastest when a pass stays in its cache.
CPU_BATCH_TOKENS = 1100
GPU_BATCH_TOKENS = 8192

_OUT_OF_MEMORY = (
    "out of memory",  # CUDA and MPS
    "_alloc_failed",  # cuBLAS, cuDNN and cuSOLVER
    "_allocation_failed",  # cuDNN 9
    "invalid buffer size",  # MPS
    "can't allocate memory",  # the CPU's allocator on Linux and macOS
    "not enough memory",  # the same on Windows
    "cannot allocate memory",  # mapping a file
    "bad_alloc",
)

Result = TypeVar("Result")


class LanguageModel:
    """A loaded model. `loading.load` makes one, and turns on the fast paths that it passes."""

    def __init__(self, network: Any, info: ModelInfo) -> None:
        self.network = network
        self.info = info
        self.start_id = info.bos_id  # the token with which callers begin each prompt
        self.device: torch.device = network.device
        self.forward = Forward(network, info.layers)
        self.weights = "compact" if compact.is_compact(network) else "full"
        self.fast_paths: list[str] = []
        self.batch_tokens = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS

    @property
    def all_layers(self) -> range:
        return range(self.info.layers + 1)

    @property
    def shares_prefixes(self) -> bool:
        return self.forward.shares_prefixes

    @shares_prefixes.setter
    def shares_prefixes(self, value: bool) -> None:
        self.forward.shares_prefixes = value

    def open_with(self, opening: Sequence[int]) -> None:
        """Begin all later prompts with these tokens. Callers give only the last, `start_id`."""
        self.start_id = opening[-1]
        self.forward.start_after(opening[:-1])

    def release(self) -> None:
        """Give back the memory, even while an interrupted call's traceback refers to the model."""
        del self.network, self.forward
        self.__dict__.pop("token_tables", None)
        release_memory()

    def ids(self, values: Any) -> Tensor:
        on_host = torch.as_tensor(np.array(values, np.int64))
        # CUDA has copied the values when it returns. MPS may read them after they are freed.
        return on_host.to(self.device, non_blocking=self.device.type == "cuda")

    @torch.inference_mode()
    def read_positions(
        self,
        tokens: Tensor,
        positions: Sequence[int],
        layers: Sequence[int],
        reduce: Reduce = keep_all,
        logits_at: Sequence[int] | None = None,
        judge: Judge = keep_all,
    ) -> Reading:
        """Read chosen positions of a batch of whole prompts."""
        predicting = None if logits_at is None else self.ids(logits_at)
        return self.forward(tokens, self.ids(positions), layers, reduce, predicting, judge=judge)

    @torch.inference_mode()
    def read_trees(
        self,
        trees: Sequence[Tree],
        layers: Sequence[int],
        reduce: Reduce = keep_all,
        judge: Judge = keep_all,
    ) -> Reading:
        """`reduce` gets tree × state × dimension, and `judge` tree × set × place × token.

        The trees want equally many states. One with fewer logits than another repeats its last.
        """
        return read_trees(self, trees, layers, reduce, judge)

    def read_branches(
        self,
        trunk: Tensor,
        branches: Tensor,
        forks: Sequence[int],
        layers: Sequence[int],
        reduce: Reduce = keep_all,
        logits_at: Sequence[int] | None = None,
        judge: Judge = keep_all,
    ) -> Reading:
        """Read every token of `branches` (batch × branch × token), one branch after another.

        Branch `i` follows the first `forks[i]` tokens of `trunk`. `logits_at` counts the branches'
        tokens in the same order. `lm/tree.py` explains these words with an example.
        """
        trees = []
        for own_trunk, own_branches in zip(trunk.tolist(), branches.tolist(), strict=True):
            trees.append(tree := Tree(own_trunk))
            for fork, tokens in zip(forks, own_branches, strict=True):
                branch = tree.grow(tree.fork(fork), tokens)
                tree.states += [[Place(branch, at)] for at in range(fork, branch.length)]
            tree.logits = [tree.states[index] for index in logits_at or ()]
        return self.read_trees(trees, layers, reduce, lambda at, logits: judge(at, logits[:, :, 0]))

    @cached_property
    def token_tables(self) -> dict[Any, EmbeddingTable]:
        return token_tables(self.forward)

    def in_batches(
        self, count: int, tokens_each: float, compute: Callable[[slice], Result]
    ) -> list[Result]:
        """Compute `count` items in even batches, and remember a size that ran out of memory."""
        results = []
        start = 0
        while start < count:
            most = max(1, int(self.batch_tokens / tokens_each))
            size = math.ceil((count - start) / math.ceil((count - start) / most))
            try:
                results.append(compute(slice(start, start + size)))
                start += size
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            release_memory()
            if size == 1:
                raise ComputeError(
                    f"Out of memory on {self.device} with a single prompt. Use a device with more "
                    "memory, or fewer repetitions."
                )
            self.batch_tokens = max(1, int(size * tokens_each / 2))
            logger.warning("Out of memory; going on with %d tokens a batch.", self.batch_tokens)
        return results


def is_out_of_memory(error: BaseException) -> bool:
    """Most of torch's libraries report it as a plain `RuntimeError`, each in its own words."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error).lower() for sign in _OUT_OF_MEMORY
    )


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def finite_array(values: Tensor) -> NDArray[Any]:
    """Bring results to the host, and refuse any that are not finite."""
    array = values.detach().cpu().numpy()
    if not np.isfinite(array).all():
        raise ComputeError(
            "The model's activations are not finite, so nothing was stored. If the run uses "
            "float16, start one in float32 or bfloat16."
        )
    return array
