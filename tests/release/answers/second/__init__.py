"""The runs and calls that were recorded with the second release.

Its store also holds synthetic runs: `planted` has a U and controls, and `falling` a deeper model.
"""

COMMON = {"groups": "-0.4:0.8:0.2", "repetitions": "1-4,9", "interference_sample": 0}
AB_AC = {"name": "ab_ac", "study": [{"items": ["x y"], "times": 2}, {"items": ["x a ?"]}]}
WORDS = [a + b + c + d for a in "bdkm" for b in "aiou" for c in "fgpv" for d in "ae"]


def rated(pairs):
    return [
        {"x": x, "y": y, "rating": number * 7 % 11, "kind": "abc"[number % 3]}
        for number, (x, y) in enumerate(pairs)
    ]


# No word occurs twice in the first list. In the second each recurs, on both sides.
UNIQUE = rated(zip(WORDS[:60], WORDS[60:120], strict=True))
RECURRING = rated((WORDS[i], WORDS[(i + step) % 20]) for i in range(20) for step in (1, 3, 7))
# Each run's options, and then those of its extension.
RUNS = {
    "designs": (
        COMMON
        | {"strategy": "screen", "screen_batch": 8, "per_group": 4, "distinct": True}
        | {"designs": ["random", "list", "list_apart", AB_AC], "design_repetitions": "2,4,9"}
        | {"measures": ["drift", "prediction"], "lesion": "induction:1", "shams": 1},
        {"designs": "shared,separate", "measures": "norm"},
    ),
    "unique": (COMMON | {"pairs": UNIQUE, "interference_sample": 8, "designs": "spaced"}, {}),
    "unique, standardized": (COMMON | {"pairs": UNIQUE, "metric": "standardized"}, {}),
    "unique, other seed": (COMMON | {"pairs": UNIQUE, "seed": 1, "designs": "spaced"}, {}),
    "recurring": (COMMON | {"pairs": RECURRING, "designs": "spaced"}, {}),
    "recurring, other seed": (COMMON | {"pairs": RECURRING, "seed": 1, "designs": "spaced"}, {}),
}
PINNED = {"phases": {"consolidation": 3}}
EVERY_RUN = [
    *(
        (name, {})
        for name in (
            *("change", "contrasts", "controls", "u_shape", "means", "pair_values"),
            *("learning_speed", "design_table", "as_published", "robustness", "phase_table"),
        )
    ),
    ("change", {"by_group": False, "value": "target_logprob", **PINNED}),
    ("change", {"groups": 3, "layer": "50%"}),
    ("contrasts", {"value": "similarity", **PINNED}),
    ("contrasts", {"by": "repetition"}),
    ("regress", {"predictors": "initial_similarity"}),
]
RATED = [
    ("regress", {"predictors": ["rating", "kind"], **PINNED}),
    ("regress", {"predictors": ["rating", "kind"], "separately": True, "adjust": False}),
    ("regress", {"predictors": "rating", "baseline": "spaced", "value": "target_logprob"}),
    ("change", {"by": "kind", "by_group": False}),
    ("tidy", {"repetitions": "2"}),
]
CALLS = [
    *(
        ([run], *call)
        for run in ("designs", "unique", "recurring", "planted")
        for call in EVERY_RUN
    ),
    *(([run], *call) for run in ("unique", "recurring") for call in RATED),
    (["designs"], "tidy", {"condition": ["ab_ac", "lesioned"]}),
    (["designs"], "change", {"value": "x_drift", "minus": "y_drift", "baseline": "random"}),
    (["designs"], "contrasts", {"value": "prediction_overlap"}),
    (["designs"], "contrasts", {"condition": "ab_ac", "baseline": "random"}),
    (["designs"], "means", {"value": ["x_norm", "correct"], "condition": None}),
    (["designs"], "phases", {"condition": "list"}),
    (["unique"], "interference_regression", {}),
    (["planted"], "regress", {"predictors": "initial_similarity", "outcome": "accuracy"}),
    (["planted"], "regress", {"predictors": "initial_similarity", "outcome": "to_criterion"}),
    (["planted"], "contrasts", {"value": "correct"}),
    (["planted"], "power", {"effect": 0.03, "test": ["group", "contrast"], "draws": 20}),
    (["planted"], "power", {"effect": 0.03, "test": "u_shape", "draws": 10}),
    (["unique", "unique, standardized"], "compare", {"value": "target_logprob", **PINNED}),
    (["unique", "unique, other seed"], "compare", {"condition": "spaced", **PINNED}),
    (["recurring", "recurring, other seed"], "compare", {"condition": "spaced", **PINNED}),
    (["unique", "unique, other seed"], "change", {"condition": "spaced", "pool": True, **PINNED}),
    (["unique", "unique, other seed"], "change", {"pool": True, **PINNED}),
    *(
        (["planted", "falling"], name, {"pool": True})
        for name in ("change", "u_shape", "interference_regression", "count_table", "categories")
    ),
    (["planted", "falling"], "as_published", {}),
]
