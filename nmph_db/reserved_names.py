"""The names that a user's column cannot keep, and the prefix that each gets.

Programs rely on the prefixed names, so this list is closed. A result that gains a column needs no
entry: analyses prefix any of the user's columns that would clash.
"""

# Given when the pairs are read, and stored.
SUPPLIED = "supplied_"
# Given only in the results of an analysis.
IN_RESULTS = "pairs."

RESERVED: dict[str, str] = dict.fromkeys(
    (
        *("pair_id", "x_id", "y_id", "x", "y", "similarity_group", "initial_similarity", "source"),
        *("search_id", "repetition", "layer", "condition", "context_pair_id", "similarity"),
        *("delta", "correct", "predicted_id", "target_logprob", "target_rank", "interference"),
        *("accuracy", "run", "model", "phase", "level", "band", "partial", "n", "mean", "sem"),
        *("t", "p", "q", "effect"),
    ),
    SUPPLIED,
) | dict.fromkeys(
    (
        *("depth", "cue", "cues", "weights", "identical", "identical_share", "initial"),
        *("search_initial", "repetitions", "runs", "raw_mean", "sem_runs", "df", "n_distinct"),
        *("mean_distinct", "q_distinct", "effect_distinct", "breakpoint", "ci_low", "ci_high"),
        *("slope_low", "slope_high", "p_low", "p_high", "start_low", "start_high", "trough_low"),
        *("trough_high", "trough_mean", "trough_n", "differentiates", "is_u", "q_with_identical"),
        "is_u_with_identical",
    ),
    IN_RESULTS,
)
