import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

import nmph_db
from nmph_db.store.access.schema import open_store
from nmph_db.viewer.access import Access
from nmph_db.viewer.app import create_app
from tests.conftest import require
from tests.lab.processes import PATIENCE_SECONDS
from tests.viewer import stores

QUIET_BROWSER = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
NMPH_WITHOUT_TORCH = """
import sys

class Refuse:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers"):
            raise AssertionError(f"the viewer imported {name}")

sys.meta_path.insert(0, Refuse())
from nmph_db.cli import main
main()
"""


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """A SQLite store that tests only read."""
    with nmph_db.connect(tmp_path_factory.mktemp("it's viewed") / "lab.db") as db:
        yield stores.fill(db)


@pytest.fixture
def client_of():
    """Maps a store's URL to a client that calls the viewer in this process."""
    with ExitStack() as stack:

        def make(url, access=None):
            store = stack.enter_context(closing(open_store(url, read_only=True)))
            app = create_app(store, access or Access())
            app.testing = True
            return app.test_client()

        yield make


@pytest.fixture
def client(client_of, filled):
    return client_of(filled.url)


@pytest.fixture
def ui():
    """`ui(url, *flags)` starts `nmph ui`, and gives its link. With no flags, that has no token."""
    started = []

    def start(url, *flags):
        flags = flags or ["--no-token"]
        command = [sys.executable, "-c", NMPH_WITHOUT_TORCH, "ui", "--db", url, "--port=0", *flags]
        server = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        started.append(server)
        return next(line.strip() for line in server.stdout if line.startswith("http://127.0.0.1:"))

    start.processes = started
    yield start
    for server in started:
        server.send_signal(signal.SIGTERM)
    for server in started:
        _, complaints = server.communicate(timeout=PATIENCE_SECONDS)
        assert (server.returncode, complaints) == (0, "")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium")
    expect.set_options(timeout=PATIENCE_SECONDS * 250)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def page(browser):
    """Fails the test on a dialog, a script's error, a broken policy or an outside request."""
    faults = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "file:")):
            faults.append(request.url)

    def check_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with closing(browser.new_context(viewport={"width": 1280, "height": 900})) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 250)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_message)
        page.on("request", check_request)
        yield page
    assert faults == []
