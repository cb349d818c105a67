"""The pairs of a stored run, as the list for a new one."""

from dataclasses import replace

from nmph_db.errors import InputError
from nmph_db.inputs.pairs import GivenPair, GivenToken, PairList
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
