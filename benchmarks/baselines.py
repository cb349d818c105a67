"""The experiment as one would first write it with Transformers."""

import numpy as np
import torch

from nmph_db.lm.identity import identify
from nmph_db.lm.loading import choose_device, load, load_network
from nmph_db.lm.source import locate

BATCH = 256


def load_both(bench):
    """Our model, the plain one, and the eligible token ids."""
    identity, device = identify(locate(bench.model)), choose_device(bench.device)
    plain = Plain(load_network(identity.info, "float32", device), identity.info.bos_id)
    return load(identity.info, "float32", device), plain, identity.word_ids()


def cosine(a, b):
    return torch.cosine_similarity(a, b, dim=-1)


class Plain:
    def __init__(self, network, bos):
        self.network, self.bos = network, bos

    def ids(self, prompts):
        return torch.tensor([[self.bos, *prompt] for prompt in prompts], device=self.network.device)

    @torch.inference_mode()
    def trial(self, x, y, repetition):
        output = self.network(self.ids([[x, y] * repetition]), output_hidden_states=True)
        states = torch.stack([layer[0, -2:] for layer in output.hidden_states])
        logprob = output.logits[0, -2].log_softmax(-1)[y]
        return [*cosine(states[:, 0], states[:, 1]).tolist(), logprob.item()]

    @torch.inference_mode()
    def trials(self, pairs, repetitions):
        """Pair × repetition × layer similarities, from one batch of the longest prompts."""
        cues = 2 * torch.tensor(repetitions, device=self.network.device) - 1
        prompts = self.ids([[x, y] * max(repetitions) for x, y in pairs])
        output = self.network(
            prompts, output_hidden_states=True, logits_to_keep=cues, use_cache=False
        )
        layers = [cosine(layer[:, cues], layer[:, cues + 1]) for layer in output.hidden_states]
        return torch.stack(layers, -1).float().cpu().numpy()

    @torch.inference_mode()
    def states(self, x, tokens):
        """Layer × prompt × position × dimension, for batches of `[BOS, x, t]` with no logits."""
        batches = [
            torch.stack(self.network.base_model(ids, output_hidden_states=True).hidden_states)
            for ids in self.ids([[x, t] for t in tokens]).split(BATCH)
        ]
        return torch.cat(batches, 1)

    def interference(self, x, y, sample):
        states = self.states(x, [y, *(t for t in sample if t != y)])[:, :, 2].float()
        return cosine(states[:, :1], states[:, 1:]).quantile(0.5, dim=1).cpu().numpy()

    def survey(self, x, sample):
        states = self.states(x, sample)[-1]
        unit = torch.nn.functional.normalize(states[:, 2], dim=-1)
        gram = (unit @ unit.T).fill_diagonal_(torch.nan).cpu().numpy()
        return cosine(states[:, 1], states[:, 2]).cpu().numpy(), np.nanmedian(gram, axis=1)

    def gcg_steps(self, cues, midpoints, eligible):
        """For each cue, a step of A.5 as written, from `y = x`. Gives each `y` and `S_1`."""
        table = self.network.get_input_embeddings().weight
        midpoints = torch.tensor(midpoints, device=table.device)
        one_hot = torch.nn.functional.one_hot(self.ids([[x, x] for x in cues]), len(table))
        one_hot = one_hot.to(table.dtype).requires_grad_()
        states = self.network.base_model(inputs_embeds=one_hot @ table).last_hidden_state
        ((midpoints - cosine(states[:, 1], states[:, 2])) ** 2).sum().backward()
        steepest = one_hot.grad[:, 2, eligible].topk(256, largest=False).indices.cpu().numpy()
        tokens = np.sort(eligible[steepest])
        prompts = [[x, t] for x, row in zip(cues, tokens.tolist(), strict=True) for t in row]
        with torch.inference_mode():
            states = self.network.base_model(self.ids(prompts))[0]
        scores = cosine(states[:, 1], states[:, 2]).view(tokens.shape)
        best = (scores - midpoints[:, None]).abs().argmin(1).tolist()
        chosen = range(len(cues)), best
        return tokens[chosen].tolist(), scores.float().cpu().numpy()[chosen]
