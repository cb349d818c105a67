"""A `gcg` search, timed a turn at a time.

As a script it takes a turn for each line that it reads, with whichever nmph-db is on the path. So
it uses only what earlier releases have too.
"""

import json
import sys
import time
from types import SimpleNamespace

import torch

from nmph_db import RunConfig
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.gcg import Gcg
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load
from nmph_db.lm.source import locate
from nmph_db.records import Outcome, Step


def stimuli_for(model, words, per_group=1):
    return Stimuli(RunConfig.create(model=model.info.name, per_group=per_group), words)


def turns(model, stimuli, clock):
    """Each turn's seconds, those of them in the gradient, its steps and its outcomes."""
    scorer, in_gradient = Scorer(model, Metric(), model.info.layers), []

    def timing(name):
        def compute(*arguments):
            start = clock()
            result = getattr(scorer, name)(*arguments)
            in_gradient.append(clock() - start)
            return result

        return compute

    timed = SimpleNamespace(
        candidates=scorer.candidates, gradient=timing("gradient"), gradients=timing("gradients")
    )
    no_rows = SimpleNamespace(attempts=lambda _: [], pair_counts=lambda: [0] * len(stimuli.groups))
    search = Gcg(stimuli, no_rows, job_tokens=0)  # which only `screen` reads
    for job in search.plan(None).jobs:
        start = clock()
        for rows, *_ in search.work(timed, job.payload):
            yield {
                "seconds": clock() - start,
                "gradient": sum(in_gradient),
                "steps": [list(row[:3]) for row in rows if isinstance(row, Step)],
                "outcomes": [list(row) for row in rows if isinstance(row, Outcome)],
            }
            in_gradient.clear()
            start = clock()


if __name__ == "__main__":
    name, device, clock, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    identity = identify(locate(name))
    loaded = load(identity.info, "float32", torch.device(device))
    taken = turns(loaded, stimuli_for(loaded, identity.word_ids()), getattr(time, clock))
    for _ in sys.stdin:
        print(json.dumps(next(taken, None)), flush=True)
