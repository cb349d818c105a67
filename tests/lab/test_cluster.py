"""A real Slurm and a real PgBouncer."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import quote

import psycopg
import pytest

import nmph_db
from tests.conftest import require
from tests.helpers import assert_same_results, flags, nmph
from tests.lab.conftest import OPTIONS, PASSWORD, assert_no_password, count, submit
from tests.lab.faults import Signal, is_stopped
from tests.lab.processes import wait_until
from tests.lab.slurm import PROGRAMS, Slurm
from tests.postgres import Postgres, find_binaries, free_port

pytestmark = pytest.mark.cluster


@pytest.fixture
def slurm():
    require(all(map(shutil.which, PROGRAMS)) and os.geteuid() == 0, "Slurm, to be run as root,")
    cluster = Slurm()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.remove()


@pytest.fixture
def inner_postgres(slurm):
    """A server on the cluster's own loopback, which the test reaches by its socket file."""
    require(find_binaries(), "PostgreSQL (initdb)")
    server = Postgres(enter=slurm.enter)
    yield server
    server.remove()


def test_jobs_are_requeued_mid_run(slurm, inner_postgres, model, tmp_path):
    server, database = inner_postgres, inner_postgres.new_database()
    db = nmph_db.connect(server.url(database))
    server.execute(f"CREATE ROLE member LOGIN PASSWORD '{PASSWORD}'")
    db.grant("member", "member")
    options = OPTIONS | {"repetitions": "1-4,200", "per_group": 12, "patience": 25}
    run = db.submit(model, "lab", **options)
    # Each commit of trials waits at this gate, inside its transaction, until the test opens it.
    server.execute(
        "CREATE TABLE gate (is_open bool); INSERT INTO gate VALUES (false);"
        "GRANT SELECT ON gate TO member;"
        "CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " WHILE NOT (SELECT is_open FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP;"
        " RETURN NULL; END $$;"
        "CREATE TRIGGER gated AFTER INSERT ON trials EXECUTE FUNCTION wait_at_gate()",
        database,
    )
    logs = tmp_path / "the 'logs' $HOME"
    url = f"postgresql://member:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/{database}"
    asked = ["-n2", "--partition=spare", "--gpus=0", "--cpus=1", "--mem=2G", "--time=30"]
    asked += ["--lease=86400", "--run=lab", f"--logs={logs}", "--sbatch=comment=it's $mine"]
    said = slurm.call(sys.executable, "-m", "nmph_db", "launch", *asked, "--db", url)
    array = re.search(r"as job (\d+)", said)[1]
    first, second = f"{array}_0", f"{array}_1"
    assert "Comment=it's $mine" in slurm.call("scontrol", "show", "job", first)

    def log(job):
        return (logs / f"{job}_0_log.out").read_text()

    def wait_until_both_are_at_the_gate():
        def are_there():
            for job, state in slurm.jobs().items():
                if state == "PENDING":  # Slurm would hold a requeued job back for two minutes
                    slurm.call("scontrol", "update", f"job={job}", "StartTime=now", check=False)
            return count(db, "pg_stat_activity where wait_event = 'PgSleep'") == 2

        wait_until(are_there, "both jobs hold a task")

    def wait_for_hand_back(job, times):
        wait_until(lambda: log(job).count("handed back the work") == times, f"{job} stops")

    wait_until_both_are_at_the_gate()
    slurm.call("scontrol", "requeue", first)
    wait_for_hand_back(first, 1)
    assert count(db, "(select distinct worker_id from tasks where state = 'running') held") == 1
    assert slurm.jobs()[second] == "RUNNING"

    wait_until_both_are_at_the_gate()
    slurm.call("sbatch", "--partition=urgent", "--cpus-per-task=2", "--mem=1G", "--wrap=true")
    wait_for_hand_back(first, 2)
    wait_for_hand_back(second, 1)

    wait_until_both_are_at_the_gate()
    elapsed = slurm.call("squeue", "--noheader", "--format=%M", f"--jobs={second}")
    minutes, seconds = map(int, elapsed.split(":"))
    slurm.call("scontrol", "update", f"job={second}", f"TimeLimit={minutes + 1 + (seconds > 20)}")
    wait_for_hand_back(second, 2)
    wait_until(lambda: f"Requeueing job {second}" in log(second), "it requeues itself")
    assert slurm.jobs()[first] == "RUNNING"

    wait_until_both_are_at_the_gate()
    slurm.call("scancel", second)
    wait_for_hand_back(second, 3)
    wait_until(lambda: second not in slurm.jobs(), "the cancelled job is gone for good")

    assert run.trials().empty
    server.execute("UPDATE gate SET is_open = true", database)
    wait_until(lambda: not slurm.jobs(), "the last job ends")
    assert "JobState=COMPLETED" in slurm.call("scontrol", "show", "job", first)
    assert (run.status, db.check().problems, db.status()["workers"]) == ("complete", [], [])
    alone = nmph_db.connect(tmp_path / "alone.db").run(model, progress=False, **options)
    assert_same_results(run, alone)
    assert "Traceback" not in log(first) + log(second)
    assert_no_password(said, *(path.read_text("latin-1") for path in logs.iterdir()))


@pytest.fixture
def bouncer(postgres):
    """Maps a URL to the same one through PgBouncer, which shares two server connections."""
    require(shutil.which("pgbouncer"), "PgBouncer")
    port, folder = free_port(), postgres.folder
    processes = []

    def through(url):
        role = psycopg.conninfo.conninfo_to_dict(url)["user"]
        (folder / "users.txt").write_text(f'"{role}" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder / 'users.txt'}\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
            # Wipes a connection after each transaction, so that any reliance on a session shows.
            "server_reset_query_always = 1\n"
        )
        command = ["pgbouncer", "--quiet", folder / "pgbouncer.ini"]
        processes.append(subprocess.Popen(command, user=postgres.user))

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listens, "PgBouncer listens")
        return url.replace(f":{postgres.port}/", f":{port}/")

    yield through
    for process in processes:
        process.kill()
        process.wait()


def test_everything_works_behind_pgbouncer(lab, postgres, bouncer, model, start, assert_whole):
    database = postgres.new_database()
    postgres.execute(f"ALTER DATABASE {database} OWNER TO {lab.roles['owner']}")
    url = bouncer(f"{lab.owner.rpartition('/')[0]}/{database}")
    submit(model, url)
    db = nmph_db.connect(url)
    db.grant(lab.roles["reader"], "reader")
    command = ["worker", "--until-idle", "--db", url]
    frozen = start(*command, "--lease=2", faults=[Signal("search", 5, "inside", signal.SIGSTOP)])
    frozen.wait_until(lambda: is_stopped(frozen), "it froze")
    crew = [start(*command) for _ in range(3)]
    crew.append(start("run", model, "--name=lab", *flags(OPTIONS), "--db", url))
    for child in crew:
        assert "Waiting for the database" not in child.succeed().err
    frozen.send(signal.SIGCONT)
    frozen.succeed()
    assert_whole(db)
    with pytest.raises(nmph_db.PermissionDeniedError):
        nmph_db.connect(url, read_only=True).sql("delete from trials")
    assert nmph("copy", "lab", "--name=twin", "--db", url, "--to", url).code == 0
    assert nmph("rm", "lab", "--yes", "--db", url).code == 0
    assert_whole(db, "twin")
