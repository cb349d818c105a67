import functools
import gc
import os

import pytest

import nmph_db
from nmph_db.store.access.schema import open_store
from tests import tiny
from tests.helpers import EVERYTHING
from tests.postgres import Postgres, find_binaries

# Set before torch or Matplotlib is imported, and inherited by every child process.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "MPLBACKEND": "Agg"}
os.environ.setdefault("OMP_NUM_THREADS", "1")
for variable in [name for name in os.environ if name.startswith(("PG", "NMPH_DB_URL"))]:
    del os.environ[variable]  # tests must never reach the developer's own store


def pytest_collection_finish():
    # Each change of model collects garbage, which would walk through all that the tests import.
    gc.freeze()


def require(available, what):
    """Skip without a program, except in CI, which installs it."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def postgres():
    require(find_binaries(), "PostgreSQL (initdb)")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def postgres_template(postgres):
    name = postgres.new_database()
    open_store(postgres.url(name)).close()
    return name


@pytest.fixture
def postgres_url(postgres, postgres_template):
    """A new PostgreSQL store with the schema and no runs."""
    name = postgres.new_database(postgres_template)
    yield postgres.url(name)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """A new store on each database."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_url")
    open_store(tmp_path / "store.db").close()
    return str(tmp_path / "store.db")


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Maps an architecture's name to the folder of a tiny model."""
    return functools.cache(lambda name: tiny.make_model(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="session")
def model(tiny_models):
    """The folder of a tiny Llama."""
    return tiny_models("llama")


@pytest.fixture(scope="session")
def finished(tmp_path_factory, model):
    """A complete run of every stage, named `full`. Copy it before changing anything."""
    db = nmph_db.connect(tmp_path_factory.mktemp("finished") / "store.db")
    return db.run(model, "full", progress=False, **EVERYTHING)


@pytest.fixture
def db(url, finished):
    """A store on each database, with its own copy of the run `full`."""
    with nmph_db.connect(url) as database:
        finished.copy_to(database)
        yield database
