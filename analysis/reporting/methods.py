"""A methods section to paste into a paper, and a run's provenance, all from the stored rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Any

import pandas as pd

from nmph_db.analysis.phase_rules import THRESHOLD
from nmph_db.analysis.pooling import READOUTS
from nmph_db.analysis.questions.answers import AFTER, BEFORE, BORROWED, DEFAULT, Answer
from nmph_db.analysis.questions.finding import Finding
from nmph_db.analysis.questions.sentences import column_name, in_layers, subject_of
from nmph_db.analysis.reporting.design_methods import (
    design_sentences,
    lesion_sentences,
    vocabulary_of,
)
from nmph_db.analysis.snapshot import PAIRED, WORDS, Snapshot
from nmph_db.analysis.stats.words import list_variance, numbered, recur
from nmph_db.analysis.text import listing
from nmph_db.config import Kind, options_of
from nmph_db.config.question_scope import LENGTHS
from nmph_db.config.trends import REPETITION
from nmph_db.display import counted, duration
from nmph_db.store.queries import lists

_DECLARED = {
    BEFORE: "stored before its trials were computed",
    AFTER: "added after its trials had begun",
    DEFAULT: "asked by the software's default",
    BORROWED: "taken from another run",
}


def methods_of(runs: Sequence[Snapshot], groups: Sequence[Sequence[Answer]]) -> list[str]:
    """Paragraphs on the models and the stimuli, the designs, any lesions, and the tests."""
    answers = [answer for group in groups for answer in group]
    questions = [_merged(runs, {each.run: _question(each) for each in group}) for group in groups]
    paragraphs = [
        _merged(runs, {run: [*_model(run), *_pairs(run), *_interference(run)] for run in runs}),
        _merged(runs, {run: design_sentences(run) for run in runs}),
        _merged(runs, {run: lesion_sentences(run) for run in runs}),
        " ".join([*questions, *_errors(answers), *_between_runs(answers), *_correction(answers)]),
    ]
    return list(filter(None, paragraphs))


def _merged(runs: Sequence[Snapshot], sentences: Mapping[Snapshot, Iterable[str]]) -> str:
    """Each sentence once. Those that are not true of all the runs go in brackets, with names."""
    order: list[str] = []
    true_of: dict[str, list[str]] = {}
    for run, own in sentences.items():
        place = len(order)  # working backwards, a new sentence goes before the one that follows it
        for sentence in reversed(dict.fromkeys(filter(None, own))):
            if sentence not in true_of:
                order.insert(place, sentence)
            place = order.index(sentence)
            true_of.setdefault(sentence, []).append(run.name)
    parts = []
    for names, stretch in groupby(order, true_of.__getitem__):
        text = " ".join(stretch)
        parts.append(text if len(names) == len(runs) else f"[{listing(names)}: {text}]")
    return " ".join(parts)


def _model(run: Snapshot) -> Iterator[str]:
    config, model = run.config, run.model
    revision = f"revision {config.revision}, " if config.revision else ""
    yield (
        f"We studied {model.name} ({revision}version {model.commit_hash[:19]}, "
        f"{model.parameters:,} parameters, {config.dtype})."
    )
    yield f"We used nmph-db, with seed {config.seed}."
    yield f"The similarity of two items was {run.view.metric_description}."
    if config.multi_token and run.view.item_tokens():
        yield (
            "An item could have several tokens, and was tokenised on its own. States were those of "
            f"{READOUTS[config.multi_token]}, and an item's log-probability was the sum over its "
            "tokens. A target was predicted if each token was, after the true ones before it."
        )
    prefix = config.as_text()["prefix"]
    every = "prompt but those that scored heads" if config.scores_heads else "prompt"
    if config.chat:
        yield (
            f"Every {every} opened with the model's chat template, with {prefix or 'no text'} as "
            "the user's turn. All else followed as the start of the assistant's turn."
        )
    elif prefix:
        yield f"In every {every}, the prefix {prefix} followed the start token."
    if run.partial:
        yield "The run was unfinished when this was written."


def _pairs(run: Snapshot) -> Iterator[str]:
    config, pairs, origin = run.config, run.pairs, run.view.row.origin
    if config.participants:
        yield (
            f"We simulated {counted(len(pairs), 'participant')}, each with words drawn at random "
            f"from {vocabulary_of(run)}."
        )
        yield f"There were {len(run.view.token_ids()):,} of these."
    elif config.pairs:
        listed = PurePath(origin.get("pairs_source", ""))
        source = f" from {listed.name}" if listed.suffix else ""
        spaced = ", each word with a leading space" if config.as_words else ""
        yield f"We supplied pairs of a cue x and a target y{source}{spaced}."
        yield f"We scored {len(pairs):,} of them."
    else:
        edges = config.similarity_groups.edges
        yield (
            f"We sought {counted(config.per_group, 'pair')} of a cue x and a target y in each of "
            f"{counted(len(edges) - 1, 'group')} of initial similarity from {edges[0]:g} to "
            f"{edges[-1]:g}, by {run.view.search_traits.description} over {vocabulary_of(run)}."
        )
        yield f"At layer {run.layer} of {run.model.layers}, we found {len(pairs):,}."
    yield from _skipped(run)
    if pairs.empty or run.only_probes:
        return
    yield f"The pairs included {listing(f'{x}–{y}' for x, y in pairs[WORDS][:3].to_numpy())}."
    lengths = run.columns.loc[pairs.index, list(LENGTHS)]
    if run.view.item_tokens() and not set(LENGTHS) & set(run.view.extra_columns):
        cues, targets = (
            f"{own.mean():.1f} tokens (at most {own.max()})" for _, own in lengths.items()
        )
        yield f"On average, cues had {cues} and targets {targets}."
    if count := int(pairs["identical"].sum()):
        yield f"In {counted(count, 'pair')}, x and y were the same; the tests left these out."


def _skipped(run: Snapshot) -> Iterator[str]:
    rows, how = lists.skipped(run.view), "" if run.config.multi_token else " as one token"
    # Only the reasons that `shared_words` gives go on to name models.
    for_others = rows["reason"].str.contains("(?:is not one token|cannot be an item) in ")
    by_reader = {"the model": rows[~for_others], "another model of the study": rows[for_others]}
    for reader, own in by_reader.items():
        for kind, noun, link in (("words", "word", ""), ("pairs", "pair", " with a word")):
            if count := int((own["list"] == kind).sum()):
                what = counted(count, noun) + link
                yield f"We skipped {what} that {reader} could not read{how}."


def _interference(run: Snapshot) -> Iterator[str]:
    config = run.config
    if config.interference_sample and len(run.view.interference(run.layer, 1)):
        yield (
            "Vocabulary interference was the median similarity of y to "
            f"{config.interference_sample:,} sampled tokens in its place, before learning. Its "
            "tertiles were the levels of interference."
        )
    if count := len(run.all_pairs) - len(run.pairs):
        yield (
            f"From a survey of all pairs of those tokens, {counted(count, 'further pair')} topped "
            f"up the cells of group × interference (width {config.interference_bin:g}) towards "
            f"{config.balanced_per_cell} each, and entered only analyses by interference."
        )


def _question(answer: Answer) -> Iterator[str]:
    finding, question = answer.finding, answer.question
    yield f"The question “{answer.ask}” was {_DECLARED[answer.declared]}."
    if finding.untested:
        yield "It could not be tested."
        return
    is_mean = REPETITION not in question.over and not finding.row["repetitions"].isdigit()
    verb, link = ("averaged", "over") if is_mean else ("took", "at")
    yield (
        f"For each of {counted(finding.n, finding.run.unit)}, we {verb} {subject_of(question)}"
        f"{in_layers(finding)} {link} r = {finding.row['repetitions'].replace(',', ', ')}."
    )
    if question.test == "trend":
        yield _slopes(finding)
    yield _test(finding)
    if question.smallest and question.test != "u_shape":
        yield f"An effect was negligible if its 90% interval lay within ±{question.smallest:g}."


def _slopes(finding: Finding) -> str:
    question = finding.question
    term = f"slope over {question.over[0]}"
    if len(question.over) == 2:
        term = f"coefficient of {' × '.join(question.over)}, in a fit that also had both alone"
    scale = " Numbers were on a log2 scale." if question.scale == "log2" else ""
    less = f", less that in {question.baseline}" if question.baseline else ""
    return (
        f"In {finding.result.selection.condition}, we took each {finding.run.unit}'s "
        f"least-squares {term}{less} (Lorch and Myers, 1990).{scale}"
    )


def _test(finding: Finding) -> str:
    question, condition = finding.question, finding.result.selection.condition
    if finding.shams:
        return (
            f"We tested the lesion as a single case against the means of {finding.shams} shams "
            "(Crawford and Howell, 1998; two-sided)."
        )
    if question.test == "trend":
        return "We tested their mean against 0 by a two-sided t-test."
    if question.test == "contrast":
        baseline = finding.result.selection.baseline
        return f"We compared {condition} with {baseline} by a two-sided paired t-test."
    if question.test == "change":
        return f"We tested its mean in {condition} against 0 by a two-sided t-test."
    if question.test == "u_shape":
        return (
            f"We tested it in {condition} for a U over initial similarity, with the two-lines test "
            "(Simonsohn, 2018)."
        )
    terms = listing(map(column_name, [question.predictor, *question.held_equal]))
    return (
        f"We regressed it in {condition} on {terms}. The slope's error came from leaving out each "
        "word in turn, and its degrees of freedom from the effective number of words (Kish's)."
    )


def _errors(answers: Sequence[Answer]) -> Iterator[str]:
    tested = [answer.finding for answer in answers if not answer.finding.untested]
    over_pairs = [each for each in tested if not each.shams and each.question.test != "regress"]
    if any(each.result.selection.by_phase for each in tested):
        yield (
            f"Phases came from accuracy in {PAIRED}. Forgetting started at the first point after "
            f"the last peak that was more than {THRESHOLD:.0%} below the mean of the two before "
            f"it; and consolidation, once accuracy had reached {1 - THRESHOLD:.0%} of its peak, at "
            f"the first point at most {THRESHOLD:.0%} above its predecessor."
        )
    if any(recur(numbered(each.pairs)) for each in over_pairs):
        yield (
            "Standard errors allowed for words that occurred in several pairs, as a cue or as a "
            "target, by leaving out each such word in turn."
        )
    added = (list_variance(each.pairs, pd.Series(0, each.pairs.index)) for each in over_pairs)
    if any(each["variance"].any() for each in added):
        yield (
            "Standard errors allowed for words in several lists, by clustering on both the list "
            "and the word (Cameron, Gelbach and Miller, 2011)."
        )


def _between_runs(answers: Sequence[Answer]) -> Iterator[str]:
    gaps = [each.difference for each in answers if each.difference and not each.difference.untested]
    compared: dict[str, dict[str, None]] = {}
    for gap in gaps:
        how = "as independent samples, by Welch's t-test"
        if gap.matched:
            how = f"on the {gap.own.run.unit}s that they shared, by a paired t-test"
        if gap.matched and gap.own.question.test == "regress":
            how = "on the pairs that they shared, as the interaction with the run in one regression"
        compared.setdefault(how, {})[f"{gap.own.run.name} with {gap.base.run.name}"] = None
    for how, runs in compared.items():
        yield f"We compared {listing(runs)} at the repetitions that both had, {how} (two-sided)."
    if len(gaps) > 1:
        yield "All differences between runs were corrected as one family."


def _correction(answers: Sequence[Answer]) -> Iterator[str]:
    tested = [answer for answer in answers if not answer.finding.untested]
    kinds: dict[Snapshot, set[str]] = {}
    for answer in tested:
        kinds.setdefault(answer.run, set()).add(answer.declared)
    if len(tested) > len(kinds):
        yield "Within each run, we corrected for multiple tests as Benjamini and Yekutieli do."
    if any(len(own) > 1 for own in kinds.values()):
        yield (
            "A question was corrected over those of its own kind and of any earlier kind: declared "
            "beforehand, then added later or asked by default, then taken from another run."
        )
    if tested:
        yield "The level of significance was 0.05."


def provenance(run: Snapshot) -> dict[str, Any]:
    """The options that apply and other facts as text, and one row for each piece of work."""
    facts = dict(run.view.provenance)
    work, model, revisions = facts.pop("work"), facts.pop("model"), facts.pop("revisions")
    for shown_elsewhere in ("notices", "extra_columns"):
        facts.pop(shown_elsewhere, None)
    facts = {"status": run.status, **facts}
    facts |= {f"model {key}": model[key] for key in ("name", "commit_hash", "tokenizer_hash")}
    facts["BOS token"] = f"{model['bos_id']} (from {model['bos_source']})"
    facts |= {f"revision {r['revision']}": f"{_text(r['at'])} by {r['by']}" for r in revisions}
    unused = () if run.config.searches else options_of(Kind.SEARCH)
    return {
        "config": {name: text for name, text in run.config.as_text().items() if name not in unused},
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
