"""A study of 5 × 2 cells, database included, against a plain pass for each prompt."""

from itertools import count

import numpy as np
import torch

import nmph_db
from benchmarks.baselines import cosine, load_both
from benchmarks.harness import race, row, speedup, timed, warm_up

PARTICIPANTS = 40
UPDATES = [1, 2, 4, 8, 16]
CUES = {"same": "x", "other": "?"}


def updates(cues):
    return {
        "name": "updates",
        "factors": {"n": UPDATES, "cue": cues},
        "study": [
            {"items": ["$cue ' is' ? '.'"], "times": "$n"},
            {"items": ["x ' is' y '.'"], "times": 1},
        ],
        "test": "x ' is' y",
        "compare": "x y",
    }


def measure(bench):
    names = map(str, count())
    with nmph_db.connect(bench.folder / "factors.db") as db:
        warm_up(db, bench.model, bench.device)

        def study(participants=PARTICIPANTS, cues=CUES):
            options = {"designs": updates(cues), "repetitions": 1, "as_words": True}
            options |= {"participants": participants, "device": bench.device, "progress": False}
            return db.run(bench.model, next(names), **options)

        _, plain, _ = load_both(bench)
        run = study()
        trials = run.trials(list(run.config.cells["updates"]))
        prompts = [run.prompts(t.pair_id, 1, t.condition)[0] for t in trials.itertuples()]
        theirs, expected = timed(lambda: [plain_trial(plain, prompt) for prompt in prompts])
        more_cues = CUES | {"first": "a", "second": "b"}
        (ours, _), *doubled = race(
            study, lambda: study(2 * PARTICIPANTS), lambda: study(cues=more_cues)
        )
        np.testing.assert_allclose(trials.target_logprob, np.array(expected)[:, -1], atol=2e-3)
        yield speedup(f"a study of 5 × 2 cells, {PARTICIPANTS} participants", ours, theirs, 2)
        for what, (seconds, _) in zip(("participants", "cells"), doubled, strict=True):
            times = (f"{value:.3g} s" for value in (seconds, ours))
            yield row(f"the same with twice the {what}", *times, seconds / ours, 2.2, at_most=True)


@torch.inference_mode()
def plain_trial(plain, prompt):
    """Each layer's similarity of `x` and `y`, and the log-probability of `y`."""
    ids = plain.ids([prompt[1:]])
    output = plain.network(ids, output_hidden_states=True, logits_to_keep=2, use_cache=False)
    states = torch.stack([layer[0, [-3, -1]] for layer in output.hidden_states])
    logprob = output.logits[0, -2].log_softmax(-1)[prompt[-1]]
    return [*cosine(states[:, 0], states[:, 1]).tolist(), logprob.item()]
