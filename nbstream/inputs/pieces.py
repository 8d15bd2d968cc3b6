"""A column of a frame as Arrow buffers that `fill` can read."""

import contextlib
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbstream.arrays import Array
from nbstream.errors import InputError
from nbstream.inputs.cells import LARGEST_VALUE, LIST_START, NEXT_TAG
from nbstream.inputs.filling import LAYOUT
from nbstream.inputs.nested import check_length
from nbstream.inputs.parsing import any_combining_marks
from nbstream.inputs.roles import Roles
from nbstream.inputs.tables import is_pandas, python_values
from nbstream.inputs.values import cell_value, check_size

_BYTES = pa.large_binary()
_STRING_OR_NUMBER = pa.sparse_union([pa.field("0", pa.string()), pa.field("1", pa.float64())])
_WORTH_A_PIECE = 1 << 16  # Bytes. Smaller ones are quicker to copy together.


class Piece(NamedTuple):
    """Some consecutive rows. With `codes`, the others are levels, and row i holds `codes[i]`."""

    strings: Any = None
    numbers: Any = None
    codes: Any = None

    def rows(self) -> int:
        return len(next(part for part in self[::-1] if part is not None))

    def layout(self, first: int) -> Array:
        """Moved back, so that its first row has the number `first`. It must outlive the result."""
        layout, moved = np.zeros((), LAYOUT), first if self.codes is None else 0
        if self.strings is not None:
            data, offsets = string_buffers(self.strings)
            layout["data"], layout["size"] = data.ctypes.data, len(data)
            layout["offsets"] = offsets.ctypes.data - moved * offsets.itemsize
            layout["offset_size"] = offsets.itemsize
            layout["longest"] = 0 if self.codes is None else np.diff(offsets).max(initial=0)
        if self.numbers is not None:
            layout["numbers"] = _address(self.numbers, -moved)
        if self.codes is not None:
            layout["codes"] = _address(self.codes, -first)
            layout["code_size"] = self.codes.type.byte_width
        return layout

    def numbers_by_row(self) -> Array:
        if self.numbers is None:
            return np.full(self.rows(), np.nan)
        return self.numbers.to_numpy()[... if self.codes is None else self.codes.to_numpy()]

    def checked(self, name: Hashable) -> Self:
        """With a gap as an empty string or NaN."""
        strings, numbers, codes = self
        if strings is not None:
            strings = strings.fill_null("") if strings.null_count else strings
            if len(string_buffers(strings)[0]) > LARGEST_VALUE:
                check_size(name, pc.max(pc.binary_length(strings)).as_py() or 0)
        if numbers is not None and numbers.null_count:
            numbers = numbers.fill_null(np.nan)
        return type(self)(strings, numbers, codes)


def _address(array: Any, at: int) -> int:
    return array.buffers()[1].address + (array.offset + at) * array.type.byte_width


def _from_objects(name: Hashable, objects: list[Any], roles: Roles) -> Piece:
    values = [cell_value(name, value, roles) for value in objects]
    return Piece(
        pa.array([value if type(value) is bytes else None for value in values], _BYTES),
        pa.array([value if type(value) is float else None for value in values], pa.float64()),
    )


def _from_times(array: Any) -> Piece:
    """As `as_text` writes them. It raises for nanoseconds, which that writes another way."""
    text = array.cast(pa.timestamp("us", array.type.tz)).cast(pa.large_string())
    text = pc.replace_substring(pc.binary_replace_slice(text, 10, 11, "T"), ".000000", "")
    if array.type.tz not in (None, "UTC"):
        text = pc.replace_substring(pc.binary_replace_slice(text, -2, -2, ":"), "+00:00", "Z")
    return Piece(strings=text)


def _from_tags(name: Hashable, array: Any) -> Piece:
    """Lists of strings with no gaps, as `cell_value` joins them."""
    check_length(name, pc.max(pc.list_value_length(array)).as_py() or 0)
    start, between, nothing = (pa.scalar(own, _BYTES) for own in (LIST_START, NEXT_TAG, b""))
    tags = pc.binary_join(array.cast(pa.large_list(_BYTES)), between)
    return Piece(strings=pc.binary_join_element_wise(start, tags, nothing))


def _is_composed(strings: Any) -> bool:
    """Whether these are strings with no combining marks. None has a first byte below CC."""
    if strings.type not in (pa.string(), pa.large_string()):
        return False
    data, offsets = string_buffers(strings)
    data = data[offsets[0] : offsets[-1]]
    return data.max(initial=0) < 0xCC or not any_combining_marks(data, 0, len(data))


def _from_dictionary(name: Hashable, array: Any, roles: Roles) -> Piece:
    levels, codes = array.dictionary, array.indices
    levels = levels.cast(pa.large_string()) if levels.type == pa.string_view() else levels
    if len(levels) > len(codes) or pa.types.is_nested(levels.type) or hasattr(levels, "indices"):
        return _from_arrow(name, levels.take(codes), roles)
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(len(levels))
        levels = pa.concat_arrays([levels, pa.nulls(1, levels.type)])
    low, high = (end.as_py() or 0 for end in pc.min_max(codes).values())
    if len(codes) and not 0 <= low <= high < len(levels):
        raise InputError(f"feature {name!r} has a code that is none of its categories")
    return _from_arrow(name, levels, roles)._replace(codes=codes)


def _from_arrow(name: Hashable, array: Any, roles: Roles) -> Piece:
    kind, types, as_strings = array.type, pa.types, name in roles.strings
    if types.is_dictionary(kind):
        return _from_dictionary(name, array, roles)
    if kind == pa.string_view():
        return _from_arrow(name, array.cast(pa.large_string()), roles)
    if types.is_timestamp(kind):
        with contextlib.suppress(pa.ArrowInvalid):
            return _from_times(array)
    elif name in roles.time:
        pass
    elif _is_composed(array):
        return Piece(strings=array)
    elif kind == _STRING_OR_NUMBER and not as_strings and _is_composed(array.field(0)):
        is_number = np.frombuffer(array.buffers()[1], bool, len(array), array.offset)
        return Piece(array.field(0), pc.if_else(is_number, array.field(1), None))
    elif kind in (pa.bool_(), pa.date32()) or (as_strings and types.is_integer(kind)):
        return Piece(strings=array.cast(pa.large_string()))
    elif not as_strings and (types.is_integer(kind) or types.is_floating(kind)):
        return Piece(numbers=array.cast(pa.float64(), safe=False))
    elif types.is_list(kind) or types.is_large_list(kind):
        if not (tags := array.flatten()).null_count and _is_composed(tags):
            return _from_tags(name, array)
    elif getattr(kind, "extension_name", "").startswith("pandas."):  # Intervals and periods.
        return _from_objects(name, array.to_pandas().tolist(), roles)
    return _from_objects(name, python_values(array), roles)


def pieces_of(name: Hashable, column: Any, roles: Roles) -> list[Piece]:
    """From a pandas series or an Arrow array that has some rows, and holds no dicts."""
    if is_pandas(column):
        try:
            column = pa.array(column, pa.large_string() if column.dtype == object else None)
        except (pa.ArrowException, UnicodeError, TypeError):
            return [_from_objects(name, column.tolist(), roles).checked(name)]
    arrays = getattr(column, "chunks", [column])
    if len(arrays) > 1 and column.nbytes < _WORTH_A_PIECE * len(arrays):
        if column.type == pa.string():  # Together they may be more than its offsets can reach.
            column = column.cast(pa.large_string())
        arrays = [column.combine_chunks()]
    return [_from_arrow(name, array, roles).checked(name) for array in arrays if len(array)]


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
