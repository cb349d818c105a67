"""How much memory a device has left."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def free_memory(device: torch.device) -> int:
    """The bytes that this process could still take, within the limits of its job or container."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    on_host = min([psutil.virtual_memory().available, *_left_in_cgroups()])
    if device.type == "mps":
        left = torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        return min(on_host, left)
    return on_host


def _left_in_cgroups() -> Iterator[int]:
    """What each limit above this process leaves. Cached files make way, so they count as free."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if not controllers:  # version 2
            root, limit, usage, prefix = _CGROUP_ROOT, "max", "current", ""
        elif "memory" in controllers.split(","):
            root, prefix = _CGROUP_ROOT / "memory", "total_"
            limit, usage = "limit_in_bytes", "usage_in_bytes"
        else:
            continue
        group = Path(own.lstrip("/"))
        for folder in (root / level for level in (group, *group.parents)):
            with suppress(OSError, ValueError):  # a group may be hidden, or have the limit "max"
                most, used = (int((folder / f"memory.{n}").read_text()) for n in (limit, usage))
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = (stat.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
                yield most - used + sum(map(int, cached))
