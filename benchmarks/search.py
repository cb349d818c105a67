"""`gcg` against section A.5 as written, from the same cues."""

from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.baselines import load_both
from benchmarks.harness import row, speedup, timed
from nmph_db import RunConfig
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.gcg import Gcg
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.records import Pair
from nmph_db.runner.planning.plan import TASK_TOKENS


def measure(bench):
    model, plain, words = load_both(bench)
    stimuli = Stimuli(RunConfig.create(model=bench.model, per_group=1), words)
    scorer, groups = Scorer(model, Metric(), model.info.layers), stimuli.groups

    nothing_yet = SimpleNamespace(attempts=lambda group: [], pair_counts=lambda: [0] * len(groups))
    gradients, plain_gradient = [], Scorer.gradient

    def timed_gradient(*arguments):
        seconds, result = timed(lambda: plain_gradient(*arguments))
        gradients.append(seconds)
        return result

    def ours(group):
        search = Gcg(stimuli, nothing_yet, TASK_TOKENS)
        with patch.object(Scorer, "gradient", timed_gradient):
            advances = list(search.work(scorer, {"group": group, "had": 0}))
        rows = [record for advance in advances for record in advance.rows]
        return [(pair.x_id, pair.y_id) for pair in rows if isinstance(pair, Pair)]

    def theirs(group):
        for x in stimuli.cues[group :: len(groups)][: stimuli.config.patience].tolist():
            if (y := plain.gcg(x, *groups.edges[group : group + 2], words)) is not None:
                return [(x, y)]
        return []

    seconds = [0.0, 0.0]
    for group in range(len(groups)):
        laps = [timed(lambda way=way, group=group: way(group)) for way in (ours, theirs)]
        assert laps[0][1] == laps[1][1], laps
        seconds = [total + lap[0] for total, lap in zip(seconds, laps, strict=True)]
    yield speedup("`gcg`, one pair a group, the same pairs", *seconds, 12)
    times = (f"{value:.3g} s" for value in (sum(gradients), seconds[0]))
    yield row(
        "the gradient's share of `gcg`",
        *times,
        100 * sum(gradients) / seconds[0],
        15,
        "%",
        at_most=True,
    )
