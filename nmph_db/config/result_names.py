"""The names that results use, which a measure's value or a factor therefore cannot have."""

from nmph_db.config.values import VALUES
from nmph_db.reserved_names import RESERVED

# The columns of a table with a row for each trial or design.
COLUMNS = frozenset(
    (
        *("run", "model", "pair_id", "x", "y", "x_id", "y_id", "x_word", "y_word", "x_tokens"),
        *("y_tokens", "source", "similarity_group", "initial_similarity", "context_pair_id"),
        *("condition", "repetition", "phase", "layer", "compared", "compared_x", "compared_y"),
        *("target", "predicted", "predicted_id", "measure", "value", "said", "parameters"),
        *("study", "test", "lesion", "ablation", "repetitions", "left_out"),
        *VALUES,
    )
)
_OF_PROBES = ("cue", "response", "cue_text", "response_text", "lag", "distance")
RESULT_NAMES = COLUMNS.union(_OF_PROBES, RESERVED)
