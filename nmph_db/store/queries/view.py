"""`RunView`: everything that can be read about one run, and no way to change it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import sqlalchemy as sa

from nmph_db.config import RunConfig
from nmph_db.config.layers import resolve_layer
from nmph_db.errors import RunNotFoundError
from nmph_db.records import Ints, ModelInfo
from nmph_db.store import models
from nmph_db.store.access.connection import Store
from nmph_db.store.models import ConfigRevision, Run, SearchAttempt
from nmph_db.store.queries import coverage, frames
from nmph_db.store.queries.catalog import CURRENT_CONFIG
from nmph_db.store.queries.filters import (
    Clauses,
    Edges,
    Names,
    Numbers,
    PairFilter,
    Tokens,
    among,
    chosen_names,
    condition_ids,
    has_token,
    in_groups,
    listed,
)
from nmph_db.store.queries.provenance import work_summary
from nmph_db.store.queue import planning
from nmph_db.store.queue.status import failures, status_column

Found = TypeVar("Found")


class RunView:
    """A stored run. Each call reads the store afresh, and a filter left out means all.

    Filters take one value or several. `group` is a group's lower edge. `token` is an id or text,
    and keeps the pairs that have it as `x` or `y`.
    """

    def __init__(self, store: Store, run_id: int) -> None:
        self._store = store
        self._id = run_id
        with store.read() as connection:
            row = self._present(connection.execute(sa.select(Run).filter_by(id=run_id)).first())
        self.name: str = row.name
        self.uuid: str = row.uuid
        self.owner: str = row.owner
        self.method_version: int = row.method_version
        self._row = row

    @property
    def status(self) -> str:
        """One of queued, running, interrupted, complete, failed and cancelled.

        >>> run.status
        'complete'
        """
        with self._store.read() as connection:
            query = sa.select(Run.id, status_column(connection)).where(Run.id == self._id)
            return str(self._present(connection.execute(query).first())[1])

    @property
    def config(self) -> RunConfig:
        """The resolved options, after any extensions.

        >>> run.config.grid[0]
        1
        """
        with self._store.read() as connection:
            query = sa.select(ConfigRevision.config).join(Run, CURRENT_CONFIG)
            options = self._present(connection.scalar(query.where(Run.id == self._id)))
        return RunConfig.create(**options, tags=self.tags)

    @property
    def config_history(self) -> list[RunConfig]:
        """The config as first given, and after each `extend`.

        >>> run.config_history[-1].per_group == run.config.per_group
        True
        """
        return [RunConfig.create(**row.config) for row in self._revisions()]

    @cached_property
    def model(self) -> ModelInfo:
        """The pinned model: its name, commit, shape and BOS token.

        >>> run.model.layers >= run.config.layer
        True
        """
        columns = [getattr(models.Model, field.name) for field in fields(ModelInfo)]
        with self._store.read() as connection:
            query = sa.select(*columns).where(models.Model.id == self._row.model_id)
            return ModelInfo(*connection.execute(query).one())

    @property
    def tags(self) -> tuple[str, ...]:
        """The run's tags, sorted.

        >>> "no such tag" in run.tags
        False
        """
        with self._store.read() as connection:
            query = sa.select(models.Tag.tag).filter_by(run_id=self._id)
            return tuple(sorted(connection.scalars(query)))

    @property
    def provenance(self) -> dict[str, Any]:
        """Who made the run and when, with which model and versions, and where it was computed.

        >>> sorted(run.provenance["work"][0])[:3]
        ['device', 'finished_at', 'host']
        """
        with self._store.read() as connection:
            work = work_summary(connection, self._id)
        return {
            **self._row.origin,
            "uuid": self.uuid,
            "owner": self.owner,
            "created_at": self._row.created_at,
            "method_version": self.method_version,
            "model": asdict(self.model),
            "revisions": [
                {"revision": row.revision, "by": row.created_by, "at": row.created_at}
                for row in self._revisions()
            ],
            "work": work,
        }

    @property
    def interference_sample_ids(self) -> list[int]:
        """The tokens that interference is measured against, in order of id.

        >>> len(run.interference_sample_ids) == run.config.interference_sample
        True
        """
        token = models.SampledToken
        with self._store.read() as connection:
            query = sa.select(token.token_id).filter_by(run_id=self._id).order_by(token.token_id)
            return list(connection.scalars(query))

    @property
    def extra_columns(self) -> list[str]:
        """The columns that came with supplied pairs; `pairs()` has them too.

        >>> set(run.extra_columns) <= set(run.pairs().columns)
        True
        """
        return list(self._row.origin.get("extra_columns", []))

    def token_ids(self, vocabulary: str = "eligible") -> Ints:
        """The ids that the search draws from, or with `"words"` those that the sample comes from.

        >>> set(run.interference_sample_ids) <= set(run.token_ids("words").tolist())
        True
        """
        (name,) = chosen_names(vocabulary, ("eligible", "words"), "vocabulary")
        with self._store.read() as connection:
            query = sa.select(models.Vocabulary.bitmap).filter_by(run_id=self._id, name=name)
            bitmap = self._present(connection.scalar(query))
        return np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8))).astype(np.int64)

    def token_text(self, token_id: Numbers = None) -> dict[int, str]:
        """The text of tokens by id, with a leading space shown as `▁`.

        >>> trials = run.trials()
        >>> predicted = trials.predicted_id.map(run.token_text(trials.predicted_id.unique()))
        """
        token = models.Token
        query = sa.select(token.token_id, token.text).filter_by(model_id=self._row.model_id)
        with self._store.read() as connection:
            rows = connection.execute(query.where(*among(token.token_id, token_id)))
            return {row.token_id: row.text for row in rows}

    def pairs(
        self,
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a pair.

        >>> run.pairs(source="searched").columns[:5].tolist()
        ['pair_id', 'x_id', 'y_id', 'x', 'y']
        """
        chosen = PairFilter(self._id, pair_id, group, token, source)
        with self._reading() as connection:
            return frames.pairs(connection, self._row.model_id, chosen, self.extra_columns)

    def searches(self, *, group: Edges = None, token: Tokens = None) -> pd.DataFrame:
        """One row a search attempt, failed ones too. `token` is the cue.

        >>> outcomes = run.searches().outcome.value_counts()
        """
        with self._reading() as connection:
            return frames.searches(connection, self._row.model_id, self._attempts(group, token))

    def trajectory(
        self, search_id: Numbers = None, *, group: Edges = None, token: Tokens = None
    ) -> pd.DataFrame:
        """One row a search step.

        >>> steps = run.trajectory(search_id=0)[["step", "y", "similarity"]]
        """
        where = self._attempts(group, token) + among(SearchAttempt.search_id, search_id)
        with self._reading() as connection:
            return frames.trajectory(connection, self._row.model_id, where)

    def trials(
        self,
        condition: Names = "paired",
        *,
        repetition: Numbers = None,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a pair and repetition. `condition=None` adds the controls.

        >>> accuracy = run.trials().groupby("repetition").correct.mean()
        """
        chosen = PairFilter(self._id, pair_id, group, token, source)
        with self._reading() as connection:
            return frames.trials(connection, chosen, condition_ids(condition), repetition)

    def similarities(
        self,
        layer: Numbers = None,
        repetition: Numbers = None,
        condition: Names = "paired",
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a trial and layer. `delta` is the change from the pair's first paired trial.

        >>> float(run.similarities(layer=-1, repetition=1).delta.abs().max())
        0.0
        """
        chosen = PairFilter(self._id, pair_id, group, token, source)
        conditions, layers = condition_ids(condition), self._layers(layer)
        with self._reading() as connection:
            return frames.similarities(connection, chosen, conditions, repetition, layers)

    def interference(
        self,
        layer: Numbers = None,
        repetition: Numbers = None,
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a pair, repetition and layer.

        >>> by_layer = run.interference(repetition=1).groupby("layer").interference.median()
        """
        chosen = PairFilter(self._id, pair_id, group, token, source)
        layers = self._layers(layer)
        with self._reading() as connection:
            return frames.interference(connection, chosen, repetition, layers)

    def survey(self, *, x_id: Numbers = None, token: Tokens = None) -> pd.DataFrame:
        """One row for each two sampled tokens, at the run's layer.

        >>> run.survey().columns.tolist()
        ['x_id', 'y_id', 'similarity', 'interference']
        """
        row = models.SurveyPair
        where = [row.run_id == self._id, *among(row.x_id, x_id)]
        with self._reading() as connection:
            return frames.survey(
                connection, where + has_token(self._id, (row.x_id, row.y_id), token)
            )

    def range_sample(self) -> pd.DataFrame:
        """The random pairs whose similarity was sampled before the search.

        >>> low, high = run.range_sample().similarity.quantile([0.01, 0.99])
        """
        row = models.RangeSample
        query = sa.select(row.x_id, row.y_id, row.similarity).filter_by(run_id=self._id)
        with self._reading() as connection:
            return frames.frame(connection, query.order_by(row.x_id, row.y_id))

    def groups(self) -> pd.DataFrame:
        """One row a similarity group: pairs wanted and found, and why any are missing.

        >>> run.groups().columns.tolist()
        ['similarity_group', 'wanted', 'pairs', 'identical', 'attempts', 'shortfall', 'reason']
        """
        return coverage.groups(self.config, self.pairs(), self.searches(), len(self.token_ids()))

    def warnings(self) -> list[str]:
        """Shortfalls and other facts that a reader of the results should know.

        >>> all(isinstance(warning, str) for warning in run.warnings())
        True
        """
        config, groups = self.config, self.groups()
        with self._reading() as connection:
            failed = failures(connection, self._id)
            contexts = connection.execute(
                sa.select(sa.func.count()).where(models.ControlContext.run_id == self._id)
            ).scalar_one()
        finished = self.status == "complete"
        return [
            *self._row.origin.get("notices", []),
            *self._range_warnings(groups),
            *coverage.shortfalls(config, groups),
            *coverage.pair_gaps(config, self.model, self.pairs(), contexts if finished else None),
            *coverage.failed_work(failed),
        ]

    def notes(self) -> pd.DataFrame:
        """The notes on this run, oldest first.

        >>> run.notes().columns.tolist()
        ['created_at', 'author', 'text']
        """
        note = models.Note
        query = sa.select(note.created_at, note.author, note.text).filter_by(run_id=self._id)
        with self._reading() as connection:
            return frames.frame(connection, query.order_by(note.created_at))

    def _range_warnings(self, groups: pd.DataFrame) -> list[str]:
        advice = planning.standardized_groups(self._store, self._id)
        return coverage.unreachable(self.config, self.range_sample(), groups, advice)

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection]:
        """A snapshot in which the run still exists, so that no rows means no results."""
        with self._store.read() as connection:
            self._present(connection.scalar(sa.select(Run.id).filter_by(id=self._id)))
            yield connection

    def _present(self, found: Found | None) -> Found:
        if found is None:
            raise RunNotFoundError("The run has been deleted or replaced. Look it up again.")
        return found

    def _revisions(self) -> list[Any]:
        query = sa.select(ConfigRevision).filter_by(run_id=self._id)
        with self._reading() as connection:
            return list(connection.execute(query.order_by(ConfigRevision.revision)))

    def _layers(self, layer: Numbers) -> list[int] | None:
        if layer is None:
            return None
        return [resolve_layer(index, self.model.layers) for index in listed(layer)]

    def _attempts(self, group: Edges, token: Tokens) -> Clauses:
        return [
            SearchAttempt.run_id == self._id,
            *in_groups(SearchAttempt.similarity_group, group),
            *has_token(self._id, [SearchAttempt.x_id], token),
        ]
