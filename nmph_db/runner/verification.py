"""Recompute a seeded sample of a run's stored values with plain, unbatched passes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.errors import InputError, MissingDataError
from nmph_db.experiment import draws
from nmph_db.records import CONDITIONS, Floats
from nmph_db.runner.models import without_model
from nmph_db.store.access.connection import Store
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning

if TYPE_CHECKING:
    from nmph_db.experiment.plain import PlainPasses


class Tolerance(NamedTuple):
    similarity: float
    logprob: float


TOLERANCES = {
    "float32": Tolerance(1e-4, 2e-3),
    "float16": Tolerance(0.05, 0.25),
    "bfloat16": Tolerance(0.25, 2.0),
}

# A quantity, where it was read, its absolute differences, and the tolerance for them.
Finding = tuple[str, str, Any, float]


@dataclass(frozen=True)
class Verification:
    """`table` has one row a quantity, with its largest difference and where that is."""

    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "Passed." if self.passed else "FAILED: stored values differ beyond the tolerance."
        return f"{self.table.to_string(index=False, float_format='{:.2g}'.format)}\n{verdict}"


def verify(
    store: Store, run_id: int, samples: int, interference: int, seed: int, device: str | None
) -> Verification:
    if samples < 1 or interference < 0 or seed < 0:
        raise InputError("verify needs at least one sample, and no negative count or seed.")
    run = RunView(store, run_id)
    if run.pairs().empty:
        raise MissingDataError(f"{run.name} has no pairs to verify yet.")
    from nmph_db.experiment.plain import PlainPasses
    from nmph_db.lm.loading import choose_device, load_network

    target = choose_device(device)
    with without_model():  # the model is loaded afresh, with no fast path in it
        network = load_network(run.model, run.config.dtype, target)
        plain = PlainPasses(network, run.model.bos_id, planning.layer_scales(store, run_id))
        found = list(_Checker(run, plain, samples, interference, seed).findings())
    findings = pd.DataFrame(
        [
            # A missing value counts as an infinite difference.
            (quantity, np.size(errors), np.nan_to_num(np.max(errors), nan=np.inf), limit, where)
            for quantity, where, errors, limit in found
        ],
        columns=["quantity", "values", "largest_difference", "tolerance", "where"],
    )
    by_quantity = findings.groupby("quantity", sort=False)
    table = findings.loc[by_quantity["largest_difference"].idxmax()].reset_index(drop=True)
    table["values"] = by_quantity["values"].sum().to_numpy()
    return Verification(table.assign(passed=table["largest_difference"] <= table["tolerance"]))


class _Checker:
    def __init__(
        self, run: RunView, plain: PlainPasses, samples: int, interference: int, seed: int
    ) -> None:
        self.run, self.plain = run, plain
        self.samples, self.interference_samples, self.seed = samples, interference, seed
        self.config = run.config
        self.layer = self.config.layer_index
        self.limit = TOLERANCES[self.config.dtype]

    def findings(self) -> Iterator[Finding]:
        yield from self._consistency()
        yield from self._initial("initial similarity", self.run.pairs(), "initial_similarity")
        steps = self.run.trajectory().merge(self.run.searches()[["search_id", "x_id"]])
        yield from self._initial("search step", steps, "similarity")
        for condition in CONDITIONS:
            yield from self._trials(condition)
        yield from self._interference()
        yield from self._survey()

    def _draw(self, table: pd.DataFrame, count: int, purpose: str) -> list[Any]:
        rows = draws.sample(np.arange(len(table)), count, self.seed, purpose)
        return list(table.iloc[rows].itertuples())

    def _tokens(self, pair_id: int) -> list[int]:
        return list(self.run.pairs(pair_id=pair_id)[["x_id", "y_id"]].iloc[0])

    def _layers(self, table: pd.DataFrame, column: str) -> Floats:
        return table.set_index("layer")[column].reindex(range(self.run.model.layers + 1)).to_numpy()

    def _consistency(self) -> Iterator[Finding]:
        """What must agree between stored rows. It needs no model, so it covers every row."""
        trials, first = self.run.trials(None), self.run.similarities(self.layer, 1)
        pairs = self.run.pairs()
        edges = pairs["initial_similarity"].map(self.config.similarity_groups.lower_edge_of)
        misplaced = edges.astype(float).fillna(2) != pairs["similarity_group"].fillna(2)
        first, trials = first.merge(pairs), trials.merge(pairs)
        hit = trials["predicted_id"] == trials["y_id"]
        muddled = (trials["correct"] != hit) | (hit != (trials["target_rank"] == 1))
        drift = (first["similarity"] - first["initial_similarity"]).abs()
        for quantity, table, errors, limit in (
            ("group of every pair", pairs, misplaced, 0),
            ("first trial of every pair", first, drift, self.limit.similarity),
            ("correctness of every trial", trials, muddled, 0),
        ):
            if len(table):
                worst = f"pair {table['pair_id'].iloc[int(errors.argmax())]}"
                yield quantity, worst, errors.to_numpy(float), limit

    def _initial(self, quantity: str, table: pd.DataFrame, column: str) -> Iterator[Finding]:
        for row in self._draw(table, self.samples, quantity):
            error = abs(self.plain.trial(row.x_id, row.y_id)[0][self.layer] - getattr(row, column))
            yield quantity, f"x={row.x_id} y={row.y_id}", error, self.limit.similarity

    def _trials(self, condition: str) -> Iterator[Finding]:
        for trial in self._draw(self.run.trials(condition), self.samples, condition):
            x, y = self._tokens(trial.pair_id)
            context = [] if condition == "paired" else self._tokens(trial.context_pair_id)
            similarity, logprobs = self.plain.trial(x, y, trial.repetition, condition, *context)
            stored = self.run.similarities(None, trial.repetition, condition, pair_id=trial.pair_id)
            where = f"pair {trial.pair_id} r={trial.repetition}"
            errors = np.abs(similarity - self._layers(stored, "similarity"))
            yield f"{condition} similarity", where, errors, self.limit.similarity
            # Near ties may swap, so prediction and rank are judged by gaps in log-probability.
            by_rank = np.append(np.sort(logprobs)[::-1], np.nan)
            by_token = np.append(logprobs, np.nan)
            for quantity, error in (
                ("log-probability", logprobs[y] - trial.target_logprob),
                ("prediction", by_rank[0] - by_token.take(trial.predicted_id, mode="clip")),
                ("rank", logprobs[y] - by_rank.take(trial.target_rank - 1, mode="clip")),
            ):
                yield quantity, f"{where} {condition}", abs(error), self.limit.logprob

    def _interference(self) -> Iterator[Finding]:
        sample = self.run.interference_sample_ids
        for row in self._draw(self.run.interference(0), self.interference_samples, "interference"):
            x, y = self._tokens(row.pair_id)
            stored = self.run.interference(None, row.repetition, pair_id=row.pair_id)
            values = self.plain.interference(x, y, row.repetition, sample)
            errors = np.abs(values - self._layers(stored, "interference"))
            where = f"pair {row.pair_id} r={row.repetition}"
            yield "interference", where, errors, self.limit.similarity

    def _survey(self) -> Iterator[Finding]:
        survey, sample = self.run.survey(), self.run.interference_sample_ids
        yield from self._initial("survey similarity", survey, "similarity")
        for row in self._draw(survey, self.interference_samples, "survey interference"):
            value = self.plain.interference(row.x_id, row.y_id, 1, sample)[self.layer]
            where = f"x={row.x_id} y={row.y_id}"
            yield "survey interference", where, abs(value - row.interference), self.limit.similarity
