"""The part of the Hugging Face hub that serves models, on loopback, with a log of requests."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

COMMIT = "c0ffee" * 6 + "abcd"


class MockHub(ThreadingHTTPServer):
    """Serves each folder of `repositories` under its name, as the one commit of `main`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def files(self, name):
        return {path.name: path.read_bytes() for path in Path(self.repositories[name]).iterdir()}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(f"{self.command} {path}")
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/([^/]+)/?(.*)", path)
        if not match or match[1] not in hub.repositories:
            return self.send(404, {"X-Error-Code": "RepoNotFound"})
        name, action, revision, file = match.groups()
        if revision not in ("main", COMMIT):
            return self.send(404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.files(name)
        if action == "revision":
            return self.send(200, {}, json.dumps({"id": name, "sha": COMMIT}).encode())
        if action == "tree" and not file:
            tree = [
                {"type": "file", "path": file, "size": len(content), "oid": _digest(content)}
                for file, content in files.items()
            ]
            return self.send(200, {}, json.dumps(tree).encode())
        if file not in files:
            return self.send(404, {"X-Error-Code": "EntryNotFound"})
        return self.send(200, {"ETag": _digest(files[file])}, files[file])

    do_GET = do_HEAD = do_POST = answer

    def send(self, status, headers, body=b""):
        self.send_response(status)
        for key, value in (
            headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(body)}
        ).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _digest(content):
    return hashlib.sha1(content).hexdigest()
