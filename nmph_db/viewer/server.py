"""Listen on an address, and serve the viewer there."""

from __future__ import annotations

import gc
import ipaddress
import logging
import re
import secrets
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib import import_module
from urllib.parse import quote, unquote

import pandas as pd
from waitress.server import create_server

from nmph_db.errors import InputError
from nmph_db.store.access.schema import open_store
from nmph_db.viewer.access import Access, host_name
from nmph_db.viewer.app import PAGES, create_app

THREADS = 8
# Imported before the address is printed, so that the first page need not wait for them.
_SLOW_IMPORTS = (
    *("scipy.stats", "scipy.interpolate", "scipy.spatial", "matplotlib.backends.backend_svg"),
    "nmph_db.analysis.figures.paper_figure",
)
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::[0-9]+)?", re.ASCII)


def serve(
    db: str | None,
    host: str,
    port: int,
    *,
    token: bool = True,
    proxy_hosts: Sequence[str] = (),
    prefix: str = "",
) -> None:
    """Print the address, and serve until interrupted."""
    prefix = _checked_prefix(prefix)
    for name in proxy_hosts:
        if not _HOST.fullmatch(name):
            raise InputError(f"--allow-host takes one name, such as hub.example.edu, not {name!r}.")
    with closing(open_store(db, read_only=True)) as store, _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        access = access_for(host, address, token=token, proxy_hosts=proxy_hosts, prefix=prefix)
        server = create_server(
            create_app(store, access),
            sockets=[listener],
            threads=THREADS,
            ident="nmph",
            # Taken off the paths that have it, so a proxy may strip it or keep it.
            url_prefix=unquote(prefix, "latin-1"),
        )
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        for module in _SLOW_IMPORTS:
            import_module(module)
        # Or else each page would look for garbage among the modules, and do so many times.
        gc.freeze()
        gc.set_threshold(50_000)
        # A page takes many steps on small tables, for which Arrow's strings are the slower ones.
        with suppress(KeyboardInterrupt), pd.option_context("mode.string_storage", "python"):
            print(f"Viewing {store.location}, read-only. Stop with Ctrl-C.")
            if not ipaddress.ip_address(address).is_loopback:
                print("Anyone with this link can read the store, and it travels unencrypted.")
            for name in proxy_hosts:
                print(f"Through the proxy, open {name}{_path_to(access)}")
            print(link_to(address, port, access), flush=True)
            server.run()


def access_for(
    host: str,
    address: str,
    *,
    token: bool = True,
    proxy_hosts: Sequence[str] = (),
    prefix: str = "",
) -> Access:
    """`host` is as the user gave it, and `address` what it resolved to."""
    hosts = (host, address, *map(host_name, proxy_hosts))
    if not token:
        if not ipaddress.ip_address(address).is_loopback:
            raise InputError(f"--no-token is only for loopback, and other machines reach {host}.")
        return Access(hosts, None, prefix)
    hosts = (*hosts, socket.gethostname()) if proxy_hosts else ()
    return Access(hosts, secrets.token_urlsafe(24), prefix)


def link_to(address: str, port: int, access: Access) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        address = socket.gethostname()
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}{_path_to(access)}"


def _path_to(access: Access) -> str:
    return f"{access.prefix}/" + (f"?token={access.token}" if access.token else "")


def _checked_prefix(given: str) -> str:
    """As it is spelt in a link, with a slash at its start and none at its end."""
    parts = [part for part in given.strip().split("/") if part]
    if re.search(r"://|[?#;]", given) or {".", ".."} & set(map(unquote, parts)):
        raise InputError(f"--url-prefix takes a path, such as /user/me/proxy/8765, not {given!r}.")
    prefix = "".join(f"/{quote(part, safe='%@:+,=')}" for part in parts)
    if prefix in (*PAGES, "/static"):
        raise InputError(f"--url-prefix cannot be {prefix}, which is a path of the viewer's.")
    return prefix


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
