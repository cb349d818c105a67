"""`LanguageModel`: the passes that the experiment is built from."""

from __future__ import annotations

import gc
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmph_db.errors import NOT_FINITE, ComputeError
from nmph_db.lm import compact
from nmph_db.lm.attention import Layout
from nmph_db.lm.forward import Forward, Judge, Reading, Reduce, keep_all
from nmph_db.lm.tree import Branch, Place, Tree
from nmph_db.records import Ints, ModelInfo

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
# Tree × set × member, with the same number of each.
Wanted = list[list[list[Place]]]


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
        self.token_tables: dict[Any, Any] = {}  # found by the first gradient
        self.batch_tokens = batch_tokens(self.device.type)

    @property
    def all_layers(self) -> range:
        return range(self.info.layers + 1)

    @property
    def shares_prefixes(self) -> bool:
        return self.forward.shares_prefixes

    def open_with(self, opening: Sequence[int]) -> None:
        """Begin all later prompts with these tokens. Callers give only the last, `start_id`."""
        self.start_id = opening[-1]
        self.forward.start_after(opening[:-1])

    def release(self) -> None:
        """Give back the memory, even while an interrupted call's traceback refers to the model."""
        del self.network, self.forward, self.token_tables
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
        states, logits = _padded([t.states for t in trees]), _padded([t.logits for t in trees])
        widest = len(states[0][0])
        if widest > 1:
            counts = self.ids([[len(places) for places in tree.states] for tree in trees])
            weights = (self.ids(range(widest)) < counts[..., None]) / counts[..., None]

        def reduce_means(layer: int, read: Tensor) -> Tensor:
            means = (read * weights[..., None]).sum(2) if widest > 1 else read[:, :, 0]
            return reduce(layer, means)

        if self.fits_one_pass(trees):
            return _read_together(self, trees, states, logits, layers, reduce_means, judge)
        read, predictions = _read_apart(self, trees, states, logits, layers)
        kept = [reduce_means(layer, values) for layer, values in zip(layers, read, strict=True)]
        if predictions is None:
            return Reading(kept, None)
        return Reading(kept, judge(slice(0, predictions.shape[1]), predictions))

    def fits_one_pass(self, trees: Sequence[Tree]) -> bool:
        """If not, the trees are read prompt by prompt."""
        if not self.shares_prefixes and any(tree.tokens for tree in trees):
            return False
        lengths = {places[0].branch.length for t in trees for places in (*t.states, *t.logits)}
        return len(lengths) == 1 or self.forward.is_stable(max(lengths))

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
            tree = Tree(own_trunk)
            for fork, tokens in zip(forks, own_branches, strict=True):
                branch = tree.grow(tree.fork(fork), tokens)
                tree.states += [[Place(branch, at)] for at in range(fork, branch.length)]
            tree.logits = [tree.states[index] for index in logits_at or ()]
            trees.append(tree)
        return self.read_trees(trees, layers, reduce, lambda at, logits: judge(at, logits[:, :, 0]))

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


def _padded(wanted: Wanted) -> Wanted:
    """A short list repeats its last entry."""
    sets = max(map(len, wanted))
    size = max((len(places) for own in wanted for places in own), default=0)
    return [
        [
            places + places[-1:] * (size - len(places))
            for places in own + own[-1:] * (sets - len(own))
        ]
        for own in wanted
    ]


def _read_together(
    model: LanguageModel,
    trees: Sequence[Tree],
    states: Wanted,
    logits: Wanted,
    layers: Sequence[int],
    reduce: Reduce,
    judge: Judge,
) -> Reading:
    """Each row is a trunk and then its branches. Nothing that is read can see the padding."""
    trunk, count = max(t.trunk_length for t in trees), max(len(t.tokens) for t in trees)
    tokens = np.full((len(trees), trunk + count), model.start_id)
    for row, tree in zip(tokens, trees, strict=True):
        row[: tree.trunk_length] = tree.trunk
        row[trunk : trunk + len(tree.tokens)] = tree.tokens

    def index(place: Place) -> int:
        (fork, path), position = place
        return position if position < fork else trunk + path[position - fork]

    def indexes(wanted: Wanted) -> Tensor:
        return model.ids([[list(map(index, places)) for places in own] for own in wanted])

    layout = _layout(model, trees, trunk, count) if count else None
    predicting = indexes(logits) if logits[0] else None
    return model.forward(
        model.ids(tokens), indexes(states), layers, reduce, predicting, layout, judge
    )


def _layout(model: LanguageModel, trees: Sequence[Tree], trunk: int, count: int) -> Layout:
    deepest = max(len(end.path) for tree in trees for end in tree.ends) - 1
    forks, depths = np.ones((len(trees), count)), np.zeros((len(trees), count))
    earlier = np.zeros((len(trees), count, deepest))
    for row, tree in enumerate(trees):
        for token, (fork, path) in enumerate(tree.ends):
            forks[row, token], depths[row, token] = fork, len(path) - 1
            earlier[row, token, : len(path) - 1] = path[:-1]
    return Layout(trunk, model.ids(forks), model.ids(depths), model.ids(earlier))


class _Collector:
    """Gathers the values at wanted places, from passes over whole prompts."""

    def __init__(self, model: LanguageModel, wanted: Wanted) -> None:
        self._model, self._shape = model, (len(wanted), len(wanted[0]), -1)
        self.by_prompt: dict[tuple[int, Branch], list[tuple[int, int]]] = defaultdict(list)
        flat = ((row, place) for row, own in enumerate(wanted) for each in own for place in each)
        for number, (row, place) in enumerate(flat):
            self.by_prompt[row, place.branch].append((number, place.position))
        self._numbers: list[Ints] = []
        self._values: list[list[Tensor]] = []

    def positions(self, prompts: Sequence[tuple[int, Branch]]) -> list[int]:
        return sorted({at for prompt in prompts for _, at in self.by_prompt.get(prompt, ())})

    def take(self, prompts: Sequence[tuple[int, Branch]], read: Sequence[Tensor]) -> None:
        """Each of `read` is prompt × `positions`."""
        column = {position: index for index, position in enumerate(self.positions(prompts))}
        found = [
            (number, row, column[position])
            for row, prompt in enumerate(prompts)
            for number, position in self.by_prompt.get(prompt, ())
        ]
        if found:
            numbers, rows, columns = np.array(found).T
            self._values.append([v[self._model.ids(rows), self._model.ids(columns)] for v in read])
            self._numbers.append(numbers)

    def in_order(self) -> list[Tensor]:
        order = self._model.ids(np.argsort(np.concatenate(self._numbers)))
        parts = zip(*self._values, strict=True)
        return [torch.cat(part)[order].unflatten(0, self._shape) for part in parts]


def _read_apart(
    model: LanguageModel,
    trees: Sequence[Tree],
    wanted_states: Wanted,
    wanted_logits: Wanted,
    layers: Sequence[int],
) -> tuple[list[Tensor], Tensor | None]:
    """Prompts of one length share a batch, since some models' positions depend on that length."""
    states, logits = _Collector(model, wanted_states), _Collector(model, wanted_logits)
    by_length = defaultdict(list)
    for row, branch in states.by_prompt | logits.by_prompt:
        by_length[branch.length].append((row, branch))

    def read(alike: list[tuple[int, Branch]], part: slice) -> tuple[slice, Reading]:
        tokens = model.ids([trees[row].prompt(branch) for row, branch in alike[part]])
        at, predicting = states.positions(alike[part]), logits.positions(alike[part])
        return part, model.read_positions(tokens, at, layers, logits_at=predicting or None)

    for length, alike in by_length.items():
        for part, reading in model.in_batches(len(alike), length, partial(read, alike)):
            states.take(alike[part], reading.layers)
            if reading.predictions is not None:
                logits.take(alike[part], [reading.predictions])
    return states.in_order(), logits.in_order()[0] if logits.by_prompt else None


def batch_tokens(device_type: str) -> int:
    return CPU_BATCH_TOKENS if device_type == "cpu" else GPU_BATCH_TOKENS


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
            f"{NOT_FINITE}, so nothing was stored. If the run uses "
            "float16, start one in float32 or bfloat16."
        )
    return array
