"""Start several workers on this machine, one for each GPU."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import closing
from itertools import cycle, islice

from nmph_db.errors import ComputeError, InputError
from nmph_db.runner.working.worker import Assignment, check_filters
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store
from nmph_db.store.queue import leases


def login_environment(location: Location) -> dict[str, str]:
    """The variables that carry a URL's password, which must stay out of files and arguments."""
    if "sslpassword" in location.secrets:
        raise InputError(
            "Launched workers cannot be given sslpassword in a URL. Put it in ~/.pg_service.conf."
        )
    return {"PGPASSWORD": location.secrets["password"]} if location.secrets else {}


def check_store(target: str | None, assignment: Assignment) -> None:
    """Find a wrong address, right or name now, and not in every worker after a long wait."""
    with closing(open_store(target, create=False)) as store:
        leases.require_right_to_work(store)
        if assignment.until_idle:
            check_filters(store, assignment)


def local_devices(device: str | None, workers: int | None) -> list[str]:
    """The device of each worker: the visible GPUs in turn, else MPS or the CPU."""
    import torch

    from nmph_db.lm.loading import choose_device

    devices = [str(choose_device(device))]
    if devices[0].startswith("cuda") and ":" not in (device or ""):
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return list(islice(cycle(devices), workers or len(devices)))


def worker_command(location: Location, assignment: Assignment, device: str) -> list[str]:
    # -P keeps a researcher's own modules in the current folder from hiding the installed ones.
    return [
        *(sys.executable, "-P", "-m", "nmph_db", "worker"),
        f"--db={location}",
        f"--device={device}",
        f"--weights={assignment.weights}",
        f"--lease={assignment.lease_seconds:g}",
        *(f"--run={name}" for name in assignment.run_names),
        *(f"--model={name}" for name in assignment.model_names),
        *(["--until-idle"] if assignment.until_idle else []),
    ]


def run_locally(location: Location, assignment: Assignment, devices: list[str]) -> None:
    """Wait for the workers. An interrupt is passed on, so that they hand back their work."""
    environment = {**os.environ, **login_environment(location)}
    if len(devices) > 1:
        environment.setdefault("OMP_NUM_THREADS", str(max(1, _cores() // len(devices))))
    workers: list[subprocess.Popen[bytes]] = []
    try:
        for device in devices:
            command = worker_command(location, assignment, device)
            workers.append(subprocess.Popen(command, env=environment, preexec_fn=_ignore_ctrl_c))
        codes = [worker.wait() for worker in workers]
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.wait()
    if failed := [f"{d} (exit {code})" for d, code in zip(devices, codes, strict=True) if code]:
        raise ComputeError(f"Workers failed on {', '.join(failed)}. `nmph status` shows the runs.")


def _ignore_ctrl_c() -> None:
    """The terminal's interrupt, on top of ours, would cut a worker's clean-up short."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
