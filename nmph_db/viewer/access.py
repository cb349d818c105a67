"""Who may look: a browser on this machine or behind a named proxy, or whoever has the token."""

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
    """A request needs the `token`, if there is one, and must name loopback or one of `hosts`.

    With a token and no hosts, any name will do. `prefix` is the path under which a proxy serves us.
    """

    hosts: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    prefix: str = ""

    def check(self) -> Response | None:
        """Refuse the current request, answer it with a cookie, or let it through."""
        if self.hosts or self.token is None:
            self._check_host()
        if self.token is None:
            return None
        # Cookies do not tell ports apart, and two viewers can share a host.
        cookie = f"nmph-token-{request.environ['SERVER_PORT']}"
        if self._is_token(request.args.get("token", "")):
            link = here(token=None)
            # Some proxies add their prefix to the path of a redirect, so there it has none.
            response = redirect(f"?{link.partition('?')[2] or 'token='}" if self.prefix else link)
            # Under the prefix only, since other people's programs share a proxy's host.
            path = self.prefix or "/"
            response.set_cookie(cookie, self.token, path=path, httponly=True, samesite="Lax")
            return response
        if not self._is_token(request.cookies.get(cookie, "")):
            abort(403, "This viewer needs its token. Open the whole link that `nmph ui` printed.")
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), str(self.token).encode())

    def _check_host(self) -> None:
        """Another site can point its own name at loopback. Any port will do, for SSH tunnels."""
        name = host_name(request.headers.get("Host", ""))
        if name not in (*_LOOPBACK_NAMES, *map(str.lower, self.hosts)):
            abort(
                403,
                "This viewer does not answer to this host name. Open the link that `nmph ui` "
                "printed. Behind a proxy, start it with --allow-host and --url-prefix.",
            )


def host_name(host: str) -> str:
    """Without the port, and without the brackets of an IPv6 address."""
    return _PORT.sub("", host).strip("[]").lower()
