"""The worker: claim a task, compute it, commit it, and outlast what goes wrong on the way."""

from __future__ import annotations

import logging
import math
import re
import threading
import time
import traceback
from collections.abc import Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from nmph_db.config.limits import LEASE_SECONDS
from nmph_db.display import cause_of
from nmph_db.errors import (
    ComputeError,
    InputError,
    ModelError,
    NmphError,
    PermissionDeniedError,
    RunNotFoundError,
    StoreError,
    StoreFullError,
    StoreUnavailableError,
)
from nmph_db.runner import models
from nmph_db.runner.context import RunContext
from nmph_db.runner.working.progress import Progress
from nmph_db.runner.working.signals import Interrupts
from nmph_db.store.access.connection import Store
from nmph_db.store.queries import catalog
from nmph_db.store.queries.view import RunView
from nmph_db.store.queries.watchdog import in_background
from nmph_db.store.queue import refusals
from nmph_db.store.queue.leases import SIGN_OFF_SECONDS, Claim, Commit, Front, LeaseLostError, Queue
from nmph_db.store.queue.models import WAVES_PER_REVISION
from nmph_db.store.queue.presence import Scope
from nmph_db.version import METHOD_VERSION

logger = logging.getLogger(__name__)

LONGEST_POLL_SECONDS = 2.0
# A run is often blocked only briefly, and loading another model costs more than waiting.
SWITCH_MODEL_AFTER_SECONDS = 5.0
# After such an error every later CUDA call of the process fails too.
_BROKEN_DEVICE = re.compile(r"CUDA error(?!: out of memory)")


@dataclass(frozen=True)
class Assignment:
    """What a worker takes on. With `run_id` it serves that run alone, and must be able to."""

    device: str | None = None
    run_id: int | None = None
    run_names: Collection[str] = ()
    model_names: Collection[str] = ()
    until_idle: bool = True
    lease_seconds: float = LEASE_SECONDS
    weights: str = "auto"

    def __post_init__(self) -> None:
        if not 1 <= self.lease_seconds <= 86_400:
            raise InputError(f"A lease lasts from 1 to 86,400 seconds, not {self.lease_seconds}.")
        models.check_weights(self.weights)

    @property
    def scope(self) -> Scope:
        return Scope(self.run_id, list(self.run_names), list(self.model_names))

    @property
    def placement(self) -> models.Placement:
        return models.Placement(self.device, self.weights)


def check_filters(store: Store, assignment: Assignment) -> None:
    """Refuse a misspelt filter, with which a worker would find nothing and seem to be done."""
    for name in assignment.run_names:
        catalog.find_run(store, name)
    for name in assignment.model_names:
        if not catalog.has_model(store, name):
            raise InputError(f"No run uses a model named {name!r}. `nmph ls` lists the models.")


def serve(store: Store, assignment: Assignment) -> None:
    """Work as a process of its own, whose exit code must show that work was left undone."""
    if assignment.until_idle:  # a worker that stays may wait for a run that is yet to be submitted
        check_filters(store, assignment)
    worker = Worker(store, assignment, Progress())
    worker.work()
    if left := worker.runs_left():
        raise ComputeError(
            f"Work is left in {', '.join(left)}, which this worker could not take, as said above."
        )


class Worker:
    def __init__(self, store: Store, assignment: Assignment, progress: Progress) -> None:
        self.store = store
        self.assignment = assignment
        self.progress = progress
        self.context: RunContext | None = None
        self._on_run = assignment.run_id
        self._model_id: int | None = None
        self._left_to_others: dict[int, float] = {}
        self._interrupts = Interrupts()
        self._in_flight: tuple[Claim, Future[None]] | None = None  # a commit in the background
        self.queue = Queue(store, self.device_label(), assignment.lease_seconds, assignment.scope)

    def device_label(self) -> str:
        from nmph_db.lm.loading import choose_device, device_label

        return device_label(choose_device(self.assignment.device))

    def work(self) -> None:
        """Work until idle or for ever, and hand back any task when interrupted."""
        try:
            with self._interrupts.watching(), self._beating(), self.progress:
                while True:
                    try:
                        self._work_while_connected()
                        return
                    except StoreUnavailableError as error:
                        self._wait_for_store(error)
        finally:
            self._wind_up_commit()
            with suppress(StoreError):  # the lease then expires, or is found to be a dead one's
                self.queue.hand_back(sign_off=True)
                self.store.settle()

    def runs_left(self) -> list[str]:
        """The runs that this worker left to others, and that still wait for one."""
        left = [front for front in self.queue.fronts() if front.run_id in self._left_to_others]
        return [front.run_name for front in left if front.claimable]

    def _work_while_connected(self) -> None:
        self.queue.expire_dead_holders()
        last_busy = time.monotonic()
        while True:
            self._interrupts.check()
            idle_seconds = time.monotonic() - last_busy
            fronts = self._fronts()
            if not fronts and self.assignment.until_idle:
                return
            loaded = [front for front in fronts if front.model_id == self._model_id]
            stay = loaded and idle_seconds < SWITCH_MODEL_AFTER_SECONDS
            preferred = loaded if stay else loaded + fronts
            front = next((each for each in preferred if each.claimable), None)
            if front and self._work_on(front):
                last_busy = time.monotonic()
                continue
            if not any(front.run_id == self._on_run for front in fronts):
                self._announce(None)
            elif self.context:
                self.progress.update(self.context)
            time.sleep(min(LONGEST_POLL_SECONDS, 0.05 + idle_seconds / 4))
            self.queue.expire_dead_holders()

    def _fronts(self) -> list[Front]:
        """The runs that this worker can work on now, or once others finish their tasks."""
        fronts = [front for front in self.queue.fronts() if front.claimable or front.held]
        with self.store.read() as connection:
            said = refusals.standing(connection)
        # `resume --queue` ends the wait, by removing this worker's refusal.
        refused = {each.run_id for each in said if each.worker.id == self.queue.worker_id}
        fronts = [
            front
            for front in fronts
            if self._left_to_others.get(front.run_id, -math.inf) < time.monotonic()
            or not (front.run_id in refused or front.held)
        ]
        # Runs of a model that killed a worker go last, and the latest to do so last of all.
        died_at = {e.run_id: e.at.timestamp() for e in said if e.cause == refusals.DIED_LOADING}
        deadly = {front.model_id for front in fronts if front.run_id in died_at}
        return sorted(fronts, key=lambda f: (f.model_id in deadly, died_at.get(f.run_id, 0)))

    def _work_on(self, front: Front) -> bool:
        """Work through a wave. The model is loaded first, so a failure to load holds no lease."""
        try:
            context = self.prepare(front)
        except RunNotFoundError:
            return False
        except StoreError:
            raise
        except Exception as error:
            self._interrupts.check()
            cause = str(error) if isinstance(error, NmphError) else cause_of(traceback.format_exc())
            self.queue.refuse(front, cause)
            if self.assignment.run_id is not None or _BROKEN_DEVICE.search(cause):
                raise
            logger.warning("Leaving %s to other workers. %s", front.run_name, cause)
            self._left_to_others[front.run_id] = time.monotonic() + refusals.RETRY_SECONDS
            return False
        self._left_to_others.pop(front.run_id, None)
        self._model_id = front.model_id
        self._announce(front.run_id)
        claim = self.queue.claim(front.run_id, front.wave)
        worked = claim is not None
        while claim:
            claim = self._attempt(context, claim)
            self._interrupts.check()
        return worked

    def prepare(self, front: Front) -> RunContext:
        revision = front.wave // WAVES_PER_REVISION
        if (
            self.context
            and self.context.run_id == front.run_id
            and self.context.revision == revision
        ):
            return self.context
        self.context = None
        run = RunView(self.store, front.run_id)
        if run.method_version != METHOD_VERSION:
            raise ModelError(
                f"The run was started with method version {run.method_version}, and this "
                f"nmph-db computes version {METHOD_VERSION}. Use a release that matches."
            )
        self.queue.refuse(front, refusals.DIED_LOADING)
        models.preload(run.model, run.config.dtype, self.assignment.placement)
        self.queue.refuse(front, None)
        self.context = RunContext(self.store, front.run_id, revision)
        return self.context

    def perform(self, context: RunContext, claim: Claim) -> Commit:
        """Compute a task. Its checkpoints are committed, and its last commit is returned."""
        from nmph_db.runner.working.stages import compute

        info, dtype = context.run.model, context.config.dtype
        placement = self.assignment.placement
        with models.using_model(info, dtype, placement, context.opening) as context.model:
            for commit in compute(context, claim):
                if commit.done:
                    return commit
                self._await_commit(context)
                self.queue.commit(claim, commit)
                self._interrupts.check()
                self.progress.update(context)
        raise RuntimeError(f"The {claim.stage} task ended without its last commit.")

    def _attempt(self, context: RunContext, claim: Claim) -> Claim | None:
        """Compute a task and claim the next of its wave, during which this one is committed."""
        last = None
        with self._surviving(context, claim):
            self.progress.begin(context, claim.stage)
            last = self.perform(context, claim)
        self._await_commit(context)
        # Before the commit starts, since a claim would have to wait for it on SQLite.
        following = self.queue.claim(claim.run_id, claim.wave, besides=claim if last else None)
        if last and following:
            self._in_flight = claim, in_background(partial(self.queue.commit, claim, last))
        elif last:
            with self._surviving(context, claim):
                self.queue.commit(claim, last)
                self.progress.update(context)
        return following

    def _await_commit(self, context: RunContext) -> None:
        if self._in_flight:
            claim, commit = self._in_flight
            with self._surviving(context, claim):
                commit.result()
            self._in_flight = None

    def _wind_up_commit(self) -> None:
        """Give a commit a moment to land, and then call it off. Either outcome is sound."""
        if self._in_flight:
            _, commit = self._in_flight
            if not wait([commit], SIGN_OFF_SECONDS).done:
                self.queue.cancel_commit()
                wait([commit], 1)
            self._in_flight = None

    @contextmanager
    def _beating(self) -> Iterator[None]:
        """Keep this worker's leases alive while the model computes."""
        stop = threading.Event()

        def keep_beating() -> None:
            while not stop.wait(self.assignment.lease_seconds / 4):
                with suppress(Exception):  # one failed beat must not end the rest
                    self.queue.heartbeat()

        beats = in_background(keep_beating)
        try:
            yield
        finally:
            stop.set()
            wait([beats], 2)

    @contextmanager
    def _surviving(self, context: RunContext, claim: Claim) -> Iterator[None]:
        """Lay an error at the task's door, unless it is the store's or the device's."""
        try:
            yield
        except (LeaseLostError, RunNotFoundError):
            logger.warning(
                "A %s task of %s was taken over or cancelled, so its result was dropped.",
                *(claim.stage, context.run.name),
            )
        except (StoreUnavailableError, StoreFullError, PermissionDeniedError):
            raise
        except Exception as error:
            self._interrupts.check()
            logger.warning("A %s task of %s failed: %s", claim.stage, context.run.name, error)
            self.queue.fail(claim, traceback.format_exc())
            if _BROKEN_DEVICE.search(str(error)):  # going on would fail every run in the queue
                raise ComputeError(
                    "This process can no longer use its GPU, so it leaves the work to others. "
                    "Check the GPU, and start a new process."
                ) from error

    def _announce(self, run_id: int | None) -> None:
        if run_id != self._on_run:
            self.queue.announce(run_id)
            self._on_run = run_id

    def _wait_for_store(self, error: StoreUnavailableError) -> None:
        """A commit may or may not have landed, so give up the task and go by what is stored."""
        logger.warning("%s Waiting for the database.", error)
        self._wind_up_commit()
        pause = 0.1
        while True:
            self._interrupts.check()
            time.sleep(pause)
            with suppress(StoreUnavailableError):
                self.queue.hand_back()
                self.queue.heartbeat()
                logger.warning("The database is back.")
                return
            pause = min(2 * pause, 5.0)
