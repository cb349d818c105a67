"""Pairs that come from no file: those of a stored run, and participants drawn at random."""

from collections.abc import Callable
from dataclasses import replace

from nmph_db import draws
from nmph_db.errors import InputError
from nmph_db.inputs.pairs import GivenPair, GivenToken, PairList
from nmph_db.records import Ints, SuppliedPair
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning


def pairs_of(run: RunView) -> PairList:
    """All of its pairs, with their ids, texts and extra columns."""
    config, source = run.config, f"The run {run.name!r}"
    if run.status != "complete" and (config.survey or config.searches):
        raise InputError(f"{source} is {run.status}, so it may gain pairs. Finish it first.")
    found, blank = planning.pairs(run.store, run.id), dict.fromkeys(run.extra_columns)
    stored = {pair.pair_id: (pair.x_id, pair.y_id, blank) for pair in found}
    for pair in planning.supplied_rows(run.store, run.id):
        stored[pair.pair_id] = (pair.x_id, pair.y_id, pair.extras)
    if not stored:
        raise InputError(f"{source} has no pairs.")
    texts = run.token_text()
    pairs = [
        GivenPair(pair_id, GivenToken(x, texts[x]), GivenToken(y, texts[y]), values)
        for pair_id, (x, y, values) in sorted(stored.items())
    ]
    return PairList(source, pairs, run.extra_columns, [], run.model.tokenizer_hash)


def by_text(pair_list: PairList) -> PairList:
    """Without the ids, which mean nothing to another tokenizer."""
    pairs = [
        pair._replace(x=GivenToken(None, pair.x.text), y=GivenToken(None, pair.y.text))
        for pair in pair_list.pairs
    ]
    return replace(pair_list, pairs=pairs)


def draw_participants(
    count: int, vocabulary: Ints, text_of: Callable[[int], str], seed: int
) -> list[SuppliedPair]:
    """Distinct pairs of two different words. They are the first pairs of any larger count."""
    words = sorted(vocabulary.tolist(), key=text_of)  # so that every model gets the same pairs
    possible = len(words) * (len(words) - 1)
    if count > possible:
        raise InputError(
            f"{count:,} participants each need a pair of their own, and the vocabulary's "
            f"{len(words):,} words make only {possible:,} pairs. Give more words."
        )
    tries, drawn = count, list[int]()
    while len(drawn) < count:
        tries *= 2
        drawn = list(dict.fromkeys(draws.below(possible, tries, seed, "participants").tolist()))
    pairs = []
    for pair_id, number in enumerate(drawn[:count]):
        x, y = divmod(number, len(words) - 1)
        pairs.append(SuppliedPair(pair_id, words[x], words[y + (y >= x)], {}))
    return pairs
