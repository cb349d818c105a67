"""The method written out in the plainest way, to check the product against."""

import functools
import statistics

import torch
from transformers import AutoModelForCausalLM

from nmph_db.config import built_in_design
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.trials import run_trials
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load
from nmph_db.lm.source import locate


def load_fast(name, device="cpu", dtype="float32"):
    return load(identify(locate(name)).info, dtype, torch.device(device))


def casts_of(fast, pairs):
    """Each pair is `pair_id, x, y`, and may go on with `x2, y2`."""
    names = ("x", "y", "x2", "y2")
    return [Binding(p[0], dict(zip(names, p[1:], strict=False)), fast.info.bos_id) for p in pairs]


def trials_of(fast, pairs, grid, condition="paired"):
    return run_trials(fast, Metric(), [built_in_design(condition)], casts_of(fast, pairs), grid)


def cosine(a, b):
    return torch.cosine_similarity(a.double(), b.double(), dim=-1)


class Plain:
    """One eager Transformers pass for each value."""

    def __init__(self, name, bos=0, scales=None):
        self.network = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager"
        ).eval()
        self.bos = bos
        self.scales = scales
        self.last_two = functools.cache(self._last_two)

    @torch.no_grad()
    def _last_two(self, *tokens):
        """Layer × dimension states of the last two tokens, and the logits between them."""
        output = self.network(torch.tensor([[self.bos, *tokens]]), output_hidden_states=True)
        cue, target = torch.stack([layer[0, -2:] for layer in output.hidden_states], 1)
        if self.scales:
            cue, target = ((states - self.scales[0]) / self.scales[1] for states in (cue, target))
        return cue, target, output.logits[0, -2]

    def similarity(self, *tokens):
        return cosine(*self.last_two(*tokens)[:2]).numpy()

    def interference(self, x, y, sample, repetition=1):
        before = [x, y] * (repetition - 1) + [x]
        own = self.last_two(*before, y)[1]
        others = [cosine(own, self.last_two(*before, t)[1]).tolist() for t in sample if t != y]
        return [statistics.median(layer) for layer in zip(*others, strict=True)]

    def loss_gradient(self, x, y, layer, midpoint):
        """The loss's gradient by `y`'s one-hot, less that at `y`."""
        embed = self.network.get_input_embeddings()
        table = embed(torch.arange(len(embed.weight))).detach()
        one_hot = torch.eye(len(table))[[self.bos, x, y]].requires_grad_()
        output = self.network(inputs_embeds=(one_hot @ table)[None], output_hidden_states=True)
        cue, target = output.hidden_states[layer][0, 1:]
        ((midpoint - cosine(cue, target)) ** 2).backward()
        return (one_hot.grad[2] - one_hot.grad[2, y]).double().numpy()
