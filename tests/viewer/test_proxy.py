"""The viewer behind a real proxy on loopback, which serves it under a prefix and another name."""

import html
import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from nmph_db.viewer.app import PAGES
from nmph_db.viewer.server import access_for
from tests.helpers import nmph
from tests.viewer.reading import get
from tests.viewer.test_browser import go

PREFIX = "/user/zo%C3%AB@lab/proxy/8765"
HOST = "hub.example:8443"  # only ever a header: nothing looks the name up


def ask(port, path, headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()


@contextmanager
def proxy(port, strips):
    """Gives its address, and fails on a request from outside the prefix or for a missing file."""
    lost = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = 404, [], b""
            if self.path.startswith(PREFIX):
                path = self.path.removeprefix(PREFIX) if strips else self.path
                status, headers, body = ask(port, path, dict(self.headers) | {"Host": HOST})
            if status == 404:
                lost.append(self.path)
            self.send_response_only(status)
            for name, value in headers:
                mended = strips and name == "Location" and value.startswith("/")
                self.send_header(name, PREFIX + value if mended else value)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        finally:
            server.shutdown()
    assert lost == []


@pytest.mark.parametrize(("strips", "end"), [(True, "/"), (False, "")])
def test_through_a_proxy(ui, page, filled, strips, end):
    flags = ["--url-prefix", "user/zoë@lab/proxy/8765/", "--allow-host", "Hub.Example"]
    link = urlsplit(ui(filled.url, *flags))
    assert link.path == f"{PREFIX}/"
    assert ask(link.port, f"{link.path}?{link.query}", {"Host": "other.example"})[0] == 403
    with proxy(link.port, strips) as root:
        assert page.goto(f"{root}/").status == 403
        assert page.goto(f"{root}{end}?{link.query}").status == 200
        assert link.query not in page.url
        assert [cookie["path"] for cookie in page.context.cookies()] == [PREFIX]
        page.get_by_label("Search").fill("fall")
        go(page, page.keyboard.press, "Enter")
        with page.expect_download() as download:
            page.locator("#download-runs").click()
        assert "falling" in download.value.path().read_text()
        go(page, page.get_by_role("link", name="Lab", exact=True).click)
        assert page.url == f"{root}/lab"
        expect(page.locator("[aria-current]")).to_have_text("Lab")
        first = page.locator("#read-at time").text_content()
        expect(page.locator("#read-at time")).not_to_have_text(first)
        page.goto("about:blank")


def test_every_link_of_every_page_has_the_prefix(client_of, filled):
    client = client_of(
        filled.url, access_for("127.0.0.1", "127.0.0.1", token=False, prefix="/under")
    )
    query = {"name": "falling", "pair": 0, "item": "change"}
    pages = [client.get(path, query_string=query).text for path in (*PAGES, "/nowhere")]
    pages.append(get(client, "/", search="matches nothing"))
    for page in pages:
        links = map(html.unescape, re.findall(r'\s(?:href|src|action)="([^"]*)"', page))
        own = [link for link in links if not link.startswith(("#", "data:"))]
        assert own and all(re.match("/under/(?!under)", link) for link in own), own


def test_only_the_named_hosts_are_added(client_of, filled):
    client = client_of(
        filled.url, access_for("127.0.0.1", "127.0.0.1", token=False, proxy_hosts=[HOST])
    )
    for host in ("hub.example", "HUB.example:443", "localhost"):
        assert client.get("/compare", headers={"Host": host}).status_code == 200
    for host in ("other.example", "a.hub.example", "hub.example.other.example"):
        headers = {"Host": host, "X-Forwarded-Host": "hub.example"}
        assert client.get("/compare", headers=headers).status_code == 403


@pytest.mark.parametrize(
    "flag",
    [
        *(f"--url-prefix={text}" for text in ("https://hub/x", "/a?b", "/a/../b", "/lab/")),
        *(f"--allow-host={text}" for text in ("*", "", "https://hub.example", "a,b")),
    ],
)
def test_a_faulty_prefix_or_host_is_refused(tmp_path, flag):
    refusal = nmph("ui", "--db", tmp_path / "none.db", flag)
    assert refusal.code == 2 and flag.partition("=")[0] in refusal.err
