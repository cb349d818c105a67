"""`verify`'s comparisons of stored and recomputed values, each with the tolerance that it earns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db import draws
from nmph_db.config import MEASURES, PAIRED, Design
from nmph_db.config.lesion import Lesion
from nmph_db.experiment import lesions
from nmph_db.experiment.plain_trials import PlainTrials, plain_heads, plain_lag, plain_target
from nmph_db.experiment.prompts import Binding
from nmph_db.records import Floats
from nmph_db.run_prompts import blank_binding, read_bindings
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning


class Bounds(NamedTuple):
    similarity: float
    logprob: float


# A difference within the floor always passes. One beyond it passes if the model's own rounding
# noise explains it, but never beyond the ceiling.
FLOOR = Bounds(1e-4, 2e-3)
CEILINGS = {
    "float32": Bounds(5e-3, 0.25),
    "float16": Bounds(0.05, 2.0),
    "bfloat16": Bounds(0.25, 8.0),
}
NOISE_PASSES = 12
NOISE_FACTOR = 6


class Finding(NamedTuple):
    quantity: str
    where: str
    errors: Any
    tolerance: float


class _Trial:
    """One trial's plain values, and their rounding noise once that is asked for."""

    def __init__(
        self, compute: Callable[..., dict[str, Floats]], ceiling: Bounds, noise: dict[str, float]
    ) -> None:
        self._noise = noise  # the largest of each value so far, over all trials
        self._with_jitter = cache(lambda jitter: compute(jitter=jitter))
        self._ceiling = ceiling

    def __getitem__(self, name: str) -> Floats:
        return self._with_jitter(0)[name]

    def errors(self, name: str, other: Floats) -> Floats:
        """Absolute differences; but relative ones for a measure above 1, such as a norm."""
        scale = 1 if name == "logprobs" else np.maximum(1, np.abs(self[name]))
        return np.asarray(np.abs(other - self[name]) / scale)

    def tolerance(self, name: str, errors: Any) -> float:
        kind = "logprob" if name == "logprobs" else "similarity"
        floor, ceiling = getattr(FLOOR, kind), getattr(self._ceiling, kind)
        if not floor < np.max(errors) <= ceiling:
            return float(ceiling if np.max(errors) > ceiling else floor)
        # Log-probabilities have no tight ceiling, so each prompt must explain its own.
        allowed = max(floor, self._noise.get(name, 0) if kind == "similarity" else 0)
        for jitter in range(1, NOISE_PASSES + 1):
            if allowed >= np.max(errors):
                break
            shift = np.max(self.errors(name, self._with_jitter(jitter)[name]))
            self._noise[name] = allowed = max(allowed, NOISE_FACTOR * float(shift))
        return float(min(allowed, ceiling))


class Checker:
    def __init__(
        self, run: RunView, plain: PlainTrials, samples: int, interference: int, seed: int
    ) -> None:
        self.run, self.plain = run, plain
        self.samples, self.interference_samples, self.seed = samples, interference, seed
        self.config = run.config
        self.layer, self.blank = self.config.layer, blank_binding(run)
        self.ceiling = CEILINGS[self.config.dtype]
        self.noise: dict[str, float] = {}
        self.lesioned = planning.lesioned_heads(run.store, run.id)
        self.head_scores = planning.head_scores(run.store, run.id)

    def findings(self) -> Iterator[Finding]:
        yield from self._consistency()
        yield from self._first_trials()
        yield from self._initial("initial similarity", self.run.pairs(), "initial_similarity")
        steps = self.run.trajectory().merge(self.run.searches()[["search_id", "x_id"]])
        yield from self._initial("search step", steps, "similarity")
        yield from self._heads()
        yield from self._lesions()
        for design, _, _ in self.run.conditions.values():
            for row in self._draw(self.run.trials(design.name), self.samples, design.name):
                yield from self._trial(design, row)
            if design.probed:
                yield from self._probes(design)
        yield from self._interference()
        yield from self._survey()

    def _draw(self, table: pd.DataFrame, count: int, purpose: str) -> list[Any]:
        rows = draws.sample(np.arange(len(table)), count, self.seed, purpose)
        return list(table.iloc[rows].itertuples())

    def _binding(self, row: Any) -> Binding:
        return replace(self.blank, tokens={"x": row.x_id, "y": row.y_id})

    def _paired(self, row: Any, repetition: int = 1) -> _Trial:
        compute = partial(self.plain.trial, PAIRED, self._binding(row), repetition)
        return _Trial(compute, self.ceiling, self.noise)

    def _by_layer(self, table: pd.DataFrame, column: str, count: int) -> Floats:
        """The last `count` layers' values."""
        layers = range(self.run.model.layers + 1)[-count:]
        return table.set_index("layer")[column].reindex(layers).to_numpy()

    def _consistency(self) -> Iterator[Finding]:
        """What must agree between stored rows. It needs no model, so it covers every row."""
        pairs = self.run.pairs()
        edges = pairs["initial_similarity"].map(self.config.similarity_groups.lower_edge_of)
        misplaced = edges.astype(float).fillna(2) != pairs["similarity_group"].fillna(2)
        yield _of_every("group of every pair", pairs, misplaced)
        muddled = []
        for design, _, _ in self.run.conditions.values():
            trials = self.run.trials(design.name)
            bindings = read_bindings(self.run, [design], trials["pair_id"].unique().tolist())
            targets = {binding.pair_id: plain_target(design, binding) for binding in bindings}
            first = trials["pair_id"].map({n: tokens[0] for n, tokens in targets.items()})
            is_single = trials["pair_id"].map(
                {n: len(tokens) == 1 for n, tokens in targets.items()}
            )
            hit, correct = trials["predicted_id"] == first, trials["correct"]
            # A target's later tokens can make it wrong, but never right.
            wrong = (correct & ~hit) | (~correct & hit & is_single.astype(bool))
            wrong |= hit != (trials["target_rank"] == 1)
            muddled.append(trials[["pair_id"]].assign(wrong=wrong))
        if len(every := pd.concat(muddled)):
            yield _of_every("correctness of every trial", every, every["wrong"])

    def _first_trials(self) -> Iterator[Finding]:
        """Each first trial against the initial similarity. The worst get their own noise."""
        first = self.run.similarities(self.layer, 1)[["pair_id", "similarity"]]
        first = first.merge(self.run.pairs()[["pair_id", "x_id", "y_id", "initial_similarity"]])
        first["error"] = (first["similarity"] - first["initial_similarity"]).abs()
        first = first.sort_values("error", ascending=False)
        quantity, rest = "first trial of every pair", first[self.samples :]
        limits = []
        for row in first[: self.samples].itertuples():
            limits.append(self._paired(row).tolerance("similarity", row.error))
            yield Finding(quantity, f"pair {row.pair_id}", row.error, limits[-1])
        if len(rest):
            yield _of_every(quantity, rest, rest["error"], max(limits))

    def _initial(self, quantity: str, table: pd.DataFrame, column: str) -> Iterator[Finding]:
        for row in self._draw(table, self.samples, quantity):
            trial = self._paired(row)
            error = abs(trial["similarity"][self.layer] - getattr(row, column))
            where = f"x={row.x_id} y={row.y_id}"
            yield Finding(quantity, where, error, trial.tolerance("similarity", error))

    def _heads(self) -> Iterator[Finding]:
        if not self.head_scores:
            return
        words, bos_id = self.run.token_ids("words"), self.run.model.bos_id
        prompts = lesions.scoring_prompts(words, bos_id, self.config.seed)
        scores, outputs = self.plain.passes.head_scores(prompts)
        for block, head, induction, previous_token, mean in self.head_scores:
            errors = np.abs(scores[block, head] - (induction, previous_token))
            yield Finding("head score", f"head {block}.{head}", errors, self.ceiling.similarity)
            expected = outputs[block].reshape(scores.shape[1], -1)[head]
            error = np.linalg.norm(np.frombuffer(mean, "<f4") - expected)
            error /= max(1.0, float(np.linalg.norm(expected)))
            yield Finding(
                "head's mean output", f"head {block}.{head}", error, self.ceiling.similarity
            )

    def _lesions(self) -> Iterator[Finding]:
        for name, (design, _, _) in self.run.conditions.items():
            stored = {(row.block, row.head) for row in self.lesioned if row.condition == name}
            if design.lesion and stored:  # an unfinished run may not have chosen them yet
                heads = plain_heads(Lesion.parse(design.lesion), self.head_scores, self.config.seed)
                yield Finding("heads of every lesion", name, len(stored ^ heads), 0)

    def _trial(self, design: Design, row: Any) -> Iterator[Finding]:
        run, (binding,) = self.run, read_bindings(self.run, [design], [row.pair_id])
        chosen = {"repetition": row.repetition, "condition": design.name, "pair_id": row.pair_id}
        stored, measures = run.measures(**chosen), list(self.config.measures)
        if run.status != "complete":  # an extension's measures may still be to come
            measures = [
                name for name in measures if stored["measure"].isin(MEASURES[name].values).any()
            ]
        lesion = lesions.replacements(design, self.lesioned, self.head_scores)
        compute = partial(self.plain.trial, design, binding, row.repetition, measures, lesion)
        trial = _Trial(compute, self.ceiling, self.noise)
        where = f"pair {row.pair_id} r={row.repetition}"

        def compared(name: str, table: pd.DataFrame, column: str) -> tuple[Floats, float]:
            errors = trial.errors(name, self._by_layer(table, column, len(trial[name])))
            return errors, trial.tolerance(name, errors)

        similarities = run.similarities(**chosen)
        yield Finding(
            f"{design.name} similarity", where, *compared("similarity", similarities, "similarity")
        )
        where += f" {design.name}"
        for value in (value for name in measures for value in MEASURES[name].values):
            yield Finding(
                value, where, *compared(value, stored[stored["measure"] == value], "value")
            )
        # Near ties may swap, so prediction and rank are judged by gaps in log-probability.
        logprobs, target = trial["logprobs"], plain_target(design, binding)
        own, first = logprobs[np.arange(len(target)), target], logprobs[0]
        by_rank, by_token = np.append(np.sort(first)[::-1], np.nan), np.append(first, np.nan)
        rivals = logprobs.copy()
        rivals[np.arange(len(target)), target] = -np.inf
        lead = (own - rivals.max(1)).min()  # of the target's weakest token
        for quantity, gap in (
            ("log-probability", (own.sum() - row.target_logprob) / len(target)),
            ("correctness", 0 if (lead > 0) == row.correct else lead),
            ("prediction", by_rank[0] - by_token.take(row.predicted_id, mode="clip")),
            ("rank", own[0] - by_rank.take(row.target_rank - 1, mode="clip")),
        ):
            yield Finding(quantity, where, abs(gap), trial.tolerance("logprobs", abs(gap)))

    def _probes(self, design: Design) -> Iterator[Finding]:
        """A sample is one cue with all of its responses, which takes a pass for each."""
        probed, layers = design.probed, list(self.config.probed_layers)
        lesion = lesions.replacements(design, self.lesioned, self.head_scores)
        count = math.ceil(self.samples / len(probed))
        for row in self._draw(self.run.probed_trials(design.name), count, design.name):
            pair_id, repetition = row.pair_id, row.repetition
            (binding,) = read_bindings(self.run, [design], [pair_id])
            (cue,) = draws.below(len(probed), 1, self.seed, "cue", pair_id, repetition).tolist()
            responses = [symbol for symbol in probed if symbol != probed[cue]]
            compute = partial(self.plain.cue, design, binding, repetition, cue, lesion)
            plain = _Trial(compute, self.ceiling, self.noise)
            rows = self.run.probes(design.name, repetition, pair_id=pair_id)
            rows = rows[rows["cue"] == probed[cue]]
            cells = rows.drop_duplicates("response").set_index("response").reindex(responses)
            by_layer = rows.pivot(index="response", columns="layer", values="similarity")
            similarity = by_layer.reindex(index=responses, columns=layers).to_numpy()
            logprobs = plain["logprobs"]
            shares = np.exp(logprobs - np.logaddexp.reduce(logprobs))
            where = f"pair {pair_id} r={repetition} {design.name} cue {probed[cue]}"
            for quantity, name, errors in (
                ("similarity", "similarity", similarity - plain["similarity"][:, layers]),
                ("log-probability", "logprobs", cells["logprob"].to_numpy() - logprobs),
                ("share", "logprobs", cells["share"].to_numpy() - shares),
            ):
                limit = plain.tolerance(name, np.abs(errors))
                yield Finding(f"probe's {quantity}", where, np.abs(errors), limit)
            lags = [plain_lag(design, binding, repetition, probed[cue], s) for s in responses]
            yield Finding("probe's lag", where, cells["lag"].fillna(0).ne(lags).to_numpy(float), 0)

    def _interference(self) -> Iterator[Finding]:
        sample = self.run.interference_sample_ids
        pairs = self.run.pairs()[["pair_id", "x_id", "y_id"]]
        measured = self.run.interference(0).merge(pairs)
        for row in self._draw(measured, self.interference_samples, "interference"):
            stored = self.run.interference(None, row.repetition, pair_id=row.pair_id)
            values = self.plain.interference(self._binding(row), row.repetition, sample)
            errors = np.abs(values - self._by_layer(stored, "interference", len(values)))
            limit = self._paired(row, row.repetition).tolerance("similarity", errors)
            yield Finding("interference", f"pair {row.pair_id} r={row.repetition}", errors, limit)

    def _survey(self) -> Iterator[Finding]:
        survey, sample = self.run.survey(), self.run.interference_sample_ids
        yield from self._initial("survey similarity", survey, "similarity")
        for row in self._draw(survey, self.interference_samples, "survey interference"):
            values = self.plain.interference(self._binding(row), 1, sample)
            error = abs(values[self.layer] - row.interference)
            limit = self._paired(row).tolerance("similarity", error)
            yield Finding("survey interference", f"x={row.x_id} y={row.y_id}", error, limit)


def _of_every(
    quantity: str, table: pd.DataFrame, errors: pd.Series[Any], limit: float = 0
) -> Finding:
    worst = table["pair_id"].iloc[int(errors.argmax())]
    return Finding(quantity, f"pair {worst}", errors.to_numpy(float), limit)
