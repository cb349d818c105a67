"""How far a half-precision run's initial similarities lie from those of float32."""

from typing import Any

import numpy as np

from nmph_db.errors import ComputeError, ModelError
from nmph_db.experiment import draws
from nmph_db.experiment.trials import initial_similarities
from nmph_db.lm.loading import load_reference
from nmph_db.lm.model import is_out_of_memory
from nmph_db.runner.context import RunContext
from nmph_db.runner.models import without_model

SAMPLE_PAIRS = 100


def distance_from_float32(context: RunContext) -> dict[str, Any]:
    """For a sample of pairs. If float32 cannot be had here, the run goes on and says so."""
    config, pairs = context.config, context.run.pairs()
    pairs = pairs.iloc[draws.sample(np.arange(len(pairs)), SAMPLE_PAIRS, config.seed, "precision")]
    info, device, metric = context.model.info, context.model.device, context.metric
    bindings = context.bindings(pairs[["pair_id", "x_id", "y_id"]].to_numpy().tolist())
    with without_model():  # the device may have no room for both
        try:
            reference = load_reference(info, device)
            try:
                reference.open_with(context.opening)
                exact = initial_similarities(reference, metric, config.layer, bindings)
            finally:
                reference.release()
        except (ModelError, ComputeError, RuntimeError, MemoryError) as error:
            if not isinstance(error, ModelError | ComputeError) and not is_out_of_memory(error):
                raise
            return {"not_measured": str(error).partition("\n")[0]}
    groups, stored = config.similarity_groups, pairs["initial_similarity"].tolist()
    moved = [
        groups.index_of(a) != groups.index_of(b)
        for a, b in zip(stored, exact.tolist(), strict=True)
    ]
    return {
        "pairs": len(pairs),
        "moved": sum(moved),
        "largest_difference": float(np.abs(exact - stored).max()),
    }
