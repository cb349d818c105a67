"""The calls that were recorded with release 0.3.0.

Its store has runs of the tiny model that probe, that have one sham or eight (three distinct),
and that have rated pairs whose words recur. `waiting` has an extension to come. The rest are
synthetic: `planted` has a U and pairs with x = y, `replica` has another seed, `deep` is another
model, and `halfway` is unfinished.
"""

RUNS = {}  # Today's defaults draw other words, so these runs are only read.
LAG = {"condition": "serial:lag+1", "baseline": "serial:lag-1"}
LESION = {"condition": "serial_lesioned:lag+1", "baseline": "serial_sham:lag+1"}
PINNED = {"phases": {"consolidation": 3}}
OF_THE_PAPER = (
    *("change", "contrasts", "u_shape", "robustness", "as_published", "answers", "phases"),
    *("phase_table", "phase_intervals", "pair_values", "means", "count_table"),
)
CALLS = [
    *(
        ([run], "answers", {})
        for run in ("lists", "graphs", "shams", "one sham", "rated", "waiting")
    ),
    (["lists", "prefixed"], "answers", {}),
    (["rated", "rated, prefixed"], "answers", {}),
    (["planted", "deep"], "answers", {}),
    (["lists"], "contrasts", {}),
    (["lists"], "contrasts", {"value": "similarity", "layer": 1}),
    (["lists"], "change", {"by_group": False, **LAG}),
    (["lists"], "change", {"by_group": False, "by": "repetition", "value": "delta", **LAG}),
    (["lists"], "change", {"by_group": False, "value": "logprob", **LESION}),
    (["graphs"], "means", {"condition": ["chains:direct", "ring:distance2"], "value": "share"}),
    (["lists"], "pair_values", LAG),
    (["lists"], "plot_probes", {"condition": "serial"}),
    (["graphs"], "plot_probes", {"condition": "chains", "value": "delta"}),
    (["graphs"], "plot_probes", {"condition": "ring", "show": "map"}),
    (["lists"], "power", {"question": "lag"}),
    (["lists", "prefixed"], "compare", LAG),
    (["lists", "other seed"], "change", {"by_group": False, "pool": True, **LAG}),
    *(
        ([run], name, options)
        for run in ("shams", "one sham")
        for name, options in (
            ("contrasts", {}),
            ("contrasts", {"value": "target_logprob"}),
            ("change", {"condition": "lesioned", "baseline": "sham", "groups": 2}),
        )
    ),
    (["shams"], "u_shape", {"condition": "lesioned", "baseline": "sham"}),
    (["shams"], "change", {"value": "x_drift", "minus": "y_drift", "by_group": False}),
    (["rated"], "regress", {"predictors": ["rating", "kind"]}),
    (["rated"], "change", {"by": "kind", "by_group": False, "layer": "early"}),
    (["rated"], "tidy", {}),
    (["rated"], "power", {"question": "order"}),
    (["rated", "rated, prefixed"], "compare", {"value": "target_logprob", **PINNED}),
    (["rated", "rated, longer"], "change", {"pool": True, "groups": 2}),
    (["rated", "rated, longer"], "change", {"pool": True, "baseline": "random", "groups": 2}),
    (["waiting"], "change", {"by_group": False}),
    (["waiting"], "tidy", {}),
    *(([run], name, {}) for run in ("planted", "halfway") for name in OF_THE_PAPER[:1]),
    *((["planted"], name, {}) for name in OF_THE_PAPER[1:]),
    *((["halfway"], name, {}) for name in ("u_shape", "answers", "phases", "means")),
    (["planted"], "change", {"identical": True}),
    (["planted"], "change", {"threshold": 0.1, "unit": "trial", "repetitions": "2-5,20,50"}),
    (["planted"], "change", {"by": "level", "phase": "consolidation"}),
    (["planted"], "u_shape", {"by": "level"}),
    (["planted"], "interference_levels", {}),
    (["planted"], "interference_regression", {}),
    (["planted"], "power", {"effect": 0.05, "per_group": [4, 9], "draws": 10}),
    *(
        (["planted", "replica", "deep"], name, {"pool": True})
        for name in ("change", "u_shape", "contrasts", "plot_change_by_layer", "plot_categories")
    ),
    (["planted", "replica", "deep"], "plot_change_by_band", {}),
    (["planted", "deep"], "as_published", {}),
]
