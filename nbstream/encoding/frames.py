"""pandas, polars and Arrow frames to cells, by way of Arrow's buffers."""

from collections import Counter
from collections.abc import Container, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream.arrays import Array, pooled
from nbstream.encoding.cells import (
    BYTES_PER_CHUNK,
    CELLS_PER_CHUNK,
    CELLS_WORTH_A_THREAD,
    LARGEST_VALUE,
    Chunk,
)
from nbstream.encoding.filling import LAYOUT, bytes_needed, fill
from nbstream.encoding.values import check_size, pack_name, plain, unpack_name
from nbstream.errors import InputError

_BYTES = pa.large_binary()
_STRING_OR_NUMBER = pa.sparse_union([pa.field("0", pa.string()), pa.field("1", pa.float64())])


class _Column(NamedTuple):
    """With `codes`, the others are levels, and row i holds level `codes[i]`."""

    strings: Any = None
    numbers: Any = None
    codes: Any = None

    def layout(self) -> tuple[int, ...]:
        fields = list(np.zeros((), LAYOUT).item())
        if self.strings is not None:
            data, offsets = string_buffers(self.strings)
            longest = np.diff(offsets).max(initial=0) if self.codes is not None else 0
            fields[:5] = data.ctypes.data, len(data), offsets.ctypes.data, offsets.itemsize, longest
        if self.numbers is not None:
            fields[5] = _first(self.numbers)
        if self.codes is not None:
            fields[6:] = _first(self.codes), self.codes.type.byte_width
        return tuple(fields)

    def without_nulls(self) -> "_Column":
        strings, numbers, codes = self
        if strings is not None and strings.null_count:
            strings = strings.fill_null("")
        if numbers is not None and numbers.null_count:
            numbers = numbers.fill_null(np.nan)
        return _Column(strings, numbers, codes)


def _first(array: Any) -> int:
    return getattr(array.buffers()[1], "address", 0) + array.offset * array.type.byte_width


def _is_pandas(frame: object) -> bool:
    return hasattr(frame, "iloc")


def _from_objects(name: Hashable, objects: list[Any], spelled: bool) -> _Column:
    values = [plain(name, value, spelled) for value in objects]
    return _Column(
        pa.array([value if type(value) is bytes else None for value in values], _BYTES),
        pa.array([value if type(value) is float else None for value in values], pa.float64()),
    )


def _from_dictionary(name: Hashable, array: Any, spelled: bool) -> _Column:
    levels, codes = array.dictionary, array.indices
    if len(levels) > len(codes) or pa.types.is_nested(levels.type) or hasattr(levels, "indices"):
        return _from_arrow(name, levels.take(codes), spelled)
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(len(levels))
        levels = pa.concat_arrays([levels, pa.nulls(1, levels.type)])
    low, high = (end.as_py() or 0 for end in pc.min_max(codes).values())
    if len(codes) and not 0 <= low <= high < len(levels):
        raise InputError(f"feature {name!r} has a code that is none of its categories")
    return _from_arrow(name, levels, spelled)._replace(codes=codes)


def _from_arrow(name: Hashable, array: Any, spelled: bool) -> _Column:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _from_dictionary(name, array, spelled)
    if kind == _STRING_OR_NUMBER and not spelled:
        is_number = np.frombuffer(array.buffers()[1], bool, len(array), array.offset)
        return _Column(array.field(0), pc.if_else(is_number, array.field(1), None))
    if kind in (pa.string(), pa.large_string()):
        return _Column(strings=array)
    if kind in (pa.string_view(), pa.bool_()) or (spelled and types.is_integer(kind)):
        return _Column(strings=array.cast(pa.large_string()))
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
    if array.num_chunks == 1:
        return array.chunk(0)
    # Together, short strings may be more than their offsets can reach.
    return (array.cast(pa.large_string()) if array.type == pa.string() else array).combine_chunks()


def string_buffers(strings: Any) -> tuple[Array, Array]:
    """The bytes and offsets of a string array, read-only, with nulls as empty strings."""
    if strings.null_count:
        strings = strings.fill_null("")
    _, offset_buffer, data_buffer = strings.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    size = 4 if strings.type == pa.string() else 8
    offsets = np.frombuffer(offset_buffer, f"i{size}", len(strings) + 1, size * strings.offset)
    data.flags.writeable = offsets.flags.writeable = False
    return data, offsets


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
            if (
                column.strings is not None
                and len(string_buffers(column.strings)[0]) > LARGEST_VALUE
            ):
                check_size(name, pc.max(pc.binary_length(column.strings)).as_py() or 0)
            self._columns.append(column.without_nulls())
        self.width = len(self._columns)
        self._names = packed_names
        # These are addresses, so `_columns` must outlive them.
        self._layouts = np.array([column.layout() for column in self._columns], LAYOUT)
        size = bytes_needed(self._layouts, 0, self._rows)
        self._step = max(
            1,
            min(CELLS_PER_CHUNK // max(1, self.width), BYTES_PER_CHUNK * self._rows // (size + 1)),
        )
        self.is_large = self._rows * CELLS_PER_CHUNK > CELLS_WORTH_A_THREAD * self._step

    def __len__(self) -> int:
        return self._rows

    def numbers(self) -> Iterator[tuple[Hashable, Array]]:
        """Each column that holds a number, with NaN where it holds none."""
        for name, column in zip(self._names, self._columns, strict=True):
            if column.numbers is not None:
                numbers = column.numbers.to_numpy()
                numbers = numbers if column.codes is None else numbers[column.codes.to_numpy()]
                if not np.isnan(numbers).all():
                    yield unpack_name(name), numbers

    def chunks(self) -> Iterator[Chunk]:
        names = np.frombuffer(b"".join(self._names), np.uint8)
        ends = np.cumsum([0, *map(len, self._names)], dtype=np.int64)
        first = 0
        while first < self._rows:
            rows = min(self._step, self._rows - first)
            while (size := bytes_needed(self._layouts, first, rows)) > LARGEST_VALUE and rows > 1:
                rows //= 2
            chunk = Chunk.sized(size + len(names), self.width, rows * self.width, rows, pooled)
            fill(chunk, names, ends, self._layouts, first)
            yield chunk
            first += rows
