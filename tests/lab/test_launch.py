"""`nmph launch` on one machine, and the jobs that it hands to a stand-in for sbatch."""

import os
import shlex
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import torch

import nmph_db
from tests.helpers import nmph
from tests.lab.conftest import PASSWORD, QUICK, assert_no_password

# A dry run looks for the store, so its port is held here with nothing listening.
_UNUSED = socket.socket()
_UNUSED.bind(("127.0.0.1", 0))
NOWHERE = f"postgresql://member@127.0.0.1:{_UNUSED.getsockname()[1]}/lab"


def directives(*arguments):
    finished = nmph("launch", "--dry-run", "--slurm", "--db", NOWHERE, *arguments)
    assert finished.code == 0, finished.err
    lines = finished.out.splitlines()
    return {shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")}


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Installs a stand-in for sbatch, from the body of a shell script, and an unused srun."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def install(body):
        for program, script in (("sbatch", body), ("srun", "exit 1")):
            (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / program).chmod(0o755)

    return install


def test_a_dry_run_prints_the_job_script_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = "-n 300 --partition=spare --gpus=a100:1 --mem=32G --time=1-12 --cpus=2"
    extra = "--sbatch qos=low --sbatch=--exclusive --sbatch job-name=mine"
    found = directives(*asked.split(), *extra.split())
    assert found >= {
        *("--array=0-299%300", "--partition=spare", "--gpus-per-node=a100:1", "--mem=32G"),
        *("--time=2160", "--cpus-per-task=2", "--qos=low", "--exclusive", "--requeue"),
    }
    assert [each for each in found if "job-name" in each] == ["--job-name=mine"]
    assert not any("gpus" in each for each in directives("--gpus=0"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [("90", 90), ("10:30", 11), ("2:00:00", 120), ("1-0:30", 1470), ("2-1:00:01", 2941)],
)
def test_times_are_read_as_slurm_reads_them(limit, minutes):
    assert f"--time={minutes}" in directives("--time", limit)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time=4h"], "--time is minutes"),
        (["--time=2:00"], "under 5 minutes"),
        (["--mem=lots"], "--mem is a size"),
        (["--gpus=4"], "ask for more with --workers"),
        (["--workers=0"], "--workers"),
        (["--lease=0"], "A lease lasts"),
        (["--partition=a\ntouch x"], "line break"),
        (["--sbatch=comment=a\ntouch x"], "line break"),
        (["--sbatch=qos low"], "NAME=VALUE"),
        (["--sbatch=array=1-9"], "cannot set array"),
        (["--sbatch=time=9"], "Use --time"),
        (["--logs=100%j"], "without %"),
        (["--local", "--mem=1G"], "no meaning with --local"),
        (["--slurm", "--device=gpu"], "Unknown device"),
        (["--slurm", f"--db={NOWHERE}?sslpassword=x"], "sslpassword"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    finished = nmph("launch", "--dry-run", "--db", NOWHERE, *arguments)
    assert (finished.code, message in finished.err) == (2, True), finished.err


def test_text_stays_text_in_the_script(tmp_path):
    text = "a 'b' \"c\" $(touch made) `touch made`; touch made"
    asked = [f"--partition={text}", f"--sbatch=comment={text}", f"--logs={tmp_path / text}"]
    assert directives(*asked) >= {f"--partition={text}", f"--comment={text}"}
    script = nmph("launch", "--dry-run", "--db", NOWHERE, *asked, "--run=x\ntouch made").out
    srun = 'srun() { printf "%s\\n" "$@"; }\n'
    ran = subprocess.run(["bash", "-c", srun + script], cwd=tmp_path, capture_output=True)
    assert ran.stdout.decode().splitlines()[-1] == str(tmp_path / text)
    assert list(tmp_path.iterdir()) == []


def test_the_password_reaches_jobs_by_the_environment_alone(lab, sbatch, tmp_path, monkeypatch):
    sbatch('env > environment; echo "$@" > arguments; echo Submitted batch job 77')
    for name in ("SLURM_JOB_ID", "SLURM_CPU_BIND", "SLURM_CONF", "SBATCH_ACCOUNT"):
        monkeypatch.setenv(name, "set")
    finished = nmph("launch", "-n2", "--db", lab.member_a)
    assert "2 worker(s) as job 77," in finished.out
    inherited = set((tmp_path / "environment").read_text().splitlines())
    assert inherited >= {f"PGPASSWORD={PASSWORD}", "SLURM_CONF=set", "SBATCH_ACCOUNT=set"}
    assert "SLURM_CPU_BIND=set" not in inherited
    assert "PGPASSWORD" not in os.environ
    files = [tmp_path / "arguments", *(tmp_path / "nmph-slurm").iterdir()]
    assert {"77_submission.sh", "77_1_submitted.pkl"} <= {path.name for path in files}
    assert_no_password(finished.out, finished.err, *(p.read_text("latin-1") for p in files))


def test_what_would_fail_in_every_job_fails_at_once(sbatch, tmp_path):
    sbatch("touch asked; echo 'sbatch: error: invalid partition' >&2; exit 1")
    assert "no nmph-db store" in nmph("launch").err
    nmph_db.connect(tmp_path / "nmph.db")
    assert "no run named 'typo'" in nmph("launch", "--run=typo").err
    assert "Cannot write to" in nmph("launch", "--logs=nmph.db/logs").err
    assert not (tmp_path / "asked").exists()
    finished = nmph("launch", "--partition=typo")
    assert (finished.code, finished.err.count("invalid partition")) == (1, 1)
    assert "every job must run on this machine" in finished.err


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_sbatch_without_srun_is_refused(sbatch, tmp_path, monkeypatch, workers):
    sbatch("echo Submitted batch job 77")
    (tmp_path / "srun").unlink()
    monkeypatch.setenv("PATH", str(tmp_path))
    nmph_db.connect(tmp_path / "nmph.db")
    finished = nmph("launch", workers)
    assert (finished.code, "There is no srun" in finished.err) == (2, True)


def test_srun_keeps_the_jobs_environment_whatever_sbatch_exports():
    script = nmph("launch", "--dry-run", "--db", NOWHERE, "--sbatch=export=NONE").out
    (srun,) = (line for line in script.splitlines() if line.startswith("srun "))
    assert "#SBATCH --export=NONE" in script and "--export=ALL" in shlex.split(srun)


def test_slurm_options_need_slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    db = nmph_db.connect(tmp_path / "store.db")
    finished = nmph("launch", "--partition=gpu", "--db", db.url)
    assert (finished.code, "There is no sbatch" in finished.err) == (2, True)
    assert " worker " in nmph("launch", "--dry-run", "--db", db.url).out


@pytest.mark.parametrize(
    ("gpus", "mps", "arguments", "devices"),
    [
        (3, False, [], "cuda:0 cuda:1 cuda:2"),
        (2, False, ["-n3"], "cuda:0 cuda:1 cuda:0"),
        (2, False, ["--device=cuda:1"], "cuda:1"),
        (2, False, ["--device=cpu"], "cpu"),
        (0, True, [], "mps"),
        (0, False, [], "cpu"),
    ],
)
def test_one_local_worker_for_each_gpu(monkeypatch, gpus, mps, arguments, devices):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    printed = nmph("launch", "--local", "--dry-run", "--db", NOWHERE, *arguments).out
    found = [word for word in printed.split() if word.startswith("--device")]
    assert found == [f"--device={device}" for device in devices.split()]


def test_local_workers_do_the_work_and_stop_with_the_launcher(lab, model, start, tmp_path):
    db = nmph_db.connect(lab.member_a)
    run, other = (db.submit(model, name, **QUICK) for name in ("odd 'name' $x", "other"))
    (tmp_path / "typer.py").write_text("raise SystemExit('a file in the current folder ran')")
    launcher = start("launch", "--local", "--stay", "--run", run.name, "--db", lab.member_b)
    launcher.wait_until(lambda: run.status == "complete", "the run is complete")
    (worker,) = psutil.Process(launcher.pid).children()
    assert_no_password(*worker.cmdline())
    launcher.send(signal.SIGINT)
    assert launcher.finish().code == 130
    assert not worker.is_running()
    assert (db.status()["workers"], other.status) == ([], "queued")


@pytest.mark.parametrize(("program", "code"), [("true", 0), ("false", 1)])
def test_the_launcher_reports_workers_that_fail(tmp_path, monkeypatch, program, code):
    db = nmph_db.connect(tmp_path / "store.db")
    monkeypatch.setattr(sys, "executable", program)
    finished = nmph("launch", "--local", "-n2", "--device=cpu", "--db", db.url)
    assert (finished.code, finished.err.count("cpu (exit 1)")) == (code, 2 * code)


def test_listing_runs_imports_nothing_heavy(tmp_path):
    db = nmph_db.connect(tmp_path / "store.db")
    command = [sys.executable, "-X", "importtime", "-m", "nmph_db", "status", "--db", db.url]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"pandas", "torch", "submitit"}
