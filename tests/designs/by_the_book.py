"""Designs and measures as the method defines them, written without the product's own code."""

from itertools import permutations

import numpy as np
import torch
from scipy.spatial.distance import jensenshannon

from tests.compute.plain import cosine


def fixed(*items, times=None):
    return {"items": list(items), "times": times, "order": "fixed"}


def shuffled(*items, times=None):
    return {"items": list(items), "times": times, "order": "shuffled"}


STUDIES = {
    "paired": [fixed("x y")],
    "novel": [fixed("x2 y2")],
    "unpaired": [fixed("x x2 y y2")],
    "random": [shuffled("x", "y", "x2", "y2")],
    "spaced": [fixed("x y ? ?")],
    "list": [shuffled("x y", "x2 y2", "x3 y3", "x4 y4")],
    "rearranged": [shuffled("x y2", "x2 y", "x3 y3", "x4 y4")],
    "shared": [shuffled("x a ?", "y a ?")],
    "separate": [shuffled("x a ?", "y b ?")],
    "blocked": [fixed("x a ?"), fixed("y a ?")],
    "retroactive": [fixed("x y", times=5), fixed("x a")],
    "proactive": [fixed("x a", times=5), fixed("x y")],
}
PROBING = ("serial", "chains", "ring", "communities")
BUILT_IN = {
    name + suffix: {"study": study, "test": test}
    for name, study in STUDIES.items()
    for suffix, test in (("", ["x y"]), ("_apart", ["f x", "f y"]))
}


def symbols_of(db, run):
    """For each pair, the token of each symbol, from the store's own tables."""
    pairs = {p.pair_id: (p.x_id, p.y_id) for p in run.pairs().itertuples()}
    found = {pair_id: {"x": x, "y": y} for pair_id, (x, y) in pairs.items()}
    mine = "run_id = (select id from runs where name = :run)"
    for row in db.sql(f"select * from control_contexts where {mine}", run=run.name).itertuples():
        found[row.pair_id] |= dict(zip(("x2", "y2"), pairs[row.context_pair_id], strict=True))
    for row in db.sql(f"select * from pair_symbols where {mine}", run=run.name).itertuples():
        assert found[row.pair_id].setdefault(row.symbol, row.token_id) == row.token_id
    return found


def rebuilt(definition, symbols, words, repetition, shown):
    """The prompts that the definition allows, taking only orders and `?` from the `shown` ones.

    Also returns each block's passes, as the order of items and the tokens.
    """

    def spell(text, beside):
        wanted = text.split()
        tokens = [symbols.get(s, other) for s, other in zip(wanted, beside, strict=False)]
        fillers = {token for s, token in zip(wanted, tokens, strict=False) if s == "?"}
        return tokens if fillers <= words - set(symbols.values()) else None

    study, blocks = [0], []
    for block in definition["study"]:
        items, passes = block["items"], []
        length = sum(len(item.split()) for item in items)
        for _ in range(block["times"] or repetition - 1):
            seen = shown[0][len(study) : len(study) + length]
            orders = permutations(items) if block["order"] == "shuffled" else [tuple(items)]
            order = next(order for order in orders if spell(" ".join(order), seen) == seen)
            passes.append((order, spell(" ".join(order), seen)))
            study += passes[-1][1]
        blocks.append(passes)
    tests = zip(definition["test"], shown, strict=True)
    return [study + spell(test, prompt[len(study) :]) for test, prompt in tests], blocks


@torch.no_grad()
def compared(network, prompts):
    """The states and logits at `x` and at `y`, and the token that the prediction is judged by."""
    outputs = [network(torch.tensor([prompt]), output_hidden_states=True) for prompt in prompts]
    places = (
        [(outputs[0], -2), (outputs[0], -1)] if len(prompts) == 1 else [(o, -1) for o in outputs]
    )
    states = [torch.stack([layer[0, at] for layer in o.hidden_states]) for o, at in places]
    return states, [output.logits[0, at] for output, at in places], prompts[-1][-1]


def measures(now, first):
    ((x, y), logits, _), ((x_first, y_first), _, _) = now, first
    start = cosine(x_first, y_first)
    distributions = [each.double().softmax(0).numpy() for each in logits]
    return {
        "x_drift": 1 - cosine(x, x_first),
        "y_drift": 1 - cosine(y, y_first),
        "x_toward_y": cosine(x, y_first) - start,
        "y_toward_x": cosine(y, x_first) - start,
        "x_norm": x.norm(dim=-1),
        "y_norm": y.norm(dim=-1),
        "correlation": [np.corrcoef(a, b)[0, 1] for a, b in zip(x, y, strict=True)],
        "prediction_overlap": [1 - jensenshannon(*distributions, base=2) ** 2],
    }


def assert_trials(run, network, condition, prompts_of, pair_ids):
    """Every stored value of some pairs equals a plain pass over `prompts_of(pair_id, r)`."""
    chosen = {"condition": condition, "pair_id": pair_ids}
    similarities = run.similarities(**chosen).groupby(["pair_id", "repetition"])
    stored, trials = run.measures(**chosen), run.trials(**chosen)
    assert len(trials) == len(pair_ids) * len(run.conditions[condition].grid)
    for trial in trials.itertuples():
        now = states, (logits, _), target = compared(
            network, prompts_of(trial.pair_id, trial.repetition)
        )
        if trial.repetition == 1:
            first = now
        rows = similarities.get_group((trial.pair_id, trial.repetition))
        np.testing.assert_allclose(rows.similarity, cosine(*states), atol=2e-5)
        np.testing.assert_allclose(rows.delta, cosine(*states) - cosine(*first[0]), atol=3e-5)
        assert abs(trial.target_logprob - logits.log_softmax(0)[target]) < 1e-4
        assert logits[trial.predicted_id] > logits.max() - 1e-4
        assert trial.correct == (trial.predicted_id == target)
        best, worst = (int((logits > logits[target] + gap).sum()) + 1 for gap in (1e-4, -1e-4))
        assert best <= trial.target_rank < worst
        own = stored[(stored.pair_id == trial.pair_id) & (stored.repetition == trial.repetition)]
        expected = measures(now, first) if run.config.measures else {}
        for name in run.measure_values:
            found = own.value[own.measure == name]
            np.testing.assert_allclose(found, expected[name], atol=3e-5, rtol=1e-5, err_msg=name)
