"""Write a table as CSV or Parquet, a piece at a time."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from nmph_db.spreadsheet import protect_frame


class TableFile(ExitStack):
    """A CSV or Parquet file that takes its columns from the first chunk."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.rows = 0
        self._writer: Any = None
        self._schema: Any = None

    def write(self, chunk: pd.DataFrame) -> None:
        is_csv = self.path.suffix == ".csv"
        table = pa.Table.from_pandas(
            protect_frame(chunk) if is_csv else chunk, preserve_index=False
        )
        if self._writer is None:
            self._schema = pa.schema([(field.name, _plain(field.type)) for field in table.schema])
            # Arrow quotes all text, and prints the shortest digits that give a float back exactly.
            writer = csv.CSVWriter if is_csv else parquet.ParquetWriter
            file = self.enter_context(self.path.open("wb"))
            self._writer = self.enter_context(writer(file, self._schema))
        self._writer.write_table(table.cast(self._schema))
        self.rows += len(chunk)


def _plain(kind: Any) -> Any:
    """One type for text, whether pandas held it as categories or had no values to go by."""
    is_text = pa.types.is_null(kind) or pa.types.is_dictionary(kind) or kind == pa.large_string()
    return pa.string() if is_text else kind
