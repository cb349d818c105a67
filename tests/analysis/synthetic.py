"""Runs made of synthetic rows, in real stores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import sqlalchemy as sa

from nmph_db import records
from nmph_db.config import RunConfig
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue.models import Task
from nmph_db.store.writing.results import write_records
from nmph_db.store.writing.runs import NewRun, create_run

GRID = (1, 2, 3, 4, 5, 10, 20, 30, 40, 50)
ACCURACY = (0, 0.4, 0.7, 0.87, 0.9, 0.9, 0.9, 0.9, 0.8, 0.7)
PHASES = dict(zip(GRID, ["encoding"] * 5 + ["consolidation"] * 3 + ["forgetting"] * 2, strict=True))
MODEL = records.ModelInfo(
    "org/tiny", "weights", "Llama", 8, 16, 5000, 9999, 4096, None, "t", 0, "x"
)
SAMPLE = 30


def planted_u(initial):
    return 2.0 * (initial - 0.55) ** 2 - 0.12


def falling(initial):
    return 0.3 - 0.6 * initial


class Synthetic:
    """A run whose change at its layer is `curve(S1)`, plus noise for each pair and each trial."""

    def __init__(
        self,
        store,
        name,
        *,
        curve=planted_u,
        accuracy=ACCURACY,
        span=(0.1, 0.95),
        identical_from=2.0,
        cues=None,
        extras=None,
        curves=None,
        model=None,
        texts=None,
        origin=None,
        seed=0,
        **options,
    ):
        self.store, self.accuracy = store, np.array(accuracy)
        self.curves = {"paired": curve, **(curves or {})}
        self.random = np.random.default_rng(seed)
        self.model = replace(MODEL, **(model or {}))
        defaults = {"layer": self.model.layers, "repetitions": GRID, "per_group": 6}
        defaults["interference_sample"] = SAMPLE
        if extras:
            defaults["pairs"] = "a list"
        self.config = RunConfig.create(model=self.model.name, seed=seed, **defaults | options)
        self.pairs = self._draw_pairs(
            span, identical_from, cues, "supplied" if extras else "searched"
        )
        supplied = [
            records.SuppliedPair(p.pair_id, p.x_id, p.y_id, extras(p)) for p in self.pairs if extras
        ]
        origin = dict(origin or {})
        if supplied:
            origin["extra_columns"] = list(supplied[0].extras)
        tokens = np.arange(self.model.vocab_size)
        texts = texts or {int(token): f"▁t{token}" for token in tokens}
        new = NewRun(name, self.config, self.model, texts, tokens, tokens, supplied, origin)
        with store.write() as connection:
            self.id = create_run(connection, new)
        self.run = RunView(store, self.id)

    def _draw_pairs(self, span, identical_from, cues, source):
        groups, pairs = self.config.similarity_groups, []
        edges = [edge for edge in groups.lower_edges if span[0] <= edge < span[1]]
        sources = [source] * self.config.per_group + ["balanced"] * (4 * self.config.survey)
        for kind in sources:
            for edge in edges:
                number = len(pairs)
                same = edge >= identical_from and number % 2 == 0 and kind != "balanced"
                x_id = 2000 + number % SAMPLE if kind == "balanced" else number % (cues or 2000)
                y_id = x_id if same else 2500 + self.config.seed + number
                initial = edge + float(groups.width) * self.random.uniform(0.01, 0.99)
                pairs.append(records.Pair(number, x_id, y_id, edge, initial, kind))
        return pairs

    def write(self, *items):
        with self.store.write() as connection:
            write_records(connection, self.id, items)
        return self

    def trials(self, pairs, condition="paired", grid=None, accuracy=None):
        grid = list(grid or self.config.grid)
        shape = (len(pairs), len(grid), self.model.layers + 1)
        initial = np.array([pair.initial_similarity for pair in pairs])
        effect = (
            self.curves[condition](initial) if condition in self.curves else falling(initial) / 3
        )
        same = np.array([pair.x_id == pair.y_id for pair in pairs])
        effect = np.where(same, 0.99 - initial, effect + self.random.normal(0, 0.03, len(pairs)))
        noise = self.random.normal(0, 0.01, shape)
        depth = np.minimum(np.arange(shape[2]) / self.config.layer, 1)
        change = (effect[:, None, None] + noise) * depth * (np.array(grid) > 1)[:, None]
        # Pairs with x = y are ranked apart, so that the others alone have the accuracy asked for.
        order = pd.Series(self.random.permutation(len(pairs))).groupby(same)
        rank = ((order.rank() - 0.5) / order.transform("size")).to_numpy()[:, None]
        shares = self.accuracy[: len(grid)] if accuracy is None else np.array(accuracy)
        correct = (rank < shares) & (condition == "paired")
        ones = np.ones(shape[:2], dtype=np.int64)
        similarity = (initial[:, None, None] * (0.5 + depth / 2) + change).clip(-1, 1)
        ids = [pair.pair_id for pair in pairs]
        return records.TrialBatch(
            condition, ids, grid, correct, ones, -1.0 * ones, ones, similarity
        )

    def fill(self):
        """Write every stage that the config asks for, and mark the run complete."""
        config, pairs = self.config, self.pairs
        self.write(*pairs, self.trials([pair for pair in pairs if pair.source != "balanced"]))
        self.write(
            records.Attempt(0, 0.1, 0),
            records.Step(0, 0, 0, 0.8, 0.4, True),
            records.Step(0, 1, 7, 0.9, 0.6, False),
            records.Step(0, 2, 9, 0.12, 0.0, True),
            records.Outcome(0, "found"),
        )
        if config.survey:
            balanced = [pair for pair in pairs if pair.source == "balanced"]
            self.write(self.trials(balanced, accuracy=np.zeros(len(config.grid))))
            tokens = np.arange(2000, 2000 + SAMPLE)
            draw = self.random.uniform
            self.write(
                *(
                    records.SurveyBatch(int(x), tokens, draw(-0.1, 1, SAMPLE), draw(0, 0.8, SAMPLE))
                    for x in tokens
                )
            )
        ids = [pair.pair_id for pair in pairs]
        for point in config.interference_repetitions if config.interference_sample else ():
            values = self.random.uniform(0.1, 0.7, (len(ids), self.model.layers + 1))
            self.write(records.InterferenceBatch(ids, point, values))
        if config.control:
            self.write(*(records.ControlContext(i, ids[i - 1]) for i in ids))
        for name, condition in list(self.run.conditions.items())[1:]:
            self.write(self.trials(pairs, name, condition.grid))
        with self.store.write() as connection:
            connection.execute(sa.update(Task).filter_by(run_id=self.id).values(state="done"))
        return self.run


def odd_run(store, kind):
    """Runs about which a sentence that suits the usual run would be false."""
    options = {"interference_sample": 0, "control": True, "per_group": 3}
    if kind == "no group":
        made = Synthetic(store, kind, extras=lambda pair: {"k": 1}, span=(0.1, 0.4), **options)
        made.pairs = [
            pair._replace(similarity_group=None, initial_similarity=pair.initial_similarity - 0.31)
            for pair in made.pairs
        ]
    elif kind == "supplied":
        made = Synthetic(store, kind, extras=lambda pair: {"k": 1}, **options | {"control": False})
        made.pairs[0] = made.pairs[0]._replace(similarity_group=None, initial_similarity=0.0)
    elif kind == "one repetition":
        made = Synthetic(store, kind, repetitions=1, **options)
    elif kind == "no consolidation":
        made = Synthetic(store, kind, repetitions="1-3", **options)
    elif kind == "one pair":
        made = Synthetic(
            store, kind, span=(0.1, 0.15), **options | {"per_group": 1, "control": False}
        )
    elif kind == "only x = y":
        made = Synthetic(store, kind, span=(0.8, 0.95), **options)
        made.pairs = [pair._replace(y_id=pair.x_id) for pair in made.pairs]
    else:
        made = Synthetic(store, kind, control=True, survey=True, per_group=3)
        if kind == "unfinished":
            made.write(*made.pairs[:30], made.trials(made.pairs[:20]))
        return made.run
    return made.fill()


ODD_RUNS = (
    *("no group", "supplied", "one repetition", "no consolidation", "one pair", "only x = y"),
    *("unfinished", "queued"),
)
