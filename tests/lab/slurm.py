"""A real one-node Slurm, inside network and host-name namespaces of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.lab.processes import wait_until

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
SETTINGS = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MpiDefault=none
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=spare Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
"""
# Slurm cannot resolve even 127.0.0.1 unless some other interface has an address.
NETWORK = """
hostname localhost && ip link set lo up && ip link add near type veth peer name far &&
ip address add 192.0.2.1/24 dev near && ip link set near up && ip link set far up &&
echo ready && exec cat
"""


class Slurm:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="nmph-slurm-"))
        self.folder.chmod(0o755)
        self._daemons = []
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", NETWORK],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--uts"]

    def start(self):
        # Without this, `enter` could lead to the machine's own network.
        assert self._holder.stdout.readline(), "cannot make a network namespace"
        folder = self.folder
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        munge = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        self._daemon("munged", "--foreground", "--force", *munge)
        wait_until((folder / "munge.socket").exists, "munged listens")
        self._daemon("slurmctld", "-D")
        self._daemon("slurmd", "-D", "-N", "node")

        def is_ready():
            logs = "\n".join(log.read_text() for log in folder.glob("*.log"))
            assert all(daemon.poll() is None for daemon in self._daemons), logs
            return "idle\n" in self.call("sinfo", "--noheader", "--format=%T", check=False)

        wait_until(is_ready, "the node is idle")

    def call(self, *command, check=True):
        done = subprocess.run(
            [*self.enter, *map(str, command)],
            env=self._environment(),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self):
        """The state of each job that has not ended."""
        lines = self.call("squeue", "--noheader", "--array", "--format=%i %T").splitlines()
        return dict(map(str.split, lines))

    def remove(self):
        """End all that runs in the namespace, since job steps detach from their daemon."""
        ours = Path(f"/proc/{self._holder.pid}/ns/net")
        with suppress(OSError):
            if (space := ours.readlink()) != Path("/proc/self/ns/net").readlink():
                for pid in psutil.pids():
                    with suppress(OSError):
                        if Path(f"/proc/{pid}/ns/net").readlink() == space:
                            os.kill(pid, signal.SIGKILL)
        for process in (*self._daemons, self._holder):
            process.communicate()
        shutil.rmtree(self.folder)

    def _environment(self):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        return kept | {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def _daemon(self, *command):
        with (self.folder / f"{command[0]}.log").open("w") as log:
            self._daemons.append(
                subprocess.Popen(
                    [*self.enter, *command], env=self._environment(), stdout=log, stderr=log
                )
            )
