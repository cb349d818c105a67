"""`nmph ui`: the lab's runs in a browser."""

from typing import Annotated

import typer

from nmph_db.cli.common import Db

app = typer.Typer()


@app.command()
def ui(
    db: Db = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    token: Annotated[
        bool, typer.Option(help="With --no-token, every user of this machine can read the store.")
    ] = True,
    url_prefix: Annotated[
        str, typer.Option(help="The path under which a proxy serves it: /user/me/proxy/8765.")
    ] = "",
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A proxy's host name to answer to. Can be repeated.")
    ] = None,
) -> None:
    """Serve a read-only viewer of the store to a browser, until Ctrl-C."""
    from nmph_db.viewer.server import serve

    serve(db, host, port, token=token, proxy_hosts=allow_host or (), prefix=url_prefix)
