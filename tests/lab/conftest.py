import functools
from types import SimpleNamespace
from urllib.parse import quote
from uuid import uuid4

import pytest

import nmph_db
from tests.helpers import EVERYTHING, assert_same_results, flags, nmph, results
from tests.lab.processes import Children

OPTIONS = EVERYTHING | {"candidates": 16, "max_steps": 4, "patience": 2, "screen_batch": 8}
OPTIONS |= {"control_repetitions": "2,4", "interference_sample": 8}
QUICK = {"groups": "0:0.4:0.2", "per_group": 1, "repetitions": "1,2", "interference_sample": 0}
PASSWORD = "Xyzzy%zz@Plugh/Frotz"


@pytest.fixture
def start(tmp_path):
    """`start(*arguments, faults=, env=)` starts `nmph` as a process of its own."""
    with Children(tmp_path) as children:
        yield children


@pytest.fixture
def db(url):
    """An empty store on each database."""
    with nmph_db.connect(url) as database:
        yield database


@pytest.fixture(scope="session")
def undisturbed(model, tmp_path_factory):
    """Maps a strategy to the read-only run, `lab`, that one undisturbed process makes."""

    @functools.cache
    def compute(strategy="gcg"):
        folder = tmp_path_factory.mktemp("undisturbed")
        with Children(folder) as start:
            start("run", model, "--name=lab", f"--strategy={strategy}", *flags(OPTIONS)).succeed()
        return nmph_db.connect(folder / "nmph.db", read_only=True)["lab"]

    return compute


@pytest.fixture(scope="session")
def assert_whole(undisturbed):
    """Asserts that a store's run is complete and sound, with the rows of an undisturbed one."""
    expected = functools.cache(lambda strategy: results(undisturbed(strategy)))

    def check(db, name="lab"):
        run = db[name]
        assert run.status == "complete"
        assert_same_results(run, expected(run.config.strategy))
        assert db.check().problems == []

    return check


@pytest.fixture
def lab(postgres):
    """A store made by an ordinary role. Gives a URL for each role, and their names in `roles`."""
    rights = {"member_a": "member", "member_b": "member", "reader": "reader"}
    roles = {who: f"{who}_{uuid4().hex[:8]}" for who in ("owner", *rights)}
    for role in roles.values():
        postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    database = postgres.new_database()
    postgres.execute(f"ALTER DATABASE {database} OWNER TO {roles['owner']}")
    secret = quote(PASSWORD, safe="")
    urls = {who: postgres.url(database, f"{role}:{secret}") for who, role in roles.items()}
    with nmph_db.connect(urls["owner"]) as db:
        for who, granted in rights.items():
            db.grant(roles[who], granted)
    yield SimpleNamespace(roles=roles, **urls)
    postgres.execute(f"DROP DATABASE {database} WITH (FORCE)")


def assert_no_password(*texts):
    """No part of the password, however it is spelt, is in any of the texts."""
    for text in texts:
        assert not any(part in text for part in ("Xyzzy", "Plugh", "Frotz")), text


def submit(model, url, *more):
    """Queue the run `lab`."""
    assert nmph("submit", model, "--name=lab", *flags(OPTIONS), *more, "--db", url).code == 0


def count(db, rows):
    """How many rows `rows`, a table with any condition, has."""
    return int(db.sql(f"select count(*) as n from {rows}").n[0])
