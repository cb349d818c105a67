"""The web application: its pages, its headers, and what it says when there is no page."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from importlib import resources

import jinja2
from flask import Flask, Response, g, render_template, request
from werkzeug.exceptions import HTTPException, InternalServerError
from werkzeug.wrappers import Response as BaseResponse

from nmph_db.analysis.reporting.first_screen import DECLARED
from nmph_db.analysis.reporting.readable import visible
from nmph_db.api.database import Database
from nmph_db.display import command_line, duration, without_sql
from nmph_db.errors import InputError, NmphError, RunNotFoundError, SchemaError
from nmph_db.store.access.connection import Store
from nmph_db.store.queries.watchdog import Watchdog
from nmph_db.viewer.access import Access
from nmph_db.viewer.addresses import address, here
from nmph_db.viewer.cache import Cache, cached
from nmph_db.viewer.choices import kept_choices, remedy_address
from nmph_db.viewer.pages import compare, explore, lab, pairs, run, runs

_REPORTING = "nmph_db.analysis.reporting"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
PAGES = {
    "/": runs.run_list,
    "/lab": lab.lab,
    "/compare": cached(compare.compare),
    "/run": cached(run.answers),
    "/run/explore": cached(explore.explore),
    "/run/pairs": cached(pairs.pair_list),
    "/run/pair": cached(pairs.pair),
    "/run/details": cached(run.details),
    "/run/item": cached(run.item),
}
# Only the list's script asks for this, so it is no address to rely on.
_FOR_THE_LIST = {"/parts/first-answer": cached(run.first_answer, draws=False)}


def create_app(store: Store, access: Access) -> Flask:
    app = Flask(__name__)
    app.config["URL_PREFIX"] = access.prefix
    # To mend slashes Flask would redirect, to an address that need not be the proxy's.
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.extensions.update(pages=Cache(), answers=Cache())
    loaders = [jinja2.PackageLoader("nmph_db.viewer"), jinja2.PackageLoader(_REPORTING, ".")]
    app.jinja_options = {
        "loader": jinja2.ChoiceLoader(loaders),
        "autoescape": True,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    helpers = (address, here, kept_choices, remedy_address, duration, command_line, visible)
    app.jinja_env.globals.update({helper.__name__: helper for helper in helpers}, declared=DECLARED)
    location = store.location
    watchdog = Watchdog(location)

    def read(page: Callable[[], Response]) -> Response:
        g.read_at, g.store = datetime.now(UTC), store
        g.db = Database(g.store)
        try:
            return page()
        finally:
            store.release_file()

    for path, page in (PAGES | _FOR_THE_LIST).items():
        app.add_url_rule(path, path, partial(watchdog.run, partial(read, page)))
    app.add_url_rule("/static/report.css", "shared_style", _shared_style)

    @app.before_request
    def admit() -> BaseResponse | None:
        # The style sheets and the script hold nothing of the store, and a refusal needs them too.
        if request.endpoint in ("static", "shared_style"):
            return None
        if answer := access.check():
            return answer
        g.store_name = location.url.database if location.url else location.file.name
        if any("\0" in value for _, value in request.args.items(multi=True)):
            raise InputError("The address holds a NUL character.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.register_error_handler(NmphError, _explain)
    app.register_error_handler(HTTPException, _explain_http)
    return app


def _shared_style() -> Response:
    return Response((resources.files(_REPORTING) / "style.css").read_bytes(), mimetype="text/css")


def _explain(error: NmphError) -> tuple[str, int]:
    if isinstance(error, RunNotFoundError):
        advice = "It may have been deleted since this link was made."
        return _problem(404, "No such run", str(error), advice)
    if isinstance(error, InputError) and not isinstance(error, SchemaError):
        return _problem(400, "This view cannot be shown", str(error))
    advice = "The viewer changes nothing in the store. This page tries again by itself."
    return _problem(503, "The database cannot be read", without_sql(str(error)), advice)


def _explain_http(error: HTTPException) -> tuple[str, int]:
    if isinstance(error, InternalServerError):
        cause = "This is a fault in nmph-db. The terminal that runs `nmph ui` has the details."
        return _problem(500, "Something went wrong", cause)
    return _problem(error.code or 500, error.name, error.description or "")


def _problem(code: int, title: str, *paragraphs: str) -> tuple[str, int]:
    return render_template("problem.html", code=code, title=title, paragraphs=paragraphs), code
