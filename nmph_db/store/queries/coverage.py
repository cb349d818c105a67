"""A run's warnings: what it was asked for and did not get, and what may mislead a reader."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from nmph_db.config import PAIRED, Condition, Design, Groups, RunConfig
from nmph_db.config.grid import format_grid
from nmph_db.config.registry import SearchTraits
from nmph_db.config.room import Room
from nmph_db.display import cause_of
from nmph_db.records import LesionedHead, failures_in_a_row

STILL_SEARCHING = "not searched to the end yet"
# A gradient search gets somewhat beyond what random pairs reach.
REACH_IN_DEVIATIONS = 0.5
# A token is an attention sink if its norm is this many times that of the same token later on.
SINK_RATIO = 10


def groups(
    config: RunConfig,
    search: SearchTraits,
    pairs: pd.DataFrame,
    searches: pd.DataFrame,
    cue_count: int,
) -> pd.DataFrame:
    edges = config.similarity_groups.lower_edges
    own = pairs[pairs["source"] != "balanced"]
    rows = []
    for index, edge in enumerate(edges):
        found = own[own["similarity_group"] == edge]
        attempts = searches[searches["similarity_group"] == edge]
        wanted = config.per_group if config.searches else len(found)
        if search.shares_cues:
            outcomes, cues = searches["outcome"].tolist(), cue_count
        else:
            outcomes, cues = attempts["outcome"].tolist(), len(range(index, cue_count, len(edges)))
        if len(found) >= wanted:
            reason = ""
        elif len(outcomes) >= cues and "unfinished" not in outcomes:
            reason = "ran out of cues"
        elif failures_in_a_row(outcomes) >= config.patience:
            reason = f"given up after {config.patience} failed attempts in a row"
        else:
            reason = STILL_SEARCHING
        rows.append(
            {
                "similarity_group": edge,
                "wanted": wanted,
                "pairs": len(found),
                "identical": int((found["x_id"] == found["y_id"]).sum()),
                "attempts": len(attempts),
                "shortfall": max(0, wanted - len(found)),
                "reason": reason,
            }
        )
    return pd.DataFrame(rows)


def shortfalls(config: RunConfig, table: pd.DataFrame) -> list[str]:
    label = config.similarity_groups.label
    short = table[(table["shortfall"] > 0) & (table["reason"] != STILL_SEARCHING)]
    return [
        f"Groups short of {config.per_group} pairs ({reason}): "
        + ", ".join(f"{label(i)} has {n}" for i, n in zip(part.index, part["pairs"], strict=True))
        + "."
        for reason, part in short.groupby("reason")
    ]


def beyond_reach(config: RunConfig, search: SearchTraits, sample: pd.DataFrame) -> list[int]:
    """The groups, by index, that lie outside the range of a sample of pairs."""
    random = _random_pairs(sample)
    if len(random) < 2:
        return []
    margin = REACH_IN_DEVIATIONS * random.std() if search.directed else 0.0
    low, high = sample["similarity"].min() - margin, sample["similarity"].max() + margin
    spans = enumerate(pairwise(config.similarity_groups.edges))
    return [index for index, (start, stop) in spans if stop <= low or start > high]


def unreachable(
    config: RunConfig,
    search: SearchTraits,
    sample: pd.DataFrame,
    table: pd.DataFrame,
    standardized_groups: str | None,
) -> list[str]:
    """A warning about the unfilled groups that lie outside the sampled range."""
    asked, found = config.similarity_groups, sample["similarity"]
    beyond = [
        asked.label(i) for i in beyond_reach(config, search, sample) if table["shortfall"][i] > 0
    ]
    if not beyond:
        return []
    advice = f"--groups={fitting_groups(sample)}"
    if standardized_groups:
        advice += f", or --metric standardized --groups={standardized_groups}"
    return [
        f"Sampled pairs at layer {config.layer} have similarities from {found.min():.3f} to "
        f"{found.max():.3f}, so {len(beyond)} of {len(asked)} groups look out of reach: "
        f"{', '.join(beyond)}. Try {advice}."
    ]


def fitting_groups(sample: pd.DataFrame) -> Groups:
    """At least about eight groups of a round width that cover nearly all of a sample."""
    return _groups_over(*_random_pairs(sample).quantile([0.002, 0.998]).tolist())


def _groups_over(low: float, high: float) -> Groups:
    thousandths = next((w for w in (50, 20, 10, 5, 2) if (high - low) * 1000 >= 8 * w), 1)
    first = min(math.floor(low * 1000 / thousandths), 1000 // thousandths - 1)
    last = max(first + 1, math.ceil(high * 1000 / thousandths))
    return Groups.parse(":".join(str(n * thousandths / 1000) for n in (first, last, 1)))


def _random_pairs(sample: pd.DataFrame) -> pd.Series[float]:
    return sample["similarity"][sample["x_id"] != sample["y_id"]]


def outside_groups(config: RunConfig, pairs: pd.DataFrame) -> list[str]:
    outside = int(pairs["similarity_group"].isna().sum())
    if not outside or config.participants or not config.follows_the_paper:  # groups play no part
        return []
    low, high = pairs["initial_similarity"].min(), pairs["initial_similarity"].max()
    fitting = _groups_over(low, min(1, high + 1e-6))  # a group's upper edge is open
    remedy = f'Pass groups="{fitting}" to an analysis, or start a run with --groups={fitting}'
    if outside > len(pairs) / 2 and low > config.similarity_groups.edges[0]:
        remedy += "; --metric standardized spreads similarities that are all high"
    return [
        f"{outside} of {len(pairs)} pairs lie outside every group ({config.groups}), and are "
        f"left out of analyses by group. Similarities at layer {config.layer} run from {low:.3f} "
        f"to {high:.3f}. {remedy}."
    ]


def half_precision(config: RunConfig, found: Mapping[str, Any]) -> list[str]:
    """`found` is the comparison with float32, which is empty if there has been none."""
    if config.dtype == "float32":
        return []
    if "moved" in found:
        effect = (
            f"In float32, {found['moved']} of {found['pairs']} sampled pairs "
            f"({found['moved'] / found['pairs']:.0%}) would be in another group than in "
            f"{config.dtype}, and similarities differ by up to {found['largest_difference']:.2g}."
        )
    else:
        cause = f" ({found['not_measured']})" if found else ""
        effect = f"{config.dtype} can move pairs between groups. That was not measured{cause}."
    return [
        f"{effect} For a half-precision checkpoint, --dtype float32 --weights compact is exact in "
        "about the same memory."
    ]


def left_out(condition: Condition, room: Room) -> Iterator[str]:
    if condition.left_out:
        name, longest = condition.design.name, room.longest_item(condition.design)
        where = f"{room.positions:,} positions at repetitions {format_grid(condition.left_out)}"
        if longest == 1:
            yield f"The {name} design does not fit the model's {where}."
        else:
            yield (
                f"With the longest items that it can have (up to {longest} tokens), the {name} "
                f"design would not fit the model's {where}. So no pair has those."
            )


def pairs_without(design: Design, able: int, pairs: int) -> Iterator[str]:
    if able < pairs:
        rows = f"{design.name} {'probes' if design.probed else 'trials'}"
        yield (
            f"{pairs - able} of {pairs} pairs have no {rows}, because too few other pairs "
            "are free of their tokens, or they lack a word that it needs."
        )


def borrowed_heads(heads: Iterable[LesionedHead]) -> Iterator[str]:
    short = {head.stands_for_block for head in heads if head.stands_for_block != head.block}
    for block in sorted(block for block in short if block is not None):
        yield (
            f"Block {block} has too few other heads, so shams silence heads of the nearest block "
            "in their place. `run.lesions()` lists them."
        )


def attention_sink(config: RunConfig, sink: Mapping[str, Any] | None) -> Iterator[str]:
    if sink:
        remedy = "another prefix" if config.prefix else 'a prefix, such as prefix="\\n"'
        yield (
            f"The first x is an attention sink: at layer {sink['layer']}, its norm is "
            f"{sink['ratio']:,.0f} times that of the same token later in the prompt. So the change "
            f"from repetition 1 is partly a change of place. Start a run with {remedy}."
        )


def failed_work(failures: list[tuple[str, str]]) -> list[str]:
    causes = Counter((stage, cause_of(error)) for stage, error in failures)
    return [f"{count} {stage} task(s) failed: {cause}" for (stage, cause), count in causes.items()]


def other_comparisons(designs: Iterable[Design]) -> Iterator[str]:
    for design in designs:
        cells = [cell for cell in design.expanded if not cell.probed]
        if unusual := [cell for cell in cells if cell.compared != PAIRED.compared]:
            first, second = unusual[0].compared  # one cell stands for all
            yield (
                f"The design {unusual[0].name!r} compares {first} with {second}, not x with y, and "
                f"judges the prediction of {second}. In measures such as x_drift and y_drift, "
                f"x stands for {first} and y for {second}."
            )


def repeated_shams(config: RunConfig, heads: Sequence[LesionedHead]) -> Iterator[str]:
    """Draws can fall on the same heads in a model that has few."""
    names = defaultdict(list)
    for name in config.sham_conditions():
        if own := frozenset((row.block, row.head) for row in heads if row.condition == name):
            names[own].append(name)
    if alike := [" = ".join(same) for same in names.values() if len(same) > 1]:
        yield (
            f"Some shams silence the same heads ({'; '.join(alike)}), so the "
            f"{sum(map(len, names.values()))} shams count as {len(names)}."
        )
