"""`gcg` against section A.5 as written, and against an earlier release, from the same cues.

A.5 as written would take most of an hour, and each of its steps does the same arithmetic. So the
first step of each group is timed, and their mean stands for every step that it would take.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import torch

from benchmarks import harness, timed_search
from benchmarks.baselines import load_both
from benchmarks.harness import figure, row, speedup, timed


def measure(bench):
    model, plain, words = load_both(bench)
    stimuli = timed_search.stimuli_for(model, words)
    groups, ours, theirs, written = stimuli.groups, [], [], []

    def step_as_written(group):
        x = stimuli.cue(group)
        return timed(partial(plain.gcg_steps, [x], [groups.midpoint(group)], words))

    with ExitStack() as stack:
        release = iter(()) if bench.beside is None else turns_of_release(bench, stack)
        for turn in timed_search.turns(model, stimuli, harness.clock):
            ours.append(turn)
            while len(steps_of(theirs)) < len(steps_of(ours)) and (other := next(release, None)):
                theirs.append(other)
            while len(written) < min(len(groups), len(steps_of(ours)) / 12):
                written.append(step_as_written(len(written)))
        theirs += release
    written += map(step_as_written, range(len(written), len(groups)))

    steps = steps_of(ours)
    assert all(steps.get((group, 1), y) == y for group, (_, ((y,), _)) in enumerate(written))
    # As written, an attempt that goes round in a circle does so up to the limit.
    count = sum(
        max(n for search_id, n in steps if search_id == attempt)
        if outcome == "found"
        else stimuli.config.max_steps
        for turn in ours
        for attempt, outcome in turn["outcomes"]
    )
    as_written = count * statistics.mean(seconds for seconds, _ in written)
    yield speedup(f"`gcg`, against A.5's {count} steps", total(ours), as_written, 23)
    times = (f"{value:.3g} s" for value in (total(ours, "gradient"), total(ours)))
    yield row("the gradient's share of `gcg`", *times, share(ours), 12, "%", at_most=True)
    if theirs:
        assert steps_of(theirs) == steps
        yield speedup(f"the same {len(steps)} rows, by the release", total(ours), total(theirs), 1)
        result = f"{share(theirs):.3g}% in the gradient; {as_written / total(theirs):.3g}× A.5"
        yield figure("the release", f"{total(theirs):.3g} s", result=result)
    yield several_pairs_in_a_group(model, words)


def several_pairs_in_a_group(model, words, count=3):
    """Only then can the attempts of the hardest group share passes with each other."""
    stimuli = timed_search.stimuli_for(model, words, count)
    turns = list(timed_search.turns(model, stimuli, harness.clock))
    work = f"the gradient's share with {count} pairs a group: {len(steps_of(turns))} rows"
    times = (f"{value:.3g} s" for value in (total(turns, "gradient"), total(turns)))
    return row(f"{work} in {len(turns)} turns", *times, share(turns), 12, "%", at_most=True)


def turns_of_release(bench, stack):
    settings = bench.model, bench.device, harness.clock.__name__, str(torch.get_num_threads())
    process = subprocess.Popen(
        [sys.executable, "-P", timed_search.__file__, *settings],
        env=os.environ | {"PYTHONPATH": str(bench.beside)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    stack.enter_context(process)

    def take_turn():
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return iter(take_turn, None)


def steps_of(turns):
    return {(search_id, step): y for turn in turns for search_id, step, y in turn["steps"]}


def total(turns, key="seconds"):
    return sum(turn[key] for turn in turns)


def share(turns):
    return 100 * total(turns, "gradient") / total(turns)
