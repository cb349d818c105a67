"""`nmph launch` asks Slurm for the memory that the queued runs need."""

import os
import re

import pytest
import sqlalchemy as sa
import torch

import nmph_db
from nmph_db.api.planning import plan
from nmph_db.lm import weights
from nmph_db.store.models import Model
from tests.helpers import nmph

CPU = torch.device("cpu")
GIB = 2**30
PARAMETERS = 9 * 10**9


@pytest.fixture
def queued(url, tiny_models):
    """The runs `small` and `large`, whose model the store says has 9 billion parameters."""
    with nmph_db.connect(url) as db:
        db.submit(tiny_models("llama"), "small")
        db.submit(tiny_models("gemma2"), "large")
        with db.store.write() as connection:
            large = sa.update(Model).filter_by(architecture="gemma2")
            connection.execute(large.values(parameters=PARAMETERS))
        yield db


def memory_options(url, *arguments):
    finished = nmph("launch", "--slurm", "--dry-run", "--db", url, *arguments)
    assert finished.code == 0, finished.err
    return re.findall(r"^#SBATCH --(mem.*)", finished.out, re.MULTILINE)


def asked_bytes(url, *arguments):
    (option,) = memory_options(url, *arguments)
    return int(re.fullmatch(r"mem=(\d+)G", option)[1]) * GIB


def test_it_is_enough_for_the_largest_run_that_the_workers_would_take(queued, url, model):
    on_cpu = asked_bytes(url, "--gpus=0")
    assert 6 * PARAMETERS < on_cpu < 8 * PARAMETERS  # float32 weights beside their checkpoint
    assert asked_bytes(url) < 4 * PARAMETERS
    assert asked_bytes(url, "--device=cpu") == on_cpu
    assert 2 * PARAMETERS < asked_bytes(url, "--gpus=0", "--weights=compact") < 3 * PARAMETERS
    small = asked_bytes(url, "--gpus=0", "--run=small")
    assert plan(model, device="cpu").planned[0].memory_bytes < small <= 3 * GIB
    assert asked_bytes(url, "--gpus=0", f"--model={model}") == small
    queued["large"].cancel()
    assert asked_bytes(url, "--gpus=0") == small


def test_a_job_that_is_sized_for_full_weights_uses_them(model, tmp_path, monkeypatch):
    db = nmph_db.connect(tmp_path / "store.db")
    db.submit(model)
    for parameters in (135 * 10**6, 360 * 10**6, 10**9, PARAMETERS):
        db.sql("update models set parameters = :n", n=parameters, write=True)
        left = asked_bytes(db.url, "--gpus=0") - 600 * 10**6  # the process has taken the rest
        monkeypatch.setattr(weights, "free_memory", lambda device, left=left: left)
        size = weights.Footprint("bfloat16", 4 * parameters, 2 * parameters)
        assert weights.choose_weights(model, size, "float32", CPU, "auto") == "full"


def test_the_users_own_memory_overrides_it(queued, url):
    assert memory_options(url, "--mem=3G") == ["mem=3G"]
    for option in ("mem-per-cpu=2G", "mem-per-gpu=9G", "mem=0"):
        assert memory_options(url, f"--sbatch={option}") == [option]


def test_none_is_asked_for_without_a_store_or_a_queued_run(finished, tmp_path):
    for db, cause in (
        (tmp_path / "none.db", "cannot be read"),
        (finished.store.location, "No run"),
    ):
        printed = nmph("launch", "--slurm", "--dry-run", "--db", db)
        assert (printed.code, "--mem" in printed.out, cause in printed.err) == (0, False, True)
    assert list(tmp_path.iterdir()) == []


def test_the_submitted_script_has_it(model, tmp_path, monkeypatch):
    for program in ("sbatch", "srun"):
        (tmp_path / program).write_text("#!/bin/sh\necho Submitted batch job 77\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    nmph_db.connect().submit(model)
    assert nmph("launch", "-n2").code == 0
    script = (tmp_path / "nmph-slurm" / "77_submission.sh").read_text()
    assert f"#SBATCH --{memory_options('nmph.db')[0]}\n" in script
