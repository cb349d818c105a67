"""The one model that this process keeps loaded."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from nmph_db.records import ModelInfo

if TYPE_CHECKING:
    from nmph_db.lm.model import LanguageModel

logger = logging.getLogger(__name__)

_loaded: dict[tuple[ModelInfo, str, str], LanguageModel] = {}


def get_model(info: ModelInfo, dtype: str, device: str | None) -> LanguageModel:
    """Load a model, in place of the one before, unless it is loaded already."""
    from nmph_db.lm.loading import choose_device, load

    target = choose_device(device)
    key = (info, dtype, str(target))
    if key not in _loaded:
        free_model()
        logger.info("Loading %s in %s on %s.", info.name, dtype, target)
        _loaded[key] = load(info, dtype, target)
    return _loaded[key]


def free_model() -> None:
    """Give back the memory of the loaded model. It is loaded again when next needed.

    >>> nmph_db.free_model()
    """
    if _loaded:
        from nmph_db.lm.model import release_memory

        # Emptied in place, since an interrupted call's traceback may still refer to the model.
        vars(_loaded.popitem()[1]).clear()
        release_memory()
