"""Who is let in, and what becomes of a faulty address or command."""

import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from nmph_db.errors import InputError
from nmph_db.viewer.server import access_for, link_to
from tests.helpers import nmph
from tests.viewer.reading import get, words
from tests.viewer.test_proxy import ask


@pytest.mark.parametrize("flag", ["--host=127.0.0.1", "--token", "--no-token"])
def test_the_viewer_needs_a_token_unless_told_otherwise(ui, filled, flag):
    link = urlsplit(ui(filled.url, flag))
    status, _, page = ask(link.port, "/", {})
    assert (status, b"falling" in page) == ((200, True) if flag == "--no-token" else (403, False))
    if flag != "--no-token":
        cookie = dict(ask(link.port, f"/?{link.query}", {})[1])["Set-Cookie"].partition(";")[0]
        assert b"falling" in ask(link.port, "/", {"Cookie": cookie})[2]


def test_loopback_answers_only_to_its_own_names(client_of, filled):
    client = client_of(filled.url, access_for("127.0.0.1", "127.0.0.1", token=False))
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:8765", "[::1]:8765"):
        assert client.get("/", headers={"Host": host}).status_code == 200
    for host in ("lab.example", "localhost.example:8765", "127.0.0.1.example", "x@localhost"):
        refusal = client.get("/", headers={"Host": host})
        assert refusal.status_code == 403
        assert "falling" not in refusal.text and "lab.db" not in refusal.text


def test_any_other_address_needs_its_token(client_of, filled):
    # Only the rule for such an address is tested: nothing listens there.
    with pytest.raises(InputError, match="--no-token"):
        access_for("0.0.0.0", "0.0.0.0", token=False)
    access = access_for("0.0.0.0", "0.0.0.0")
    assert len(access.token) >= 32 and access.token != access_for("::", "::").token
    assert link_to("0.0.0.0", 80, access).endswith(f":80/?token={access.token}")
    client = client_of(filled.url, access)
    for token in (None, "", "wröng", access.token[:-1]):
        assert "falling" not in get(client, "/", 403, token=token, download="runs")
    welcome = client.get("/", query_string={"search": "fall", "token": access.token})
    assert welcome.location == "/?search=fall"
    assert "HttpOnly" in welcome.headers["Set-Cookie"]
    page = get(client, "/")
    assert "falling" in page and access.token not in page


def test_nothing_is_accepted_but_reading(client):
    assert client.post("/run", query_string={"name": "falling"}).status_code == 405
    policy = client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("/nowhere", {}, 404, "Not Found"),
        ("/run", {"name": "faling"}, 404, "Did you mean 'falling'?"),
        ("/run", {"name": ""}, 400, "names no run"),
        ("/run", {"name": "a\0b"}, 400, "NUL"),
        ("/run", {"download": "../lab.db"}, 400, "download must be one of"),
        ("/", {"sort": "name; drop table runs"}, 400, "sort must be one of"),
        ("/", {"status": "done"}, 400, "Unknown status"),
        ("/", {"page": "²"}, 400, "page must be a whole number"),
        ("/run/explore", {"layer": "deep"}, 200, "“deep” is not offered"),
        ("/run/explore", {"value": "__import__('os')"}, 200, "is not offered"),
        ("/run/explore", {"baseline": "paired"}, 200, "must be another condition"),
        ("/run/pairs", {"group": "0.123"}, 200, "“0.123” is not offered"),
        ("/run/pair", {"pair": "9" * 30}, 400, "pair must be a whole number"),
        ("/run/pair", {"pair": "999"}, 404, "has no pair 999"),
        ("/run/item", {"item": "report"}, 400, "item must be one of"),
        ("/run/pairs", {"repetitions": "3-2"}, 400, "runs backwards"),
        ("/run/pairs", {"repetitions": "2,77"}, 200, "no trials at repetitions 77"),
        ("/compare", {"name": list("abcdefghijklm")}, 400, "Up to 12 runs"),
        ("/compare", {"name": ["falling", "gone"]}, 200, "gone (not in the store"),
    ],
)
def test_a_faulty_address_is_explained(client, path, query, status, cause):
    assert cause in words(get(client, path, status, **{"name": "falling"} | query))


def test_the_command_says_why_it_cannot_start(filled, tmp_path):
    missing = nmph("ui", "--db", tmp_path / "none.db")
    assert missing.code == 2 and "none.db" in missing.err
    assert not (tmp_path / "none.db").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = nmph("ui", "--db", filled.url, "--port", taken.getsockname()[1])
    assert busy.code == 2 and "Choose another --port" in busy.err


def test_other_commands_do_not_import_the_viewer():
    code = "import sys, nmph_db.cli; assert not {'flask', 'nmph_db.viewer'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
