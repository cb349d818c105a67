"""`serial` against a plain pass for each cue and repetition, and how its cost grows.

The plain passes would take minutes. Those of one repetition are equally long, so one is timed.
"""

import numpy as np
import torch

import nmph_db
from benchmarks.baselines import load_both
from benchmarks.harness import extra_memory, figure, race, speedup, timed, warm_up
from nmph_db.config import built_in_design
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.probes import run_probes
from nmph_db.experiment.prompts import Binding, prompts

PARTICIPANTS = (20, 40, 80)


def measure(bench):
    yield against_plain_passes(bench)
    with nmph_db.connect(bench.folder / "probes.db") as db:
        warm_up(db, bench.model, bench.device)
        for participants in PARTICIPANTS:
            yield whole_run(db, bench, participants)


def against_plain_passes(bench):
    model, plain, words = load_both(bench)
    design = built_in_design("serial")
    drawn = draws.sample(words, len(design.symbols), 0, "benchmark").tolist()
    binding = Binding(0, dict(zip(sorted(design.symbols), drawn, strict=True)), [model.info.bos_id])
    responses = [binding.tokens[symbol] for symbol in design.probed[1:]]

    @torch.inference_mode()
    def first_cue(repetition):
        ids = plain.ids([prompts(design, binding, repetition)[0][1:]])
        output = plain.network(ids, output_hidden_states=True, logits_to_keep=1)
        return output.logits[0, -1].log_softmax(-1)[responses].tolist()

    (ours, (batch,)), (theirs, expected) = race(
        lambda: run_probes(model, Metric(), design, [binding], DEFAULT_GRID, [model.info.layers]),
        lambda: [first_cue(repetition) for repetition in DEFAULT_GRID],
        rounds=2,
    )
    np.testing.assert_allclose(batch.logprob[0, :, 0, 1:], expected, atol=1e-3)
    cues = len(design.probed)
    return speedup("`serial`, default grid, one participant", ours, cues * theirs, 30)


def whole_run(db, bench, participants):
    options = {"designs": "serial", "repetitions": "1-3", "device": bench.device, "progress": False}
    with extra_memory(bench.device) as peak:
        seconds, _ = timed(
            lambda: db.run(bench.model, f"{participants}", participants=participants, **options)
        )
    work = f"a run of `serial` at `r` = 1 to 3, {participants} participants"
    result = f"{seconds / participants:.3g} s each; {peak[0]:.0f} MB more at the peak"
    return figure(work, f"{seconds:.3g} s", result=result)
