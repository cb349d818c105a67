"""Queue new runs, recognise repeated requests, and extend runs."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from nmph_db.config import Design, Question, ResolvedConfig, RunConfig
from nmph_db.config.conditions import Conditions
from nmph_db.config.extension import merged, require_growth
from nmph_db.config.faults import shortened
from nmph_db.config.question_scope import check_question
from nmph_db.config.room import Room
from nmph_db.config.symbols import is_column, is_literal
from nmph_db.errors import InputError
from nmph_db.inputs.designs import Numbered, spelt_symbols, with_files_read
from nmph_db.inputs.questions import read_questions
from nmph_db.inputs.spelling import Spelling
from nmph_db.lm.source import CONTENT_HASH, Source, locate, locate_pinned
from nmph_db.records import Item, PairTokens, Row, SuppliedPair
from nmph_db.runner.context import require_registered
from nmph_db.runner.models import Placement, preload
from nmph_db.runner.submission import fitting
from nmph_db.runner.submission.pair_sources import draw_participants
from nmph_db.runner.submission.preparation import Request, resolve, token_table
from nmph_db.store.access.connection import Store, current_user
from nmph_db.store.queries import catalog
from nmph_db.store.queries.coverage import other_comparisons
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning
from nmph_db.store.writing import runs
from nmph_db.store.writing.questions import add_questions, unasked
from nmph_db.store.writing.runs import NewRun

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission(Request):
    """A request with its questions, which are no part of its config."""

    questions: tuple[Question, ...] = ()

    @classmethod
    def read(
        cls, options: Mapping[str, Any], find_run: Callable[[str], RunView] | None = None
    ) -> Submission:
        rest = dict(options)
        questions = read_questions(rest.pop("questions", None))
        return cls(**vars(Request.read(rest, find_run)), questions=questions)

    def check_questions(self, new: NewRun) -> None:
        config = ResolvedConfig.create(**dict(new.config))
        columns, extras = new.origin.get("extra_columns", []), [p.extras for p in new.supplied]
        try:
            for question in self.questions:
                check_question(question, config, new.model, columns, (), extras.copy, new.room)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


def submit(
    store: Store, requests: Sequence[Submission], *, load_on: Placement | None = None
) -> list[int]:
    """Store all of the runs or none, and return their keys. A repeated request finds its run.

    With `load_on`, the first new run's model is loaded there before anything is stored.
    """
    store.require_writable()
    run_ids: dict[str, int] = {}
    earlier: dict[str, RunView] = {}
    for request in requests:
        if (run_id := catalog.run_id_of(store, request.name)) is not None:
            run_ids[request.name], earlier[request.name] = run_id, RunView(store, run_id)
    resolved = {new.name: new for new in resolve_together(requests, earlier)}
    for name, run in earlier.items():
        _require_same(store, run, resolved[name])
    for request in requests:
        if request.name in earlier:  # which may have been extended since
            run = earlier[request.name]
            _check_questions(run, request.questions, run.config, run.room)
        else:
            request.check_questions(resolved[request.name])
    questions = {request.name: request.questions for request in requests}
    fresh = [new for name, new in resolved.items() if name not in run_ids]
    for new in fresh:
        for notice in new.origin["notices"]:
            logger.warning("%s: %s", new.name, notice)
    if fresh and load_on is not None:
        preload(fresh[0].model, fresh[0].config.dtype, load_on)
    with store.write() as connection:
        for name, run_id in sorted(run_ids.items()):  # so that all lock runs in one order
            add_questions(connection, run_id, questions[name])
            runs.add_tags(connection, run_id, resolved[name].config.tags)
        created = {new.name: runs.create_run(connection, new) for new in fresh}
        for name, run_id in created.items():
            if run_id is not None:
                add_questions(connection, run_id, questions[name])
    for name, run_id in created.items():
        if run_id is None:  # another process took the name a moment ago
            run_id = catalog.find_run(store, name)
            _require_same(store, RunView(store, run_id), resolved[name])
            with store.write() as connection:
                add_questions(connection, run_id, questions[name])
        run_ids[name] = run_id
    return [run_ids[name] for name in resolved]


def show_examples(designs: Iterable[Design]) -> None:
    for design in dict.fromkeys(designs):
        name, prompt = design.expanded[0].name, shortened(design.example(2)[0])
        logger.info("The design %s at r = 2: %s", name, prompt)


def resolve_together(
    requests: Sequence[Request], earlier: Mapping[str, RunView] | None = None
) -> list[NewRun]:
    """Resolve the runs of a study. `earlier` has those that are stored already, by name."""
    from nmph_db.lm.identity import identify

    earlier = earlier or {}
    identity_of, source_of = cache(identify), cache(locate)
    sources: dict[str, Source] = {}
    for request in requests:
        if request.name in sources:
            raise InputError(f"Two runs are named {request.name!r}.")
        config, run = request.config, earlier.get(request.name)
        pinned = _pinned_source(run, config)
        sources[request.name] = pinned or source_of(config.model, config.revision)
    study = [identity_of(source) for source in dict.fromkeys(sources.values())]
    return [
        resolve(request, identity_of(sources[request.name]), study, earlier.get(request.name))
        for request in requests
    ]


def _pinned_source(earlier: RunView | None, config: RunConfig) -> Source | None:
    """A repeated request means the commit that the run pinned, even if the hub has moved on."""
    if earlier is None or earlier.model.commit_hash.startswith(CONTENT_HASH):
        return None
    if (earlier.model.name, earlier.config.revision) != (config.model, config.revision):
        return None
    return Source(earlier.model.name, earlier.model.commit_hash)


def _require_same(store: Store, run: RunView, new: NewRun) -> None:
    with store.read() as connection:
        if run.owner != current_user(connection):
            raise InputError(
                f"The name {run.name!r} is taken by {run.owner}'s run. Choose another name, or "
                f"help with that run: nmph resume {shlex.quote(run.name)}"
            )
    if all(config.differences(new.config) for config in run.config_history):
        lines = [
            f"\n  {option}: stored {stored or 'none'}, requested {requested or 'none'}"
            for option, (stored, requested) in run.config.differences(new.config).items()
        ]
        raise InputError(
            f"The run {run.name!r} exists with another config:{''.join(lines)}\n"
            "Choose another name, or add to the run with `nmph extend`."
        )
    locate_pinned(run.model.name, run.model.commit_hash)


def _check_questions(
    run: RunView, asked: Sequence[Question], config: ResolvedConfig, room: Room
) -> None:
    """Refuse questions that do not fit the run, and an extension that changes a stored one."""
    stored, columns = run.stored_questions(), run.extra_columns
    for question in unasked(asked, stored):
        check_question(question, config, run.model, columns, run.measure_values, room=room)
    before, after = Conditions(run.config), Conditions(config)
    for question, *_ in stored:
        if question.test == "trend":  # a third label, say, would leave it without a slope
            check_question(question, config, run.model, columns, run.measure_values, room=room)
        if not before.stored_designs(question.conditions) <= after.stored_designs(
            question.conditions
        ):
            raise InputError(
                f"In the question {question.name!r}, {question.baseline!r} means the run's shams. "
                "Give the design another name."
            )


def extend(
    store: Store, run_id: int, options: Mapping[str, Any], *, load_on: Placement | None
) -> None:
    """Append a config revision, unless the run already has all that `options` ask for."""
    run = RunView(store, run_id)
    history = run.config_history
    old = history[-1]
    require_registered(run.name, old)
    given = dict(options)
    room = run.room
    questions = read_questions(given.pop("questions", None))
    if "designs" in given:
        given["designs"] = with_files_read(given["designs"])
    if "repetitions" in given:
        grid_only = RunConfig.create(model=old.model, repetitions=given["repetitions"])
        given["repetitions"] = {*old.grid, *fitting.resolve_grid(grid_only, run.model, room)}
    asked, words = old.replace(**merged(old, given)), len(run.token_ids("words"))
    new = fitting.fit_to_model(asked, run.model, words, room)
    require_growth(old, new)
    rows: list[Row] = []
    if changed := old.differences(new):
        store.require_writable()
        rows, room = _check_against_model(run, old, new, len(history))
        new = fitting.fit_to_model(asked, run.model, words, room)  # with the new designs' items
        rows += _check_pairs(run, old, new, room)
    _check_questions(run, questions, new, room)
    if changed:
        if load_on is not None:
            preload(run.model, new.dtype, load_on)
        runs.extend_run(store, run_id, len(history), new, rows, questions)
    if questions or new.tags:
        with store.write() as connection:
            add_questions(connection, run_id, questions)
            runs.add_tags(connection, run_id, new.tags)


def _check_pairs(
    run: RunView, old: ResolvedConfig, new: ResolvedConfig, room: Room
) -> list[SuppliedPair]:
    """Check that the run's pairs and words serve its designs, and return any new participants."""
    pairs, vocabulary = planning.supplied_pairs(run.store, run.id), run.token_ids()
    added = []
    if new.participants and new.participants != old.participants:
        texts = run.token_text()
        drawn = draw_participants(new.participants, vocabulary, texts.__getitem__, new.seed)
        added = drawn[len(pairs) :]
    pairs += [PairTokens(*pair[:3]) for pair in added]
    fitting.check_pairs_suffice(new, pairs)
    word_tokens = len(run.token_ids("words"))
    fitting.check_words_suffice(new, len(vocabulary), word_tokens, run.fills_from_vocabulary)
    fitting.check_factors(new, run.extra_columns)
    fitting.check_probes(new, room, len(pairs))
    return added


def _check_against_model(
    run: RunView, old: ResolvedConfig, new: ResolvedConfig, revision: int
) -> tuple[list[Row], Room]:
    """The items that new designs spell out, and the run's room with them.

    The model's files are read only if need be.
    """
    added = [design for design in new.designs if design not in old.designs]
    for notice in other_comparisons(added):
        logger.warning("%s: %s", run.name, notice)
    spells = any(is_literal(s) or is_column(s) for design in added for s in design.symbols)
    if not spells and not new.scores_heads:
        return [], run.room
    from nmph_db.lm.identity import identify

    identity = identify(locate_pinned(run.model.name, run.model.commit_hash))
    if new.scores_heads:
        fitting.check_heads(new, identity, len(run.token_ids("words")))
    supplied = planning.supplied_rows(run.store, run.id)
    numbered = Numbered(supplied, [pair.pair_id for pair in supplied], "pair")
    tokens, texts = token_table(identity), run.token_text()
    stored = [
        Item(item_id, texts[item_id], list(ids)) for item_id, ids in run.item_tokens().items()
    ]
    sharing = {run.model.name: tokens} if new.shared_words else {}
    spelling = Spelling(tokens, new.as_words, sharing, bool(new.multi_token), stored)
    symbols, notices = spelt_symbols(added, numbered, spelling, revision, known=old.designs)
    for notice in notices:
        logger.warning("%s: %s", run.name, notice)
    rows: list[Row] = [*spelling.items.added, *symbols]
    return rows, run.room.with_items(spelling.items.tokens, fitting.meanings_in(symbols))
