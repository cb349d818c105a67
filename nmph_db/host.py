"""Facts about this process and machine, for provenance and for spotting dead lease holders."""

import getpass
import os
import platform
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from nmph_db.version import __version__


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid{os.getuid()}"


@cache
def process_space() -> str:
    """A name shared by exactly the processes whose ids mean the same thing."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        if sys.platform == "darwin":  # laptops often share a default name
            ask = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            parts.append(subprocess.run(ask, capture_output=True, text=True).stdout.strip())
        else:
            parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
            parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return "/".join(parts)


def process_start(pid: int) -> float | None:
    """When a live process started, in seconds since boot; None if it is gone."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - psutil.boot_time()
    except psutil.NoSuchProcess:
        return None


def process_has_ended(pid: int, started: float) -> bool:
    """Whether a local process is gone, even if its id has been reused."""
    import psutil

    try:
        start = process_start(pid)
    except psutil.AccessDenied:
        return False
    return not _is_hidden(pid) if start is None else abs(start - started) > 2


def _is_hidden(pid: int) -> bool:
    """Clusters often hide other users' processes in /proc, but a signal still finds them."""
    if os.name == "posix":
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
    return False


@cache
def versions() -> dict[str, str]:
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("torch", "transformers", "numpy")}
    return {"nmph_db": __version__, "python": platform.python_version(), **libraries}
