"""A methods paragraph and the provenance of a run, made from what it stores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.phases.rules import THRESHOLD
from nmph_db.config.grid import format_grid
from nmph_db.display import duration

_STRATEGIES = {
    "gcg": "a greedy coordinate gradient search (gcg)",
    "backtracking": "a gradient search with backtracking",
    "screen": "screening random tokens (screen)",
}


def methods_paragraph(snapshot: Snapshot) -> str:
    return " ".join([*_experiment(snapshot), *_statistics(snapshot)])


def _experiment(snapshot: Snapshot) -> Iterator[str]:
    config, model, groups = snapshot.config, snapshot.model, snapshot.config.similarity_groups
    own = snapshot.pairs[snapshot.own]
    yield (
        f"We studied {model.name} (version {model.commit_hash[:12]}, {model.parameters:,} "
        f"parameters, {config.dtype}) with nmph-db and seed {config.seed}. The similarity of a cue "
        f"x and a target y was the cosine of their hidden states at layer {config.layer} of "
        f"{model.layers}"
        + (", after z-scoring each dimension." if config.metric == "standardized" else ".")
    )
    span = f"{len(groups)} groups of initial similarity from {groups.start} to {groups.stop}"
    if config.pairs:
        yield f"We supplied {len(own):,} pairs and sorted them into {span}."
    else:
        yield (
            f"We sought {config.per_group:,} pairs in each of {span}, by "
            f"{_STRATEGIES[config.strategy]} over the vocabulary '{config.vocabulary}', and found "
            f"{len(own):,}. No cue served two searched pairs."
        )
    yield (
        f"In {(own['x_id'] == own['y_id']).sum():,} pairs x and y were the same token. Each pair "
        f"was repeated in the prompt [BOS, x, y, x, y, …] and measured at repetitions "
        f"{format_grid(config.grid).replace(',', ', ')}. A trial was correct when y was the top "
        "prediction after x. Change was the similarity at a repetition less that at the first."
    )
    if config.interference_sample:
        yield (
            "Vocabulary interference was the median similarity of y to "
            f"{config.interference_sample:,} sampled tokens in its place, split into tertiles."
        )
    if config.survey:
        yield (
            f"From a survey of all pairs of those tokens, {(~snapshot.own).sum():,} further pairs "
            f"topped up the cells of group × interference (width {config.interference_bin:g}) "
            f"towards {config.balanced_per_cell} each. They entered only analyses by interference."
        )
    if config.control:
        yield (
            "Two controls used another pair (u, v): novel, [BOS, (u, v) × (r − 1), x, y], and "
            "unpaired, [BOS, (x, u, y, v) × (r − 1), x, y], at those of repetitions "
            f"{format_grid(config.control_grid).replace(',', ', ')} that fitted the context."
        )


def _statistics(snapshot: Snapshot) -> Iterator[str]:
    yield (
        f"Forgetting began at the first point after the peak that was more than {THRESHOLD:.0%} "
        "below the mean of the two before it. Consolidation began, once accuracy had reached "
        f"{1 - THRESHOLD:.0%} of its peak, at the first point at most {THRESHOLD:.0%} above its "
        "predecessor. We averaged each pair's change over a phase and tested each group against "
        "zero with a two-sided t-test, clustered by cue where cues repeated, with the Benjamini–"
        "Yekutieli correction over the run's groups and phases (q < 0.05). We tested for a U with "
        "Simonsohn's two-lines test. Pairs with x = y were left out of these tests unless stated."
    )
    if snapshot.partial:
        yield "The run was unfinished when this was written."


def provenance(snapshot: Snapshot) -> dict[str, Any]:
    """Facts as text, and one row for each piece of work."""
    facts = dict(snapshot.run.provenance)
    work, model, revisions = facts.pop("work"), facts.pop("model"), facts.pop("revisions")
    for shown_elsewhere in ("notices", "extra_columns"):
        facts.pop(shown_elsewhere, None)
    facts = {"status": snapshot.status, **facts}
    facts |= {f"model {key}": model[key] for key in ("name", "commit_hash", "tokenizer_hash")}
    facts["BOS token"] = f"{model['bos_id']} (from {model['bos_source']})"
    facts |= {f"revision {r['revision']}": f"{_text(r['at'])} by {r['by']}" for r in revisions}
    return {
        "facts": {name.replace("_", " "): _text(value) for name, value in facts.items()},
        "work": [
            [
                *(entry[key] for key in ("stage", "user", "host", "device")),
                duration(entry["seconds"]),
                _text(entry["finished_at"]),
                _text(entry["versions"]),
            ]
            for entry in work
        ],
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    return f"{value:%Y-%m-%d %H:%M} UTC" if hasattr(value, "strftime") else str(value)
