"""What each Slurm job asks for, checked so that it is plain text in a job script."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nmph_db.errors import InputError

# Slurm may send its warning up to a minute sooner than asked, and a worker needs time to start.
WARNING_SECONDS = 60
SHORTEST_MINUTES = 5
_OURS = ("array", "signal", "wrap", "no-requeue", "nodes", "ntasks", "ntasks-per-node")
_OWN_FLAGS = {"time": "--time", "output": "--logs", "error": "--logs"}


@dataclass(frozen=True)
class SlurmOptions:
    workers: int = 1
    partition: str | None = None
    gpus: str = "1"
    cpus: int = 4
    mem: str | None = None
    time: str = "4:00:00"
    sbatch: Sequence[str] = ()
    logs: Path = Path("nmph-slurm")

    @property
    def folder(self) -> Path:
        return self.logs.expanduser().absolute()

    @property
    def device(self) -> str:
        """Named outright, so that a job whose GPU is unusable fails and does not crawl on."""
        return "cpu" if self.gpus == "0" else "cuda"

    def parameters(self) -> dict[str, Any]:
        """submitit's parameters. It quotes each value, but a line break would end the comment."""
        for text in (self.partition or "", self.gpus, str(self.folder), *self.sbatch):
            if not text.isprintable():
                raise InputError(f"{text!r} has a line break or another control character.")
        if re.search(r"[%\\]", str(self.folder)):
            raise InputError(f"Slurm cannot log to {self.folder}. Choose --logs without % or \\.")
        if not re.fullmatch(r"0|([\w.-]+:)?1", self.gpus):
            raise InputError(
                f"--gpus is 0, 1 or a type such as a100:1, not {self.gpus!r}. A worker uses one "
                "GPU, so ask for more with --workers."
            )
        if self.mem is not None and not re.fullmatch(r"[0-9]+([KMGT]B?)?", self.mem, re.IGNORECASE):
            raise InputError(f"--mem is a size such as 32G, not {self.mem!r}.")
        extras = dict(map(_sbatch_option, self.sbatch))
        return {
            "job_name": "nmph",
            "partition": self.partition,
            "gpus_per_node": None if self.gpus == "0" or "gres" in extras else self.gpus,
            "cpus_per_task": self.cpus,
            "mem": self.mem,
            "time": _minutes(self.time),
            "signal_delay_s": WARNING_SECONDS,
            "array_parallelism": self.workers,
            "stderr_to_stdout": True,
            "wckey": None,
            "srun_args": [
                # From Slurm 22.05 on, srun does not inherit the job's cores.
                f"--cpus-per-task={extras.get('cpus_per_task', self.cpus)}",
                # It does inherit sbatch's --export, which would strip the script's own variables.
                "--export=ALL",
            ],
            "additional_parameters": {"requeue": True, **extras},
        }


def _sbatch_option(text: str) -> tuple[str, str | bool]:
    name, equals, value = text.removeprefix("--").partition("=")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise InputError(f"Write --sbatch as a long option, NAME or NAME=VALUE, not {text!r}.")
    if name in _OWN_FLAGS:
        raise InputError(f"Use {_OWN_FLAGS[name]} in place of --sbatch {name}.")
    if name in _OURS:
        raise InputError(f"--sbatch cannot set {name}: each worker is one job that can requeue.")
    return name.replace("-", "_"), value if equals else True


def _minutes(text: str) -> int:
    """A time limit as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,2})", text)
    if not match:
        raise InputError(f"--time is minutes, H:MM:SS or D-H:MM:SS, not {text!r}.")
    days, parts = match[1], [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    minutes = int(days or 0) * 24 * 60 + math.ceil(seconds / 60)
    if minutes < SHORTEST_MINUTES:
        raise InputError(
            f"--time {text} is under {SHORTEST_MINUTES} minutes, which leaves a worker no time "
            "between starting and being requeued."
        )
    return minutes
