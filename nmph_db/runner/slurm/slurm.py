"""Workers as a Slurm job array. The store holds all state, so a requeued job just starts anew."""

from __future__ import annotations

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from io import StringIO

import submitit

from nmph_db.errors import ComputeError, InputError, NmphError
from nmph_db.runner.slurm.slurm_options import SlurmOptions
from nmph_db.runner.working.launch import login_environment
from nmph_db.runner.working.signals import interrupt_on_termination
from nmph_db.runner.working.worker import Assignment, serve
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store

logger = logging.getLogger(__name__)


class _Executor(submitit.SlurmExecutor):
    def __init__(self, options: SlurmOptions) -> None:
        super().__init__(options.folder, python=f"{shlex.quote(sys.executable)} -P")
        self.update_parameters(**options.parameters())

    @classmethod
    def affinity(cls) -> int:
        return 2  # a dry run needs no Slurm

    def script(self, jobs: int) -> str:
        if jobs > 1:
            self.parameters["map_count"] = jobs
        return self._make_submission_file_text(self._submitit_command_str, "")


def job_script(options: SlurmOptions) -> str:
    return _Executor(options).script(options.workers)


def check(location: Location, assignment: Assignment) -> None:
    """Refuse what no node could work with. Which devices exist, only the node can tell."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", assignment.device or "auto"):
        raise InputError(f"Unknown device {assignment.device!r} for a job: use cpu or cuda.")
    login_environment(location)
    if location.path is None:
        return
    if location.is_on_network:
        raise InputError(
            f"Workers on several nodes would corrupt the SQLite file {location}. Move the runs to "
            "PostgreSQL with `nmph copy`."
        )
    logger.warning("%s is a SQLite file, so every job must run on this machine.", location)


def submit(location: Location, assignment: Assignment, options: SlurmOptions) -> str:
    """Submit the workers, and return the id of their job array."""
    executor = _Executor(options)
    for program in ("sbatch", "srun"):
        if not shutil.which(program):
            raise InputError(
                f"There is no {program} here. Launch from a Slurm login node, or use --local."
            )
    assignment = replace(assignment, device=assignment.device or options.device)
    count = options.workers
    try:
        # submitit prints what it also raises.
        with _job_environment(location), redirect_stderr(StringIO()):
            jobs = executor.map_array(work_in_job, [str(location)] * count, [assignment] * count)
    except submitit.core.utils.FailedJobError as error:
        raise ComputeError(f"Slurm refused the jobs. {error}") from None
    except OSError as error:
        raise InputError(f"Cannot write to {options.folder}: {error.strerror}.") from None
    return str(jobs[0].job_id).partition("_")[0]


@contextmanager
def _job_environment(location: Location) -> Iterator[None]:
    """What the jobs inherit: the password, and nothing of a job that we may be running in."""
    before = dict(os.environ)
    try:
        if "SLURM_JOB_ID" in before:
            for name in before:
                if name.startswith(("SLURM_", "SLURMD_")) and not name.startswith("SLURM_CONF"):
                    del os.environ[name]
        os.environ.update(login_environment(location))
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def work_in_job(target: str, assignment: Assignment) -> None:
    """The body of a job."""
    # submitit ignores SIGTERM, and on the time limit's warning requeues before any clean-up.
    interrupt_on_termination(signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"])
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    ours = logging.getLogger("nmph_db")
    ours.addHandler(logging.StreamHandler())
    ours.setLevel(logging.INFO)
    ours.propagate = False
    try:
        serve(open_store(target, create=False), assignment)
    except NmphError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        logger.info("Stopped by a signal, and handed back the work.")
        _requeue_if_running()
        sys.exit(130)


def _requeue_if_running() -> None:
    """A job that is still running was only warned. Any other is cancelled or requeued already."""
    job = submitit.JobEnvironment().job_id  # with its index, or it could mean the whole array
    ask = ["squeue", "--noheader", "--format=%T", f"--jobs={job}"]
    if not (shutil.which("squeue") and shutil.which("scontrol")):
        logger.warning("This node lacks squeue or scontrol, so job %s cannot requeue itself.", job)
    elif subprocess.run(ask, stdout=subprocess.PIPE, text=True).stdout.split() == ["RUNNING"]:
        logger.info("Requeueing job %s.", job)
        subprocess.run(["scontrol", "requeue", job])
