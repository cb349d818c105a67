"""Listen on an address, and serve the viewer there."""

from __future__ import annotations

import ipaddress
import logging
import secrets
import socket
from contextlib import closing, suppress
from importlib import import_module

from waitress.server import create_server

from nmph_db.errors import InputError
from nmph_db.viewer.access import Access
from nmph_db.viewer.app import create_app
from nmph_db.viewer.source import Source

THREADS = 8
# Imported before the address is printed, so that the first page need not wait for them.
_SLOW_IMPORTS = (
    *("scipy.stats", "scipy.interpolate", "matplotlib.backends.backend_svg"),
    "nmph_db.analysis.figures.paper_figure",
)


def serve(db: str | None, host: str, port: int, *, always_token: bool = False) -> None:
    """Print the address, and serve until interrupted."""
    with closing(Source(db)) as source, _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        access = access_for(host, address, always_token=always_token)
        server = create_server(
            create_app(source, access), sockets=[listener], threads=THREADS, ident="nmph"
        )
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        for module in _SLOW_IMPORTS:
            import_module(module)
        with suppress(KeyboardInterrupt):
            print(f"Viewing {source.location}, read-only. Stop with Ctrl-C.")
            if not ipaddress.ip_address(address).is_loopback:
                print("Anyone with this link can read the store, and it travels unencrypted.")
            print(link_to(address, port, access), flush=True)
            server.run()


def access_for(host: str, address: str, *, always_token: bool = False) -> Access:
    """`host` is as the user gave it, and `address` what it resolved to."""
    if ipaddress.ip_address(address).is_loopback and not always_token:
        return Access(hosts=(host, address))
    return Access(token=secrets.token_urlsafe(24))


def link_to(address: str, port: int, access: Access) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        address = socket.gethostname()
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/" + (f"?token={access.token}" if access.token else "")


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise InputError("--host needs an address, such as 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # a name that cannot be encoded is a TypeError
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from None
