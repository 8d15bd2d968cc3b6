"""pandas, polars and Arrow frames to cells, by way of Arrow's buffers."""

import itertools
from collections import Counter
from collections.abc import Container, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream.arrays import Array, record
from nbstream.encoding.cells import CELL, CELLS_PER_CHUNK, LARGEST_VALUE, Chunk
from nbstream.encoding.hashing import column_key, hash_bytes
from nbstream.encoding.values import check_size, pack_name, plain, unpack_name
from nbstream.errors import InputError
from nbstream.jit import lean_kernel

_BYTES = pa.large_binary()
_STRING_OR_NUMBER = pa.sparse_union([pa.field("0", pa.large_string()), pa.field("1", pa.float64())])
_CELLS_PER_BLOCK = 1 << 19
_BYTES_PER_BLOCK = 1 << 25
# Where a column's strings and numbers start within a block; -1 if it has none.
_PLACE = record(strings="i8", numbers="i8")


class _Column(NamedTuple):
    strings: Any = None
    numbers: Any = None


def _is_pandas(frame: object) -> bool:
    return hasattr(frame, "iloc")


def _from_objects(name: Hashable, objects: list[Any], spelled: bool) -> _Column:
    values = [plain(name, value, spelled) for value in objects]
    return _Column(
        pa.array([value if type(value) is bytes else None for value in values], _BYTES),
        pa.array([value if type(value) is float else None for value in values], pa.float64()),
    )


def _from_arrow(name: Hashable, array: Any, spelled: bool) -> _Column:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        levels = _from_arrow(name, array.dictionary, spelled)
        return _Column(*(part if part is None else part.take(array.indices) for part in levels))
    if kind == _STRING_OR_NUMBER and not spelled:
        is_number = np.frombuffer(array.buffers()[1], bool, len(array), array.offset)
        strings = pc.if_else(is_number, None, array.field(0).cast(_BYTES))
        return _Column(strings, pc.if_else(is_number, array.field(1), None))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _Column(strings=array.cast(_BYTES))
    if types.is_boolean(kind) or (spelled and types.is_integer(kind)):
        return _Column(strings=array.cast(pa.large_string()).cast(_BYTES))
    if not spelled and (types.is_integer(kind) or types.is_floating(kind)):
        return _Column(numbers=array.cast(pa.float64(), safe=False))
    return _from_objects(name, array.to_pylist(), spelled)


def _from_pandas(name: Hashable, series: Any, spelled: bool) -> _Column:
    try:
        array = pa.array(series, pa.large_string() if series.dtype == object else None)
    except (pa.ArrowException, UnicodeError, TypeError):
        return _from_objects(name, series.tolist(), spelled)
    return _from_arrow(name, _contiguous(array), spelled)


def _contiguous(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def string_buffers(strings: Any) -> tuple[Array, Array]:
    """The bytes and offsets of a large-string array, read-only, with nulls as empty strings."""
    if strings.null_count:
        strings = strings.fill_null("")
    _, offset_buffer, data_buffer = strings.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data.flags.writeable = offsets.flags.writeable = False
    return data, offsets


@lean_kernel
def _fill(
    cells: Array, data: Array, offsets: Array, numbers: Array, places: Array, first: int
) -> None:
    """Turn columns into rows of cells. The first strings of a block are the columns' names."""
    for j in range(len(places)):
        name_start, name_size = offsets[j], offsets[j + 1] - offsets[j]
        key = column_key(data, name_start, name_size)
        string_at, number_at = places[j]["strings"], places[j]["numbers"]
        for i in range(len(cells)):
            cell = cells[i, j]
            cell["column"], cell["name_start"], cell["name_size"] = key, name_start, name_size
            cell["number"] = numbers[np.uint64(number_at + first + i)] if number_at >= 0 else np.nan
            if string_at >= 0:
                start = offsets[np.uint64(string_at + first + i)]
                size = offsets[np.uint64(string_at + first + i + 1)] - start
                cell["start"], cell["size"] = start, size
                cell["key"] = hash_bytes(key, data, start, size)
            else:
                cell["size"] = 0


def _bytes_in(strings: Any) -> int:
    return getattr(strings.buffers()[2], "size", 0)


def column_names(frame: Any) -> list[Hashable]:
    names = frame.columns.tolist() if _is_pandas(frame) else frame.column_names
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}")
    return names


class FrameBatch:
    """A data frame as a `Batch`. Columns outside `wanted` are never touched."""

    def __init__(
        self, frame: Any, spelled: frozenset[Hashable], wanted: Container[Hashable] | None = None
    ) -> None:
        if not _is_pandas(frame) and not isinstance(frame, pa.Table):
            frame = pa.table(frame)
        self._rows = len(frame)
        self._columns: list[_Column] = []
        packed_names = []
        for j, name in enumerate(column_names(frame)):
            if wanted is not None and name not in wanted:
                continue
            packed_names.append(pack_name(name))
            if _is_pandas(frame):
                column = _from_pandas(name, frame[name], name in spelled)
            else:
                column = _from_arrow(name, _contiguous(frame.column(j)), name in spelled)
            if column.strings is not None and _bytes_in(column.strings) > LARGEST_VALUE:
                check_size(name, pc.max(pc.binary_length(column.strings)).as_py() or 0)
            self._columns.append(column)
        self.width = len(self._columns)
        self._names = pa.array(packed_names, _BYTES)

    def __len__(self) -> int:
        return self._rows

    def numbers(self) -> Iterator[tuple[Hashable, Array]]:
        """Each column that holds a number, with NaN where it holds none."""
        for name, column in zip(self._names.to_pylist(), self._columns, strict=True):
            if column.numbers is not None and column.numbers.null_count < self._rows:
                yield unpack_name(name), column.numbers.to_numpy(zero_copy_only=False)

    def chunks(self) -> Iterator[Chunk]:
        # Blocks bound the copy that joins the columns' buffers.
        size = sum(c.strings.nbytes for c in self._columns if c.strings is not None)
        blocks = 1 + max(
            self._rows * len(self._columns) // _CELLS_PER_BLOCK, size // _BYTES_PER_BLOCK
        )
        step = max(self._rows // blocks + 1, min(1024, _BYTES_PER_BLOCK * self._rows // (size + 1)))
        for start in range(0, self._rows, step):
            yield from self._block(start, min(step, self._rows - start))

    def _block(self, start: int, rows: int) -> Iterator[Chunk]:
        width = len(self._columns)
        strings, numbers = [self._names], [pa.array([], pa.float64())]
        places = []
        for column in self._columns:
            string_at = number_at = -1
            if column.strings is not None:
                string_at = width + (len(strings) - 1) * rows
                strings.append(column.strings.slice(start, rows))
            if column.numbers is not None:
                number_at = (len(numbers) - 1) * rows
                numbers.append(column.numbers.slice(start, rows))
            places.append((string_at, number_at))
        data, offsets = string_buffers(pa.concat_arrays(strings))
        floats = pa.concat_arrays(numbers).to_numpy(zero_copy_only=False)
        floats.flags.writeable = False  # One type for the kernel, copied or not.
        layout = np.array(places, _PLACE)
        step = min(rows, max(8, CELLS_PER_CHUNK // max(1, width)))
        # Three in turn: one being filled, one waiting and one being read.
        buffers = itertools.cycle(
            [np.empty((step, width), CELL) for _ in range(1 + 2 * (rows > step))]
        )
        bounds = np.arange(step + 1) * width
        for first in range(0, rows, step):
            count, cells = min(step, rows - first), next(buffers)
            _fill(cells[:count], data, offsets, floats, layout, first)
            yield Chunk(data, cells.reshape(-1), bounds[: count + 1])
