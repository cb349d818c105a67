"""Write a table as CSV or Parquet, from pieces that need not fit in memory together."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv, feather, parquet

from nmph_db.spreadsheet import protect_frame


class TableFile:
    """Runs differ in their columns, so the pieces wait on disk until all columns are known."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self._pieces: list[Path] = []
        self._types: dict[str, set[Any]] = defaultdict(set)

    def add(self, frame: pd.DataFrame) -> None:
        if self.path.suffix == ".csv":
            frame = protect_frame(frame)
        table = pa.Table.from_pandas(frame, preserve_index=False)
        for field in table.schema:
            self._types[field.name].add(field.type)
        self._pieces.append(self.path.with_suffix(f".{len(self._pieces)}"))
        feather.write_feather(table, self._pieces[-1])
        self.rows += len(frame)

    def write(self) -> None:
        """A column that a piece lacks is blank in its rows."""
        schema = pa.schema([(name, _common_type(types)) for name, types in self._types.items()])
        # Arrow quotes all text, and prints the shortest digits that give a float back exactly.
        open_writer = csv.CSVWriter if self.path.suffix == ".csv" else parquet.ParquetWriter
        with self.path.open("wb") as file, open_writer(file, schema) as writer:
            for piece in self._pieces:
                table = feather.read_table(piece, memory_map=False)
                for name in set(schema.names) - set(table.column_names):
                    table = table.append_column(name, pa.nulls(len(table)))
                writer.write_table(table.select(schema.names).cast(schema))
                piece.unlink()


def _common_type(types: set[Any]) -> Any:
    """A column that is text in one run and numbers in another becomes text."""
    known = [each for each in types if not pa.types.is_null(each)]
    if len(known) == 1 and pa.types.is_primitive(known[0]):
        return known[0]
    if known and all(pa.types.is_integer(each) for each in known):
        return pa.int64()
    if known and all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in known):
        return pa.float64()
    return pa.string()
