"""A runner's peak memory. The constants were measured on a CPU, and are assumed for a GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nmph_db.config import ResolvedConfig
from nmph_db.lm.forward import PREDICTIONS_AT_ONCE
from nmph_db.lm.weights import Footprint
from nmph_db.records import ModelInfo

# Python with torch, Transformers and pandas; and a tokenizer with its texts, for each token.
PROCESS_BYTES = 530 * 10**6
TOKENIZER_BYTES = 1200
# A pass holds this many float32 vectors of the hidden size for a token, and copies of its logits.
VECTORS_PER_TOKEN = 20
COPIES_OF_LOGITS = 3
BYTES_PER_PAIR = 400
BYTES_PER_SURVEY_ROW = 200
# A GPU's libraries, on the host and on the device.
GPU_HOST_BYTES = 3 * 10**9
GPU_DEVICE_BYTES = 10**9
# Weights go to a GPU from mapped files, each of which is let go in turn. This is two large shards.
MAPPED_BYTES = 20 * 10**9


class PassShape(NamedTuple):
    rows: int
    length: int
    predictions: int  # in each row

    @property
    def tokens(self) -> int:
        return self.rows * self.length


class Memory(NamedTuple):
    """`device` is the same as `host` on a CPU."""

    device: int
    host: int


def process_bytes(info: ModelInfo) -> int:
    return PROCESS_BYTES + TOKENIZER_BYTES * info.vocab_size


def peak_memory(
    info: ModelInfo,
    config: ResolvedConfig,
    size: Footprint,
    held: str,
    device_type: str,
    passes: Iterable[PassShape],
    pairs: int,
) -> Memory:
    """`held` is `compact` or `full`."""
    process = process_bytes(info)
    rows = BYTES_PER_PAIR * pairs
    if config.survey:
        rows += BYTES_PER_SURVEY_ROW * config.interference_sample**2
    working = max(_pass_bytes(info, shape) for shape in passes)
    loads = [_Load.of(size, config.dtype, held)]
    if config.dtype != "float32":  # it is compared with float32, in the least memory
        loads.append(_Load.of(size, "float32", "compact" if size.compact_bytes else "full"))
    stored = size.compact_bytes or size.full_bytes
    if device_type == "cpu":
        loading = max(load.weights + (stored if load.is_converted else 0) for load in loads)
        running = max(load.weights for load in loads) + working + rows
        host = process + max(loading, running)
        return Memory(host, host)
    host = process + rows + GPU_HOST_BYTES + min(stored, MAPPED_BYTES)
    if config.dtype != "float32" and loads[0].is_converted:  # only widening is done on the device
        host += loads[0].weights
    return Memory(GPU_DEVICE_BYTES + max(load.weights for load in loads) + working, host)


class _Load(NamedTuple):
    """A loaded model's bytes, and whether they are a copy of the checkpoint in another dtype."""

    weights: int
    is_converted: bool

    @classmethod
    def of(cls, size: Footprint, dtype: str, held: str) -> _Load:
        is_converted = size.stored_dtype != dtype
        if dtype != "float32":
            return cls(size.full_bytes // 2, is_converted)
        if held == "compact" and size.compact_bytes:
            return cls(size.compact_bytes, False)
        return cls(size.full_bytes, is_converted)


def _pass_bytes(info: ModelInfo, shape: PassShape) -> int:
    logits = shape.rows * min(shape.predictions, PREDICTIONS_AT_ONCE) * info.vocab_size
    return 4 * (VECTORS_PER_TOKEN * shape.tokens * info.hidden_size + COPIES_OF_LOGITS * logits)
