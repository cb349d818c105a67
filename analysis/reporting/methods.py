"""A methods section, to paste into a paper. Each sentence comes from the run's own rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np

from nmph_db.analysis.core.list_errors import shared_variance
from nmph_db.analysis.core.phase_rules import THRESHOLD
from nmph_db.analysis.core.pooling import READOUTS
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.word_errors import numbered, recur
from nmph_db.analysis.questions.answers import AFTER, BEFORE, DEFAULT, Answer
from nmph_db.analysis.questions.sentences import adjusted_for, layer_name, predictor_of, subject_of
from nmph_db.analysis.reporting.design_methods import design_paragraphs
from nmph_db.display import counted

_DECLARED = {
    BEFORE: "stored before its trials were computed",
    AFTER: "added after its trials had begun",
    DEFAULT: "asked by the software's default",
}


def methods_of(run: Snapshot, answers: Sequence[Answer]) -> list[str]:
    """Paragraphs on the model and the stimuli, the designs, and the questions."""
    stimuli = [*_model(run), *_pairs(run), *_interference(run)]
    stimuli += ["The run was unfinished when this was written."] * run.partial
    paragraphs = [stimuli, *design_paragraphs(run), list(_questions(run, answers))]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _model(run: Snapshot) -> Iterator[str]:
    config, model = run.config, run.model
    revision = f"revision {config.revision}, " if config.revision else ""
    yield (
        f"We studied {model.name} ({revision}version {model.commit_hash[:19]}, "
        f"{model.parameters:,} parameters, {config.dtype}) with nmph-db and seed {config.seed}."
    )
    yield (
        f"The similarity of two {'items' if config.multi_token else 'tokens'} was "
        f"{run.run.metric_description}, at layer {config.layer} of {model.layers} unless stated."
    )
    if config.multi_token:
        yield (
            "An item could have several tokens, and was tokenised on its own. States were those of "
            f"{READOUTS[config.multi_token]}, and an item's log-probability was the sum over its "
            "tokens."
        )
        if not run.only_probes:
            yield "A target was predicted if each of its tokens was, after the true ones before it."
    prefix = config.as_text()["prefix"]
    every = "prompt" if run.head_scores.empty else "prompt but those that scored heads"
    if config.chat:
        yield (
            f"Every {every} opened with the model's chat template, with {prefix or 'no text'} as "
            "the user's turn. All else followed as the start of the assistant's turn."
        )
    elif prefix:
        yield f"In every {every}, the prefix {prefix} followed the start token."


def _pairs(run: Snapshot) -> Iterator[str]:
    config, own, origin = run.config, run.pairs[run.own], run.run.provenance
    so_far = " so far" if run.partial else ""
    vocabulary = PurePath(origin.get("vocabulary_source", config.vocabulary)).name
    spaced = ", each word with a leading space" if config.as_words else ""
    if config.participants:
        yield (
            f"We simulated {counted(len(own), 'participant')}{so_far}, each with words drawn at "
            f"random from the {len(run.run.token_ids()):,} of the vocabulary "
            f"'{vocabulary}'{spaced}."
        )
    elif config.pairs:
        listed = str(origin.get("pairs_source", ""))
        source = f" from {PurePath(listed).name}" if PurePath(listed).suffix else ""
        scored = f"and scored {len(own):,}{so_far}"
        yield f"We supplied pairs of a cue x and a target y{source}{spaced}, {scored}."
    else:
        edges = config.similarity_groups.edges
        yield (
            f"We sought {counted(config.per_group, 'pair')} of a cue x and a target y in each of "
            f"{counted(len(edges) - 1, 'group')} of initial similarity from {edges[0]:g} to "
            f"{edges[-1]:g}, by {run.run.search_traits.description} over the vocabulary "
            f"'{vocabulary}', and found {len(own):,}{so_far}."
        )
    for kind, count in (origin.get("skipped") or {}).items():
        if count:
            why = "with a word that was" if kind == "pairs" else "for being"
            why = "that could not be used" if config.multi_token else f"{why} not one token"
            yield f"We skipped {counted(count, kind.removesuffix('s'))} {why}."
    if own.empty or run.only_probes:
        return
    first, start = run.words[run.own].iloc[:3].to_numpy(), own["initial_similarity"]
    yield (
        f"The pairs included {listing(f'{x}–{y}' for x, y in first)}, and their initial "
        f"similarity ran from {start.min():.3f} to {start.max():.3f}."
    )
    if config.multi_token:
        lengths = run.lengths[run.own].agg(["mean", "max"])
        cues, targets = (
            f"{mean:.1f} tokens (at most {most:.0f})" for mean, most in lengths.T.values
        )
        yield f"On average, cues had {cues} and targets {targets}."
    if columns := run.run.extra_columns:
        yield f"The list also gave {listing(columns)}."
    if count := int((run.identical & run.own).sum()):
        yield f"In {counted(count, 'pair')}, x and y were the same; the tests left these out."


def _interference(run: Snapshot) -> Iterator[str]:
    config = run.config
    if not np.isnan(run.interference([run.layer]).astype(float)).all():
        yield (
            "Vocabulary interference was the median similarity of y to "
            f"{config.interference_sample:,} sampled tokens in its place, before learning. Its "
            "tertiles were the levels of interference."
        )
    if config.survey and len(run.survey):
        yield f"We surveyed {len(run.survey):,} pairs of those tokens."
    if count := int((~run.own).sum()):
        yield (
            f"From the survey, {counted(count, 'further pair')} topped up the cells of group × "
            f"interference (width {config.interference_bin:g}) towards {config.balanced_per_cell} "
            "each, and entered only analyses by interference."
        )


def _questions(run: Snapshot, answers: Sequence[Answer]) -> Iterator[str]:
    tested = [answer for answer in answers if answer.outcome != "untested"]
    for answer in answers:
        how = "not stored with this run" if answer.borrowed else _DECLARED[answer.declared]
        yield f"The question “{answer.ask}” was {how}."
        yield _test(answer) if answer.outcome != "untested" else "It could not be tested."
    if any(answer.found.fit["phase"] != "all" for answer in tested):
        yield (
            f"Phases came from accuracy in {PAIRED}. Forgetting started at the first point after "
            f"the last peak that was more than {THRESHOLD:.0%} below the mean of the two before "
            f"it; and consolidation, once accuracy had reached {1 - THRESHOLD:.0%} of its peak, at "
            f"the first point at most {THRESHOLD:.0%} above its predecessor."
        )
    if any(recur(numbered(each.found.pairs)) for each in tested if not each.found.shams):
        yield (
            "Standard errors allowed for words that occurred in several pairs, as a cue or as a "
            "target, by leaving out each such word in turn."
        )
    if any(shared_variance(each.found.pairs)[0] for each in tested if _is_of_means(each)):
        yield (
            f"Standard errors allowed for words in the lists of several {run.unit}s, by "
            f"clustering on both the {run.unit} and the word (Cameron, Gelbach and Miller, 2011)."
        )
    if tested[1:]:
        yield "We corrected for multiple tests as Benjamini and Yekutieli do (q < 0.05)."
        if len({(answer.declared, answer.borrowed) for answer in tested}) > 1:
            yield (
                "A question was corrected over those of its own kind and of any earlier kind: "
                "declared beforehand, then added later or asked by default, then not stored."
            )
    elif tested:
        yield "The level of significance was 0.05."


def _is_of_means(answer: Answer) -> bool:
    return answer.question.test in ("contrast", "change") and not answer.found.shams


def _test(answer: Answer) -> str:
    found, question = answer.found, answer.question
    layer = f" in {layer_name(found)}" if found.result and found.result.choices.has_layer else ""
    text = (
        f"For each of {counted(found.n, found.run.unit)}, we averaged "
        f"{subject_of(question)}{layer} over r = {found.fit['repetitions'].replace(',', ', ')}"
    )
    if question.value == "to_criterion":
        text = (
            f"For each of {counted(found.n, 'pair')}, we took the first repetition that was "
            "correct and was followed by a correct one, or failing that the last"
        )
    if found.shams:
        text += (
            f", and tested the mean in {question.condition} as a single case against the means of "
            f"{found.shams} shams (Crawford and Howell, 1998; two-sided)."
        )
    elif question.test == "contrast":
        text += f", and compared {question.condition} with {question.baseline}"
        text += " by a two-sided paired t-test."
    elif question.test == "change":
        text += f" in {question.condition}, and tested the mean against 0 by a two-sided t-test."
    elif question.test == "regress":
        terms = listing([predictor_of(question), *adjusted_for(question)])
        text += (
            f" in {question.condition}, and regressed it on {terms}, with robust standard errors."
        )
        if any(notice.kind == "rare_values" for notice in found.notices):
            text += (
                " Few words carried the slope, so we left out each in turn for its error, and took "
                f"its {found.df:.1f} degrees of freedom from their effective number."
            )
    else:
        text += (
            f" in {question.condition}, and tested for a U over initial similarity with the "
            "two-lines test (Simonsohn, 2018)."
        )
    if question.smallest and question.test != "u_shape":
        text += f" An effect was negligible if its 90% interval lay within ±{question.smallest:g}."
    return text
