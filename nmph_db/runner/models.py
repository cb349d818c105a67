"""The one model that this process keeps loaded, which threads take turns to use."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nmph_db.errors import InputError
from nmph_db.records import ModelInfo

if TYPE_CHECKING:
    from nmph_db.lm.model import LanguageModel

logger = logging.getLogger(__name__)


def check_weights(weights: str) -> None:
    if weights not in ("auto", "compact", "full"):
        raise InputError(f"Unknown weights {weights!r}: use auto, compact or full.")


@dataclass(frozen=True)
class Placement:
    """Where and how a runner holds a model, which changes no result."""

    device: str | None = None
    weights: str = "auto"

    def __post_init__(self) -> None:
        check_weights(self.weights)


# By model, dtype, device and weights.
_loaded: dict[tuple[ModelInfo, str, str, str], LanguageModel] = {}
# A pass puts hooks on the model and changes torch's precision for the whole process.
_turn = threading.RLock()


@contextmanager
def using_model(
    info: ModelInfo, dtype: str, placement: Placement, opening: Sequence[int] = ()
) -> Iterator[LanguageModel]:
    """The model, at full precision and for this thread alone. It replaces any other one.

    Its prompts begin with a run's `opening`, or else with BOS.
    """
    from nmph_db.lm.loading import choose_device, load
    from nmph_db.lm.precision import full_precision

    target = choose_device(placement.device)
    key = (info, dtype, str(target), placement.weights)
    with _turn:
        if placement.weights == "auto":  # the model will do however it is held
            key = next((loaded for loaded in _loaded if loaded[:3] == key[:3]), key)
        if key not in _loaded:
            free_model()
            logger.info("Loading %s in %s on %s.", info.name, dtype, target)
            _loaded[key] = load(info, dtype, target, placement.weights)
        _loaded[key].open_with(opening or [info.bos_id])
        with full_precision(target):
            yield _loaded[key]


def preload(info: ModelInfo, dtype: str, placement: Placement) -> None:
    """Load a model now, so that a failure comes before anything is stored or claimed."""
    with using_model(info, dtype, placement):
        pass


@contextmanager
def without_model() -> Iterator[None]:
    """A turn with no model loaded, for work that loads its own."""
    with _turn:
        free_model()
        yield


def free_model() -> None:
    """Give back the memory of the loaded model. It is loaded again when next needed.

    >>> nmph_db.free_model()
    """
    with _turn:
        if _loaded:
            _, model = _loaded.popitem()
            model.release()


def _forget_other_threads() -> None:
    """A model that a thread was using when the process forked still has that thread's hooks."""
    global _turn
    if _turn.acquire(blocking=False):
        _turn.release()
    else:
        _turn = threading.RLock()
        _loaded.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
