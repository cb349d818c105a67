"""Who may look: a browser on this machine, or whoever has the token."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass, field

from flask import abort, redirect, request
from werkzeug.wrappers import Response

from nmph_db.viewer.addresses import here

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_PORT = re.compile(r":[0-9]+$")


@dataclass(frozen=True)
class Access:
    """With a `token`, every request needs it. Without, it must name loopback or one of `hosts`."""

    hosts: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)

    def check(self) -> Response | None:
        """Refuse the current request, answer it with a cookie, or let it through."""
        if self.token is None:
            self._check_host()
            return None
        # Cookies do not tell ports apart, and two viewers can share a host.
        cookie = f"nmph-token-{request.environ['SERVER_PORT']}"
        if self._is_token(request.args.get("token", "")):
            response = redirect(here(token=None))
            response.set_cookie(cookie, self.token, httponly=True, samesite="Lax")
            return response
        if not self._is_token(request.cookies.get(cookie, "")):
            abort(403, "This viewer needs its token. Open the whole link that `nmph ui` printed.")
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), str(self.token).encode())

    def _check_host(self) -> None:
        """Another site can point its own name at loopback. Any port will do, for SSH tunnels."""
        name = _PORT.sub("", request.headers.get("Host", "")).strip("[]").lower()
        if name not in (*_LOOPBACK_NAMES, *map(str.lower, self.hosts)):
            abort(
                403, "This viewer answers only to localhost. Open the link that `nmph ui` printed."
            )
