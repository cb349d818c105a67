"""IPython: the `nmph shell` session, and `%load_ext nmph_db` for any other."""

from __future__ import annotations

from typing import Any

import pandas as pd
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

import nmph_db
from nmph_db.api.database import Database
from nmph_db.errors import InputError, NmphError, SchemaError
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries.sql import parameter_names


@magics_class
class SqlMagics(Magics):
    @no_var_expand  # else IPython pastes variables into the query at each $ or brace
    @line_cell_magic
    def nmph_sql(self, line: str, cell: str | None = None) -> pd.DataFrame:
        """Query `db`, read-only, into a DataFrame. `:name` takes the variable of that name.

        %nmph_sql select name from runs

        %%nmph_sql change
        select similarity_group, avg(delta) from similarity_details
        where run = :name and layer = 1 and repetition = 2 group by 1

        A name after %%nmph_sql also keeps the result in that variable.
        """
        variables = self.shell.user_ns  # type: ignore[union-attr]
        query, target = (line, "") if cell is None else (cell, line.strip())
        if target and not target.isidentifier():
            raise InputError(
                f"{target!r} is not a variable's name. Put the query on the next line."
            )
        db = variables.get("db")
        if not isinstance(db, Database):
            raise InputError("%%nmph_sql needs a store in `db`: db = nmph_db.connect(...)")
        values = {name: variables[name] for name in parameter_names(query) if name in variables}
        result = db.sql(query, **values)
        if target:
            variables[target] = result
        return result


def load_ipython_extension(shell: Any) -> None:
    """Add `db`, `analysis`, `pd`, `plt` and `%%nmph_sql`. Names already in use are kept."""
    import matplotlib.pyplot as plt

    shell.register_magics(SqlMagics)
    names: dict[str, object] = {
        "nmph_db": nmph_db,
        "analysis": nmph_db.analysis,
        "pd": pd,
        "plt": plt,
    }
    if "db" not in shell.user_ns:
        try:
            names["db"] = Database(open_store(None, create=False))
        except SchemaError as error:
            print(f"{error}\nOr connect here: db = nmph_db.connect(...)")
    shell.push({name: value for name, value in names.items() if name not in shell.user_ns})
    if not shell.custom_exceptions:
        shell.set_custom_exc((NmphError,), _show_briefly)
    if isinstance(db := shell.user_ns.get("db"), Database):
        print(banner(db))


def _show_briefly(shell: Any, kind: type, error: BaseException, *traceback: Any, **_: Any) -> None:
    shell.showtraceback((kind, error, traceback[0]), exception_only=True)


def banner(db: Database) -> str:
    names = db._ipython_key_completions_()
    tries = {
        f"run = db[{names[-1]!r}]"
        if names
        else "run = db.run('HuggingFaceTB/SmolLM2-135M')": "Tab completes names",
        "run.plot.change()": "then plt.show() in a terminal",
        "analysis.change(run)": "statistics by phase and group",
        "db.runs(status='complete')": "find runs",
        "%nmph_sql select name from runs": "SQL into a DataFrame",
        "run.similarities?": "help, with an example",
    }
    width = max(map(len, tries))
    lines = "\n".join(f"  {code:<{width}}  # {why}" for code, why in tries.items())
    return f"{db}\n\nReady: db, analysis, pd, plt. Try:\n{lines}"


def start_shell(db: Database) -> None:
    from IPython import start_ipython

    start_ipython(argv=["--no-banner", "--ext=nmph_db"], user_ns={"db": db})
