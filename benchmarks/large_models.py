"""The shapes of the paper's largest models, with random float32 weights, on a large GPU."""

import sys
from dataclasses import replace

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks import synthetic
from benchmarks.harness import extra_memory, figure, race, timed
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.plain import PlainPasses
from nmph_db.experiment.trials import run_trials
from nmph_db.lm.loading import with_fast_paths
from nmph_db.lm.model import release_memory

LLAMA_8B = {
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
GEMMA_9B = {
    "hidden_size": 3584,
    "intermediate_size": 14336,
    "num_hidden_layers": 42,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "attn_implementation": "eager",
}
# The architecture, what differs from Transformers' default for it, and the largest `r` to try.
SHAPES = {
    "Llama-3.1-8B": ("llama", LLAMA_8B, 20_000),
    "Mistral-7B": ("mistral", {}, 15_000),
    "Gemma-2-9B": ("gemma2", GEMMA_9B, 4_000),
}


def measure(bench):
    if not bench.device.startswith("cuda"):
        print("large_models is left out, as it needs --device cuda.", file=sys.stderr)
        return
    for name, shape in SHAPES.items():
        yield from one_shape(bench.device, name, *shape)
        release_memory()


def one_shape(device, name, architecture, options, repetition):
    config = AutoConfig.for_model(architecture, **options)
    torch.manual_seed(0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    expected, _ = PlainPasses(network, synthetic.MODEL.bos_id, []).trial(300, 301, repetition)

    shape = {"layers": config.num_hidden_layers, "vocab_size": config.vocab_size}
    model = with_fast_paths(network, replace(synthetic.MODEL, name=name, **shape))
    pairs = [[n, 300 + n, 301 + n] for n in range(synthetic.PAIRS_PER_TASK)]
    ((seconds, _),) = race(lambda: run_trials(model, Metric(), pairs, DEFAULT_GRID))
    yield figure(f"{name}'s shape: a task of {len(pairs)} pairs' trials", f"{seconds:.3g} s")

    with extra_memory(device) as peak:
        seconds, (batch,) = timed(lambda: run_trials(model, Metric(), pairs[:1], [1, repetition]))
    error = np.abs(batch.similarity[0, -1] - expected).max()
    assert error < 1e-4, error
    memory = f"{peak[0] / 1000:.1f} GB above the weights"
    work = f"{name}'s shape: one pair at `r` = {repetition:,}"
    yield figure(work, f"{seconds:.3g} s", result=f"{memory}; error {error:.0e}")
