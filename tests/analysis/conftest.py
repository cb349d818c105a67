import warnings
from pathlib import Path

import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.store.access.schema import open_store
from tests.analysis.norms import Rated
from tests.analysis.synthetic import ODD_RUNS, Synthetic, falling, odd_run


@pytest.fixture(autouse=True)
def only_our_warnings():
    """A warning from pandas, NumPy or Matplotlib would reach users, so it fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ResourceWarning)
        warnings.simplefilter("ignore", analysis.AnalysisWarning)
        yield


@pytest.fixture
def store(tmp_path):
    store = open_store(tmp_path / "store.db")
    yield store
    store.close()


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A store that tests only read."""
    store = open_store(tmp_path_factory.mktemp("study") / "study.db")
    yield store
    store.close()


@pytest.fixture(scope="session")
def run(study):
    """A planted U, with every stage and some pairs of a token with itself."""
    options = {"control": True, "control_repetitions": "2,3,10,30,50", "survey": True}
    options["interference_repetitions"] = "30,40"
    return Synthetic(study, "full", identical_from=0.8, **options).fill()


@pytest.fixture(scope="session")
def other(study):
    """A deeper model whose change only falls."""
    model = {"name": "org/deep", "commit_hash": "other", "layers": 12, "tokenizer_hash": "other"}
    return Synthetic(study, "other", curve=falling, survey=True, model=model, seed=1).fill()


@pytest.fixture(scope="session")
def bare(study):
    """Paired trials only, and no forgetting."""
    return Synthetic(study, "it's bare", repetitions="1-5,10,20", interference_sample=0).fill()


@pytest.fixture(scope="session")
def odd(study):
    return {kind: odd_run(study, kind) for kind in ODD_RUNS}


@pytest.fixture(scope="session")
def rated(study):
    return Rated(study, "rated", curve=falling, control=True).fill()


@pytest.fixture(scope="session")
def bigger(study):
    """The words of `rated`, in a deeper model with another tokenizer."""
    model = {"name": "org/big", "commit_hash": "big", "tokenizer_hash": "big", "layers": 12}
    return Rated(study, "bigger", model={**model, "parameters": 50000}, seed=1).fill()


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A store for runs of the tiny model."""
    with nmph_db.connect(tmp_path_factory.mktemp("lab") / "lab.db") as db:
        yield db


@pytest.fixture(scope="session")
def lists(lab, model):
    """Each built-in design that probes, for participants who share a small pool of words."""
    pool = Path(lab.url).with_name("pool.txt")
    pool.write_text("\n".join(f"{a}{b}o" for a in "bdgkm" for b in "aeiu"))
    options = {"vocabulary": pool, "as_words": True, "multi_token": "mean", "probe_layers": "1,2"}
    options |= {"participants": 6, "designs": "serial,chains,ring,communities", "prefix": "Go."}
    return lab.run(model, "lists", repetitions="1-3", progress=False, **options)
