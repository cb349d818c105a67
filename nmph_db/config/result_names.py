"""The names that results use, which a user's column, measure or factor therefore cannot have."""

from nmph_db.config.values import VALUES

# A column of a pair list with one of these names is stored with the prefix. Stored runs depend on
# the list, so it is closed. A result marks any other column of the user's that would clash.
SUPPLIED = "supplied_"
RESERVED = frozenset(
    (
        *("pair_id", "x_id", "y_id", "x", "y", "similarity_group", "initial_similarity", "source"),
        *("search_id", "repetition", "layer", "condition", "context_pair_id", "similarity"),
        *("delta", "correct", "predicted_id", "target_logprob", "target_rank", "interference"),
        *("accuracy", "run", "model", "phase", "level", "band", "partial", "n", "mean", "sem"),
        *("t", "p", "q", "effect"),
    )
)

_OF_TRIALS = (
    *("run", "model", "pair_id", "x", "y", "x_id", "y_id", "x_tokens", "y_tokens", "source"),
    *("similarity_group", "initial_similarity", "context_pair_id", "condition", "repetition"),
    *("phase", "layer", "compared", "compared_x", "compared_y", "target", "predicted"),
    *("predicted_id", "measure", "value", "said", "parameters", "study", "test", "lesion"),
    *("ablation", "repetitions", "left_out", "partial"),
)
_OF_PROBES = ("cue", "response", "cue_text", "response_text", "lag", "distance")


def is_column_of_trials(name: str) -> bool:
    """In a table with a row for each trial or design. Each symbol has one, such as `a_word`."""
    return name in _OF_TRIALS or name in VALUES or name.endswith("_word")


def is_result_name(name: str) -> bool:
    return is_column_of_trials(name) or name in _OF_PROBES or name in RESERVED
