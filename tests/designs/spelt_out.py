"""Prompts of real text, built from the tokenizer and the definitions without the product's code."""

from itertools import chain, permutations

import torch
from transformers import AutoTokenizer

from tests.compute.plain import Plain
from tests.designs.by_the_book import symbols_of


class SpeltOut:
    """Only the draws come from the run: which texts the symbols mean, orders, walks and `?`."""

    def __init__(self, db, run, folder, prefix="", readout="last"):
        self.run, self.network, self.readout = run, Plain(folder).network, readout
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.opening = [0, *self.tokenizer.encode(prefix, add_special_tokens=False)]
        self.texts = run.token_text()
        self.words = [self.of_item(item) for item in run.token_ids().tolist()]
        self.symbols = symbols_of(db, run)

    def tokens(self, pair_id, symbol):
        if not symbol.startswith("'"):
            return self.of_item(self.symbols[pair_id][symbol])
        if (text := symbol[1:-1]) in self.tokenizer.get_vocab():
            return [self.tokenizer.convert_tokens_to_ids(text)]
        return self.tokenizer.encode(text, add_special_tokens=False)

    def of_item(self, item):
        if item < self.run.model.vocab_size:
            return [item]
        text = self.texts[item].replace("▁", " ")
        return self.tokenizer.encode(text, add_special_tokens=False)

    def matched(self, pair_id, symbols, shown):
        """Each symbol's tokens, if `shown` starts with them all."""
        items, at = [], 0
        for symbol in symbols:
            allowed = self.words if symbol == "?" else [self.tokens(pair_id, symbol)]
            own = next((own for own in allowed if shown[at : at + len(own)] == own), None)
            if own is None:
                return None
            items.append(own)
            at += len(own)
        return items

    def prompts(self, name, definition, tests, pair_id, repetition):
        """The study's tokens, each test's items, and each block's passes in symbols."""
        shown, study, blocks = self.run.prompts(pair_id, repetition, name), [*self.opening], []

        def take(choices):
            rest = shown[0][len(study) :]
            symbols = next(c for c in choices if self.matched(pair_id, c, rest) is not None)
            study.extend(chain(*self.matched(pair_id, symbols, rest)))
            return symbols

        for block in definition["study"]:
            items, times = list(map(split, block["items"])), block["times"] or repetition - 1
            if block["order"] == "walk":
                nodes, walk = sorted({*chain(*items)}), []
                for _ in range(times * len(nodes)):
                    near = [n for n in nodes if not walk or {n, walk[-1]} in map(set, items)]
                    walk += take([node] for node in near)
                blocks.append([walk])
            else:
                orders = permutations(items) if block["order"] == "shuffled" else [items]
                choices = [list(chain(*order)) for order in orders]
                blocks.append([take(choices) for _ in range(times)])
        both = list(zip(tests, shown, strict=True))
        endings = [self.matched(pair_id, test, prompt[len(study) :]) for test, prompt in both]
        assert [[*study, *chain(*ending)] for ending in endings] == shown
        return study, endings, blocks

    @torch.no_grad()
    def read(self, start, items):
        """For each item, its state at each layer, and the logits before and after its tokens."""
        output = self.network(torch.tensor([[*start, *chain(*items)]]), output_hidden_states=True)
        states, found, at = torch.cat(output.hidden_states), [], len(start)
        for item in items:
            own = states[:, at : at + len(item)]
            state = own.mean(1) if self.readout == "mean" else own[:, -1]
            found.append((state, output.logits[0, at - 1 : at + len(item)]))
            at += len(item)
        return found


def split(item):
    """Symbols, of which a quoted one may hold spaces."""
    parts = item.split("'")
    return [s for n, part in enumerate(parts) for s in ([f"'{part}'"] if n % 2 else part.split())]


def logprob(logits, tokens):
    return sum(float(logits[place].log_softmax(0)[token]) for place, token in enumerate(tokens))
