"""Batches in, and answers out in the caller's own kind of frame."""

from collections.abc import Container, Hashable, Sequence
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.encoding.cells import Batch
from nbstream.encoding.records import RecordBatch
from nbstream.errors import InputError


def read_batch(
    X: Any, spelled: frozenset[Hashable], wanted: Container[Hashable] | None = None
) -> Batch:
    if isinstance(X, list | tuple):
        return RecordBatch(X, spelled)
    if not hasattr(X, "__arrow_c_stream__") or not hasattr(X, "columns"):
        raise InputError(
            f"X must be a pandas, polars or Arrow frame or a list of dicts, not {type(X).__name__}"
        )
    from nbstream.encoding.frames import FrameBatch

    return FrameBatch(X, spelled, wanted)


def _library(X: Any) -> str:
    known = {base.__module__.partition(".")[0] for base in type(X).__mro__}
    return next((name for name in ("polars", "pyarrow") if name in known), "pandas")


def _index(X: Any) -> Any:
    return None if isinstance(X, list | tuple) else X.index


def as_frame(proba: Array, classes: Sequence[Hashable], like: Any) -> Any:
    """A column for each class. polars and Arrow only allow strings as column names."""
    library = _library(like)
    if library == "pandas":
        import pandas as pd

        columns = pd.Index(classes, tupleize_cols=False, dtype=_label_dtype(classes))
        return pd.DataFrame(proba, _index(like), columns, copy=False)
    names = [str(label) for label in classes]
    if len(set(names)) < len(names):
        names = [repr(label) for label in classes]
    by_name = dict(zip(names, np.ascontiguousarray(proba.T), strict=True))
    if library == "polars":
        return type(like)(by_name)
    import pyarrow as pa

    return pa.table(by_name)


def _label_dtype(classes: Sequence[Hashable]) -> Any:
    """Left to itself, pandas would make floats of the labels 1 and 2.5."""
    return None if len({type(label) for label in classes}) == 1 else object


def as_labels(proba: Array, classes: Sequence[Hashable], like: Any) -> Any:
    """The likeliest class of each row; None before any has been taught."""
    places = proba.argmax(1) if classes else np.zeros(len(proba), np.int64)
    labels, library = list(classes) or [None], _library(like)
    if library == "pandas":
        import pandas as pd

        return (
            pd.Series(labels, dtype=_label_dtype(labels))
            .take(places)
            .set_axis(pd.RangeIndex(len(places)) if _index(like) is None else like.index)
        )
    if _label_dtype(labels) is object:
        raise InputError(f"a {library} column cannot hold labels of several types; use pandas")
    if library == "polars":
        return type(like)({"": labels}).to_series().gather(places)
    import pyarrow as pa

    return pa.array(labels).take(places)
