"""A run's tables, read in pieces so that a large run needs little memory."""

import math
import warnings
from collections.abc import Iterator, Sequence

import pandas as pd

from nmph_db import analysis
from nmph_db.errors import MissingDataError
from nmph_db.runner.recomputing import prompts_of
from nmph_db.store.queries import lists, symbols
from nmph_db.store.queries.view import RunView

CHUNK_ROWS = 250_000
_MAX_CHUNK_IDS = 2_000
_TRIAL_KEY = ["pair_id", "condition", "repetition"]


def chunks(run: RunView) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table in pieces, of which there is at least one.

    Workers may be adding rows. Those that refer to anything newer than what has been read are left
    out, so that the files agree with each other.
    """
    config, layers = run.config, run.model.layers + 1
    searches = run.searches()  # before the pairs, to which they refer
    pairs = run.pairs()
    sample = run.interference_sample_ids
    yield "pairs", pairs
    yield "searches", searches

    unfinished = searches[searches["outcome"] == "unfinished"].set_index("search_id")["steps"]
    longest = max(searches["steps"], default=0) + 1
    for ids in _batches(searches["search_id"].tolist(), longest):
        steps = run.trajectory(search_id=ids)
        yield "trajectory", steps[~(steps["step"] > steps["search_id"].map(unfinished))]

    pair_ids = pairs["pair_id"].tolist()
    exported = []
    trials_a_pair = sum(len(condition.grid) for condition in run.conditions.values())
    for ids in _batches(pair_ids, trials_a_pair * layers * max(1, len(run.measure_values))):
        trials = run.trials(condition=None, pair_id=ids)
        context = trials["context_pair_id"]
        trials = trials[context.isna() | context.isin(pairs["pair_id"])]
        similarities = run.similarities(condition=None, pair_id=ids)
        if len(similarities) != len(trials) * layers:
            similarities = similarities.merge(trials[_TRIAL_KEY], on=_TRIAL_KEY)
        exported.append(trials[_TRIAL_KEY])
        yield "trials", trials
        yield "similarities", similarities
        measures = run.measures(condition=None, pair_id=ids)
        yield "measures", measures.merge(trials[_TRIAL_KEY], on=_TRIAL_KEY)
    if (tidy := _tidy(run)) is not None:
        yield "tidy", tidy.merge(pd.concat(exported), on=_TRIAL_KEY)
    cells = (math.perm(len(c.design.probed), 2) * len(c.grid) for c in run.conditions.values())
    if probes_a_pair := sum(cells) * len(config.probed_layers):
        for ids in _batches(pair_ids, probes_a_pair):
            yield "probes", run.probes(pair_id=ids)
    for ids in _batches(pair_ids, len(config.interference_repetitions) * layers):
        yield "interference", run.interference(pair_id=ids)
    for ids in _batches(sample, len(sample)):
        yield "survey", run.survey(x_id=ids)

    texts = run.token_text(sample)
    tokens = pd.DataFrame({"token_id": sample, "token": [texts[token_id] for token_id in sample]})
    yield "interference_sample", tokens.astype({"token_id": "int64", "token": "string"})
    lesions = run.lesions()  # before the scores, to which they refer
    yield "head_scores", run.head_scores()
    yield "lesions", lesions
    yield "designs", run.designs()
    yield "items", _items(run)
    yield "prompts", _prompts(run, pair_ids)
    yield "questions", run.questions()
    yield "skipped", lists.skipped(run)
    yield "range_sample", run.range_sample()
    yield "notes", run.notes()


def _items(run: RunView) -> pd.DataFrame:
    items = run.item_tokens()
    texts = run.token_text(items)
    rows = [(key, texts[key], _spaced(items[key])) for key in sorted(items)]
    return pd.DataFrame(rows, columns=["item_id", "text", "token_ids"])


def _prompts(run: RunView, pair_ids: Sequence[int]) -> pd.DataFrame:
    """Those of each design's first pair, at its first repetition that has a whole study."""
    rows = []
    for name, (design, grid, _) in run.conditions.items():
        with run.reading() as connection:
            able = set(connection.scalars(symbols.able_pairs(run.id, design)))
        pair_id = min(able.intersection(pair_ids), default=None)
        if pair_id is None or not grid:
            continue
        repetition = next((point for point in grid if point > 1), 1)
        for test, ids in zip(design.tests, prompts_of(run, pair_id, repetition, name), strict=True):
            texts = run.token_text(set(ids))
            text = " ".join(texts.get(token, f"<{token}>") for token in ids)
            rows.append((name, pair_id, repetition, " ".join(test), text, _spaced(ids)))
    return pd.DataFrame(
        rows, columns=["condition", "pair_id", "repetition", "test", "tokens", "token_ids"]
    )


def _spaced(ids: Sequence[int]) -> str:
    return " ".join(map(str, ids))


def _tidy(run: RunView) -> pd.DataFrame | None:
    """None until a pair has its whole grid. Only a run of the paper's study gets phases."""
    try:
        with warnings.catch_warnings(action="ignore", category=analysis.AnalysisWarning):
            return analysis.tidy(run, phases=None if run.config.follows_the_paper else False)
    except MissingDataError:
        return None


def _batches(ids: Sequence[int], rows_each: int) -> Iterator[Sequence[int]]:
    size = min(max(1, CHUNK_ROWS // max(1, rows_each)), _MAX_CHUNK_IDS)
    for start in range(0, max(1, len(ids)), size):
        yield ids[start : start + size]
