"""The operations that work needs, and the best rate at which a device multiplies in float32."""

from functools import partial

import torch

from benchmarks.harness import race
from nmph_db.config import PAIRED
from nmph_db.lm import kernels


def operations(model, tokens, predictions=0):
    """In the weights of the blocks and of the output head."""
    weights = sum(w.numel() for block in model.forward.taps[:-1] for w in block.parameters())
    return 2 * (weights * tokens + predictions * model.info.hidden_size * model.info.vocab_size)


def of_trials(model, grid):
    """For one pair, with its causal attention."""
    info, length = model.info, PAIRED.length(max(grid))
    attention = 2 * info.layers * info.hidden_size * length * (length + 1)
    return operations(model, length, len(grid)) + attention


def best_rate(device):
    """Operations a second, in square products by every library at hand."""
    sizes = (1024, 2048) if device.type == "cpu" else (4096, 8192)
    rates = []
    for size in sizes:
        a, b = torch.randn(2, size, size, device=device)
        ways = [partial(torch.mm, a, b)]
        if device.type == "cpu":
            ways.append(partial(a.numpy().dot, b.numpy()))
            if torch.backends.mkldnn.is_available():
                packed = torch.ops.mkldnn._reorder_linear_weight(b, size)
                ways.append(partial(kernels.product, a, packed))
        times = 2 * (max(sizes) // size) ** 3  # so that no lap is a lucky burst

        def repeat(way, times=times):
            return [float(way()[0, 0]) for _ in range(times)]

        laps = race(*(partial(repeat, way) for way in ways), rounds=2)
        rates += [2 * size**3 * times / seconds for seconds, _ in laps]
    return max(rates)
