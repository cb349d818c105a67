"""A methods paragraph. Each sentence comes from the run's rows, or from a test that was made."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.phases.rules import THRESHOLD
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.design_methods import design_sentences
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.reporting.run_results import PREDICTED, RunResults, tested
from nmph_db.analysis.results import counted, listing


def methods_paragraph(results: RunResults) -> str:
    snapshot = results.snapshot
    sentences = [*_model(snapshot), *_pairs(snapshot), *design_sentences(snapshot)]
    sentences += [*_interference(snapshot), *_statistics(results)]
    if snapshot.partial:
        sentences.append("The run was unfinished when this was written.")
    return " ".join(sentences)


def _model(snapshot: Snapshot) -> Iterator[str]:
    config, model = snapshot.config, snapshot.model
    revision = f"revision {config.revision}, " if config.revision else ""
    yield (
        f"We studied {model.name} ({revision}version {model.commit_hash[:19]}, "
        f"{model.parameters:,} parameters, {config.dtype}) with nmph-db and seed {config.seed}."
    )
    yield (
        f"At layer {config.layer} of {model.layers}, the similarity of a cue x and a target y was "
        f"{snapshot.run.metric_description}."
    )


def _pairs(snapshot: Snapshot) -> Iterator[str]:
    config, own = snapshot.config, snapshot.pairs[snapshot.own]
    so_far = " so far" if snapshot.partial else ""
    stored = config.similarity_groups.edges
    if config.pairs:
        yield f"We supplied the pairs, and scored {len(own):,}{so_far}."
        yield from _skipped(snapshot)
    else:
        source = snapshot.run.provenance.get("vocabulary_source", config.vocabulary)
        vocabulary = PurePath(source).name
        yield (
            f"We sought {counted(config.per_group, 'pair')} a group in {_span(stored)}, by "
            f"{snapshot.run.search_traits.description} over the vocabulary '{vocabulary}', "
            f"and found {len(own):,}{so_far}."
        )
        yield from _skipped(snapshot)
        if len(own) > 1 and own["x_id"].is_unique:
            yield "No cue served two of these pairs."
    if own.empty:
        return
    if config.pairs or snapshot.edges != stored:
        inside = int((snapshot.grouped & snapshot.own).sum())
        if inside:
            share = "all" if inside == len(own) else f"{inside:,}"
            yield f"We sorted {share} of them into {_span(snapshot.edges)}."
        else:
            start = own["initial_similarity"]
            yield (
                f"Their initial similarities ran from {start.min():.3f} to {start.max():.3f}, "
                "outside every similarity group, so they were not analysed by group."
            )
    if count := int((snapshot.identical & snapshot.own).sum()):
        yield f"In {counted(count, 'pair')}, x and y were the same token."
    elif config.distinct and not config.pairs:
        yield "The search never paired a token with itself."


def _skipped(snapshot: Snapshot) -> Iterator[str]:
    skipped = snapshot.run.provenance.get("skipped") or {}
    if skipped.get("pairs"):
        yield f"We skipped {counted(skipped['pairs'], 'pair')} with a word that was not one token."
    if skipped.get("words"):
        yield f"We skipped {counted(skipped['words'], 'word')} for not being one token."


def _span(edges: tuple[float, ...]) -> str:
    groups = counted(len(edges) - 1, "group")
    return f"{groups} of initial similarity from {edges[0]:g} to {edges[-1]:g}"


def _interference(snapshot: Snapshot) -> Iterator[str]:
    config = snapshot.config
    if not lacking(snapshot, requirements.interference):
        yield (
            "Vocabulary interference was the median similarity of y to "
            f"{config.interference_sample:,} sampled tokens in its place, before learning. Its "
            "tertiles were the levels of interference."
        )
    if not lacking(snapshot, requirements.survey):
        yield f"We surveyed {len(snapshot.survey):,} pairs of those tokens."
    if count := int((~snapshot.own).sum()):
        yield (
            f"From the survey, {counted(count, 'further pair')} topped up the cells of group × "
            f"interference (width {config.interference_bin:g}) towards {config.balanced_per_cell} "
            "each, and entered only analyses by interference."
        )


def _statistics(results: RunResults) -> Iterator[str]:
    snapshot = results.snapshot
    if lacking(snapshot, requirements.change):
        return
    yield (
        f"Phases came from accuracy in {PAIRED}. Forgetting was defined to start at the first "
        f"point after the last peak that was more than {THRESHOLD:.0%} below the mean of the two "
        f"before it; and consolidation, once accuracy had reached {1 - THRESHOLD:.0%} of its peak, "
        f"at the first point at most {THRESHOLD:.0%} above its predecessor. We averaged each "
        "pair's change over a phase."
    )
    means = {
        "each group's mean change": results.by_group,
        "the mean change of all pairs together": results.overall,
        "the differences between conditions (pair by pair)": results.contrasts,
        **results.asymmetries,
    }
    if subjects := [subject for subject, table in means.items() if tested(table)]:
        shared_cues = not snapshot.pairs["x_id"][snapshot.own].is_unique
        yield (
            f"We tested {listing(subjects)} against zero with two-sided t-tests"
            f"{', clustered by cue' if shared_cues else ''}."
        )
    if tested(results.shapes):
        yield "We tested for a U with Simonsohn's two-lines test."
    if tested(results.regression):
        yield (
            "We regressed change on initial similarity, interference and their product, with "
            "errors clustered by cue."
        )
    predicted = [PREDICTED[name] for name, table in results.predictions.items() if tested(table)]
    if predicted:
        yield (
            f"We regressed each pair's {listing(predicted)} on each of the supplied columns in "
            "turn, adjusting for initial similarity, with errors clustered by cue and by target."
        )
    if not (subjects or predicted or tested(results.shapes) or tested(results.regression)):
        yield "There was too little data or variation for any test."
        return
    yield "Each table of tests had its own Benjamini–Yekutieli correction (q < 0.05)."
    if results.overall["identical_share"].any():
        yield "Pairs with x = y were left out of these tests unless stated."
