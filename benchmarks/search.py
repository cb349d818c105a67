"""`gcg` against section A.5 as written, from the same cues."""

from benchmarks.baselines import load_both
from benchmarks.harness import speedup, timed
from nmph_db import RunConfig
from nmph_db.experiment.gradient_search import GroupSearch, GroupState
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.records import Pair


def measure(bench):
    model, plain, words = load_both(bench)
    stimuli = Stimuli(RunConfig.create(model=bench.model, per_group=1), words)
    scorer, groups = Scorer(model, Metric(), model.info.layers), stimuli.groups

    def ours(group):
        rows = [row for step in GroupSearch(scorer, stimuli, group, GroupState()) for row in step]
        return [(row.x_id, row.y_id) for row in rows if isinstance(row, Pair)]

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
