"""A whole frame made flat, before its columns are read one by one."""

import re
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from typing import Any

import pyarrow as pa

from nbstream.errors import InputError, RecordError
from nbstream.inputs.nested import flattened, is_list

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # As pandas stores one in Arrow and Parquet.


def is_pandas(frame: object) -> bool:
    return hasattr(frame, "iloc")


def column_names(frame: Any) -> list[Hashable]:
    """Of a pandas frame or an Arrow table. No two may be the same."""
    names = frame.columns.tolist() if is_pandas(frame) else frame.column_names
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {Counter(names).most_common(1)[0][0]!r}")
    return names


def python_values(column: Any) -> list[Any]:
    """A pandas or Arrow column as a list, with Arrow's maps as dicts."""
    if isinstance(getattr(getattr(column, "dtype", None), "pyarrow_dtype", None), pa.DataType):
        column = pa.array(column)
    return column.tolist() if is_pandas(column) else column.to_pylist(maps_as_pydicts="lossy")


def _type_has_keys(kind: Any) -> bool:
    if pa.types.is_struct(kind) or pa.types.is_map(kind):
        return True
    return hasattr(kind, "value_type") and _type_has_keys(kind.value_type)


def _value_has_keys(value: Any) -> bool:
    if is_list(value):  # A list in a list may hold anything.
        return any(isinstance(part, Mapping) or is_list(part) for part in value)
    return isinstance(value, Mapping)


def _series_has_keys(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    if column.dtype != object:
        return _type_has_keys(column.dtype.pyarrow_dtype)
    return infer_dtype(column).startswith("mixed") and any(map(_value_has_keys, column))


def _records(columns: dict[Any, list[Any]], ignored: Container[Hashable]) -> list[dict[Any, Any]]:
    records: list[dict[Any, Any]] = []
    try:
        for row in zip(*columns.values(), strict=True):
            records.append(flattened(dict(zip(columns, row, strict=True)), ignored))
    except InputError as error:
        raise RecordError(len(records), str(error)) from None
    return records


def records_of(flat: Any) -> list[dict[Any, Any]]:
    """What `flat_table` returns, as a list of dicts."""
    if isinstance(flat, list):
        return flat
    return _records({name: python_values(flat[name]) for name in column_names(flat)}, ())


def flat_table(
    frame: Any, ignored: Container[Hashable] = (), wanted: Container[Hashable] | None = None
) -> Any:
    """A pandas, polars or Arrow frame as a pandas frame, an Arrow table or a list of flat dicts.

    Structs become columns. The keys of maps and dicts may differ in every row, so a frame that
    has those becomes a list. Columns that are `ignored` or not `wanted` are never looked into.
    """

    def is_read(name: Hashable) -> bool:
        return name not in ignored and (wanted is None or name in wanted)

    if is_pandas(frame):
        kinds = zip(column_names(frame), frame.dtypes.tolist(), strict=True)
        has_keys = any(
            is_read(name)
            and (kind == "object" or hasattr(kind, "pyarrow_dtype"))
            and _series_has_keys(frame[name])
            for name, kind in kinds
        )
    elif any(str(kind) == "Object" for kind in getattr(frame, "dtypes", ())):
        # polars would give Arrow these objects' addresses.
        return _records({own.name: own.to_list() for own in frame if is_read(own.name)}, ignored)
    else:
        frame = frame if isinstance(frame, pa.Table) else pa.table(frame)
        while True:
            names = frame.column_names
            unread = [name for name in names if name in ignored or _UNNAMED_INDEX.fullmatch(name)]
            frame = frame.drop_columns(unread) if unread else frame
            if not any(map(pa.types.is_struct, frame.schema.types)):
                break
            frame = frame.flatten()
        kinds = zip(column_names(frame), frame.schema.types, strict=True)
        has_keys = any(_type_has_keys(kind) and is_read(name) for name, kind in kinds)
    if not has_keys:
        return frame
    read = filter(is_read, column_names(frame))
    return _records({name: python_values(frame[name]) for name in read}, ignored)
