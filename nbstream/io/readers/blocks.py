"""Some rows of a file, and where they came from."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nbstream.io.readers.paths import DataFile

# A column of a text file holds strings, numbers, or a union of the two.
_STRING_OR_NUMBER = pa.string(), pa.float64()


class Block(NamedTuple):
    """`rows` is an Arrow table or a list of flat dicts, and `numbers` their places in `file`."""

    rows: Any
    numbers: Sequence[int]
    file: DataFile = DataFile("", "", False, None, {})
    unit: str = "line"
    first_lines: Sequence[str] = ()  # Of CSV, in the empty block that gives its header.

    def where(self, row: int) -> str:
        return f"{self.file.name}, {self.unit} {self.numbers[row]}"

    def has_header(self) -> bool:
        """Whether all of the file's columns are known from this block. In JSON, more may come."""
        return not isinstance(self.rows, list)

    def columns(self) -> list[str]:
        if isinstance(self.rows, list):
            return list(dict.fromkeys(name for row in self.rows for name in row))
        return self.rows.column_names

    def column(self, name: str) -> Any:
        if isinstance(self.rows, list):
            return [row.get(name) for row in self.rows]
        return self.rows[name]

    def only(self, is_kept: Callable[[str], bool]) -> Any:
        """The rows, with only these columns."""
        names = {name for name in self.columns() if not is_kept(name)}
        if not isinstance(self.rows, list):
            return self.rows.drop_columns(list(names))
        rows = list(map(dict, self.rows)) if names else self.rows
        for row in rows:
            for name in names if len(names) < len(row) else row.keys() & names:
                row.pop(name, None)
        return rows

    def spans(self, classes: int) -> Iterator[slice]:
        """Parts small enough that a probability for each row and class takes little memory."""
        step = (1 << 21) // max(1, classes)
        return (slice(at, at + step) for at in range(0, len(self.numbers), step))

    def part(self, span: slice) -> "Block":
        return self._replace(rows=self.rows[span], numbers=self.numbers[span])


def as_records(rows: Any) -> list[dict[str, Any]]:
    return rows if isinstance(rows, list) else rows.to_pylist()


def _as_union(cells: Any) -> Any:
    if pa.types.is_union(cells.type):
        return cells
    parts = [pa.nulls(len(cells), kind) for kind in _STRING_OR_NUMBER]
    parts[is_number := _STRING_OR_NUMBER.index(cells.type)] = cells
    return pa.UnionArray.from_sparse(pa.array(np.full(len(cells), is_number, np.int8)), parts)


def _stacked_column(tables: list[Any], name: str) -> Any:
    """None if no one column can hold its types."""
    chunks = [chunk for table in tables for chunk in table[name].chunks]
    kinds = {chunk.type for chunk in chunks}
    if len(kinds) < 2:
        return pa.chunked_array(chunks, tables[0][name].type)
    if all(kind in _STRING_OR_NUMBER or pa.types.is_union(kind) for kind in kinds):
        return pa.chunked_array(map(_as_union, chunks))
    return None


def stacked(parts: list[Any]) -> Any:
    """The rows of several blocks: one table if they fit in one, and otherwise a list of dicts."""
    if not any(isinstance(part, list) for part in parts):
        names = parts[0].column_names
        if all(set(part.column_names) == set(names) for part in parts):
            columns = [_stacked_column(parts, name) for name in names]
            if names and not any(column is None for column in columns):
                return pa.table(columns, names)
    return [row for part in parts for row in as_records(part)]
