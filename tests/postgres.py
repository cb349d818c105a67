"""A throwaway PostgreSQL server on loopback, from the installed binaries, as root or not."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import psycopg


def find_binaries():
    """The folder that holds `initdb`, or None."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max(
        (path.parent for path in installed), key=lambda p: float(p.parent.name), default=None
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """The role `postgres` needs no password; every other role does.

    `enter` is a command prefix that leads to another network namespace. The server then listens on
    that one's loopback, and `url` names its socket file.
    """

    def __init__(self, settings=("fsync=off",), enter=()):
        self.enter = enter
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="nmph-pg-"))
        self.port = free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._call("initdb", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync")
        data = self.folder / "data"
        (data / "pg_hba.conf").write_text(
            "local all postgres trust\n"
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        sockets = f"unix_socket_directories='{self.folder if enter else ''}'"
        fixed = ("listen_addresses='127.0.0.1'", f"port={self.port}", sockets)
        with (data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{setting}\n" for setting in (*fixed, *settings))
        self.start()

    def start(self):
        self._call("pg_ctl", "start", "--wait", "--log", str(self.folder / "log"))

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._call("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", login="postgres"):
        host = quote(str(self.folder), safe="") if self.enter else "127.0.0.1"
        return f"postgresql://{login}@{host}:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, template="template0"):
        name = f"test_{uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def _call(self, program, *arguments):
        # Only root can enter a namespace, so there the user is changed afterwards.
        prefix = [*self.enter, f"--setuid={self.folder.stat().st_uid}"] if self.enter else []
        done = subprocess.run(
            [*prefix, self.binaries / program, "-D", self.folder / "data", *arguments],
            user=None if self.enter else self.user,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
