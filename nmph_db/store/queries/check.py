"""Look for missing or orphaned rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from nmph_db.config import MEASURES, ResolvedConfig
from nmph_db.config.lesion import Lesion
from nmph_db.config.limits import MAX_PAIRS
from nmph_db.config.registry import MetricTraits, SearchTraits
from nmph_db.errors import InputError
from nmph_db.store import models
from nmph_db.store.access.connection import Store
from nmph_db.store.access.schema import REVISIONS
from nmph_db.store.columns import Base
from nmph_db.store.models import Pair, Probe, Run, SearchOutcome, SearchStep, Trial
from nmph_db.store.models import SearchAttempt as Attempt
from nmph_db.store.queries import items, symbols
from nmph_db.store.queries.catalog import CURRENT_CONFIG
from nmph_db.store.queries.questions import checker, stored_questions
from nmph_db.store.queue.models import Task, WorkEntry
from nmph_db.store.queue.status import status_column


@dataclass(frozen=True)
class CheckResult:
    schema_version: str
    runs: int
    problems: list[str]

    def __str__(self) -> str:
        findings = "\n".join(self.problems) or "No missing or orphaned rows."
        return f"Schema version {self.schema_version}, {self.runs} run(s).\n{findings}"


def check_store(store: Store) -> CheckResult:
    with store.read() as connection:
        problems = []
        if store.is_sqlite:
            findings = connection.exec_driver_sql("PRAGMA quick_check").scalars()
            problems += [f"SQLite reports: {finding}" for finding in findings if finding != "ok"]
        problems += _orphans(connection)
        runs = connection.execute(
            sa.select(
                Run.id, Run.name, Run.origin, models.ConfigRevision.config, models.Model.layers
            )
            .add_columns(models.Model.vocab_size, status_column(connection).label("status"))
            .select_from(Run)
            .join(models.Model)
            .outerjoin(models.ConfigRevision, CURRENT_CONFIG)
            .order_by(Run.id)
        ).all()
        for run in runs:
            problems += [
                f"{run.name}: {found:,} {what} where {expected:,} are expected."
                for what, found, expected in _tallies(connection, run)
                if found != expected
            ]
            problems += _faulty_questions(connection, run)
        return CheckResult(REVISIONS[-1], len(runs), problems)


def _orphans(connection: sa.Connection) -> Iterator[str]:
    for table in Base.metadata.sorted_tables:
        for key in sorted(table.foreign_key_constraints, key=lambda key: str(key.name)):
            parent = sa.exists().where(*(link.column == link.parent for link in key.elements))
            known = (column.is_not(None) for column in key.columns)
            count = sa.select(sa.func.count()).select_from(table).where(*known, ~parent)
            if orphans := connection.scalar(count):
                yield f"{orphans:,} orphaned rows in {table.name}, not in {key.referred_table}."


def _faulty_questions(connection: sa.Connection, run: Any) -> Iterator[str]:
    try:
        if run.config is not None and (questions := stored_questions(connection, run.id)):
            check = checker(connection, run.id)
            for each in questions:
                check(each.question)
    except InputError as error:
        yield f"{run.name}: {error}"


def _tallies(connection: sa.Connection, run: Any) -> Iterator[tuple[str, int, int]]:
    """Kinds of rows, with how many there are and how many there should be."""

    def total(table: Any, *where: Any, of: Any = None) -> int:
        query = sa.select(sa.func.count() if of is None else of).select_from(table)
        return int(connection.scalar(query.where(table.run_id == run.id, *where)) or 0)

    yield "current configs", int(run.config is not None), 1
    if run.config is None:
        return
    config, layers = ResolvedConfig.create(**run.config), run.layers + 1
    search = SearchTraits(**run.origin["search_traits"])
    yield "vocabularies", total(models.Vocabulary), 2
    numbered = total(models.Question, of=sa.func.max(models.Question.number) + 1)
    yield "questions", total(models.Question), numbered
    yield "similarities", total(models.Similarity), total(Trial) * layers
    probed_layers = len(config.probed_layers)
    yield "probe similarities", total(models.ProbeSimilarity), total(Probe) * probed_layers
    yield "missing items", _missing_items(connection, run), 0
    found = total(SearchOutcome, SearchOutcome.outcome == "found")
    yield "searched pairs", total(Pair, Pair.source == "searched"), found
    if search.starts_at_cue:
        last = sa.select(sa.func.max(SearchStep.step)).filter_by(run_id=run.id)
        lengths = [step + 1 for step in connection.scalars(last.group_by(SearchStep.search_id))]
        yield "search steps", total(SearchStep), sum(lengths)
        yield "trajectories", len(lengths), total(Attempt)
    lines = 1 if search.shares_cues else len(config.similarity_groups)
    yield "search attempts", total(Attempt), _attempts_by_id(connection, run.id, lines)
    last_step = sa.exists().where(
        *(getattr(SearchStep, key) == getattr(Pair, key) for key in ("run_id", "search_id", "y_id"))
    )
    from_search = Pair.search_id.is_not(None)
    yield "steps that found a pair", total(Pair, from_search, last_step), total(Pair, from_search)
    commits = sa.select(WorkEntry.wave, WorkEntry.number).filter_by(run_id=run.id).distinct()
    logged = set(connection.execute(commits))
    tasks = set(connection.execute(sa.select(Task.wave, Task.number).filter_by(run_id=run.id)))
    yield "tasks", len(tasks), max(1, len(tasks | logged))
    conditions = config.conditions(items.room(connection, run.id, config))
    cells = {name: math.perm(len(each.design.probed), 2) for name, each in conditions.items()}
    committed = _committed(connection, run.id, cells)
    made = committed["trials"] + committed["controls"] + committed["designs"]
    yield "committed trials", total(Trial), made
    yield "committed probes", total(Probe), committed["probes"]
    yield "committed interferences", total(models.Interference), committed["interference"] * layers
    if committed["calibrate"] and config.searches:
        yield "range samples", min(1, total(models.RangeSample)), 1
    if run.status != "complete":
        return
    pairs, balanced = total(Pair), Pair.source == "balanced"
    yield "search outcomes", total(SearchOutcome), total(Attempt)
    yield "supplied pairs", total(Pair, Pair.source == "supplied"), total(models.SuppliedPair)
    numbered = total(Pair, balanced, of=sa.func.max(Pair.pair_id) + 1 - MAX_PAIRS)
    yield "balanced pairs", total(Pair, balanced), numbered
    scaled_layers = layers if MetricTraits(**run.origin["metric_traits"]).uses_scales else 0
    yield "layer scales", total(models.LayerScale), scaled_layers
    for name, (design, grid, _) in conditions.items():
        condition = sa.select(models.Condition.id).filter_by(name=name).scalar_subquery()
        expected = symbols.count_able(connection, run.id, design) * len(grid)
        if design.probed:
            stored = total(Probe, Probe.condition_id == condition)
            yield f"{name} probes", stored, expected * cells[name]
        else:
            yield f"{name} trials", total(Trial, Trial.condition_id == condition), expected
        silenced = total(models.LesionedHead, models.LesionedHead.condition == name)
        wanted = Lesion.parse(design.lesion).count if design.lesion else 0
        yield f"lesioned heads of {name}", silenced, wanted
    for measure in (MEASURES[name] for name in config.measures if name in MEASURES):
        expected = total(Trial) * (layers if measure.reads == "states" else 1)
        for value in measure.values:
            yield (
                f"{value} values",
                total(models.Measure, models.Measure.measure == value),
                expected,
            )
    if config.scores_heads:
        head = models.HeadScore
        heads = total(head, of=sa.func.max(head.head)) + 1
        yield "head scores", total(head), run.layers * heads
    sample = config.interference_sample
    yield "sampled tokens", total(models.SampledToken), sample
    measured = pairs * layers * len(config.interference_repetitions) if sample else 0
    yield "interference values", total(models.Interference), measured
    yield "survey pairs", total(models.SurveyPair), sample**2 if config.survey else 0


def _attempts_by_id(connection: sa.Connection, run_id: int, lines: int) -> int:
    """Attempts take every id in turn, in each line of cues."""
    last = {}
    ids = sa.select(Attempt.search_id).filter_by(run_id=run_id).order_by(Attempt.search_id)
    for search_id in connection.scalars(ids):
        last[search_id % lines] = search_id // lines
    return sum(place + 1 for place in last.values())


def _missing_items(connection: sa.Connection, run: Any) -> int:
    """No key can guard these, since the same columns also hold the ids of tokens."""
    columns = (
        *(Pair.x_id, Pair.y_id, models.SuppliedPair.x_id, models.SuppliedPair.y_id),
        *(models.PairSymbol.token_id, models.QuotedToken.token_id),
    )
    words = items.vocabulary(connection, run.id)
    used = set(words[words >= run.vocab_size].tolist())
    for column in columns:
        query = sa.select(column).filter_by(run_id=run.id).where(column >= run.vocab_size)
        used.update(connection.scalars(query.distinct()))
    return len(used - items.tokens_of_items(connection, run.id).keys())


def _committed(connection: sa.Connection, run_id: int, cells: Mapping[str, int]) -> Counter[str]:
    """How many measurements the finished tasks of each stage made, even in an unfinished run.

    Those of a probing design, which has `cells`, are counted apart as `probes`.
    """
    counts: Counter[str] = Counter()
    done = sa.select(Task.stage, Task.size, Task.payload).filter_by(run_id=run_id, state="done")
    for stage, size, payload in connection.execute(done):
        made = size * len(payload.get("repetitions", [None]))
        for name in payload.get("conditions", [None]):
            if cells.get(name):
                counts["probes"] += made * cells[name]
            else:
                counts[stage] += made
    return counts
