"""The runs and calls that were recorded with the first release.

Its store also holds a synthetic run that has all three phases.
"""

COMMON = {
    "groups": "0:0.8:0.2",
    "per_group": 4,
    "repetitions": "1-4,9",
    "interference_sample": 8,
    "control": True,
}
WORDS = ["cat", "dog", "river", "window", "garden", "doctor", "width", "problem", "moon", "earth"]
PAIRS = [
    {"x": x, "y": f" {WORDS[(index + step) % 10]}", "kind": "ab"[step % 2], "rating": index / 4}
    for index, x in enumerate(WORDS)
    for step in (1, 2)
]
# Each run's options, and then those of its extension.
RUNS = {
    "gcg": (
        COMMON | {"survey": True, "balanced_per_cell": 1, "interference_repetitions": "1,3"},
        {"per_group": 5, "repetitions": 12},
    ),
    "backtracking": (
        COMMON
        | {"strategy": "backtracking", "candidates": 2, "patience": 2, "layer": 1, "seed": 1}
        | {"metric": "standardized", "groups": "-0.4:0.4:0.1", "distinct": True, "per_group": 2},
        {},
    ),
    "screen": (
        COMMON | {"strategy": "screen", "screen_batch": 3, "control_repetitions": "2,9", "seed": 2},
        {"per_group": 5},
    ),
    "supplied": (COMMON | {"pairs": PAIRS, "control": False}, {"control": True}),
}
PINNED = {"consolidation": 3, "forgetting": 9}
EVERY_RUN = [
    *(
        (name, {})
        for name in (
            *("phases", "phase_table", "phase_intervals", "change", "controls", "u_shape"),
            *("categories", "category_change", "count_table", "example_pairs", "model_table"),
            *("interference_levels", "level_counts", "interference_regression"),
        )
    ),
    ("change", {"identical": False, "phases": PINNED}),
    ("change", {"baseline": "unpaired", "by_group": False}),
    ("change", {"baseline": "novel", "unit": "trial"}),
    ("change", {"layer": [1, "100%"], "by": "level"}),
    ("u_shape", {"baseline": "unpaired"}),
]
CALLS = [
    *(([run], name, options) for run in [*RUNS, "synthetic"] for name, options in EVERY_RUN),
    (["gcg"], "survey_counts", {}),
    (["gcg"], "survey_counts", {"balanced": True}),
    (["supplied"], "change", {"by": "kind"}),
    (["synthetic"], "change", {"correct_only": True, "by": "repetition"}),
    (["backtracking"], "robustness", {}),
    (["gcg", "screen"], "change", {"pool": True}),
    (["gcg", "screen"], "u_shape", {"pool": True}),
]
