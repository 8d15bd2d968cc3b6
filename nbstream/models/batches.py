"""Batches in, and answers out in the caller's own kind of frame."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from nbstream.errors import InputError
from nbstream.inputs.cells import Batch, Chunk
from nbstream.inputs.records import RecordBatch
from nbstream.models.engine import Answers


class Prepared:
    """A batch whose chunks have all been made."""

    is_large = False

    def __init__(self, batch: Batch, chunks: Iterable[Chunk], spelled: frozenset[Hashable]) -> None:
        self._rows, self.width, self._chunks = len(batch), batch.width, list(chunks)
        self.spelled = spelled

    def __len__(self) -> int:
        return self._rows

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._chunks)


def read_batch(
    X: Any, spelled: frozenset[Hashable], wanted: Callable[[], Set[Hashable]] | None = None
) -> Batch:
    """A frame's columns are read only if they are among those that `wanted` gives."""
    if isinstance(X, Prepared):
        if X.spelled is not spelled:  # The same object, since text and ids are read differently.
            raise InputError("X was prepared by another model")
        return X
    if isinstance(X, list | tuple):
        return RecordBatch(X, spelled)
    from nbstream.inputs.frames import FrameBatch
    from nbstream.inputs.matrices import MatrixBatch, is_matrix

    if is_matrix(X):
        return MatrixBatch(X, spelled, wanted and wanted())
    if not hasattr(X, "__arrow_c_stream__") or not hasattr(X, "columns"):
        raise InputError(
            "X must be a pandas, polars or Arrow frame, a 2-D array or a list of dicts, "
            f"not {type(X).__name__}"
        )
    return FrameBatch(X, spelled, wanted and wanted())


def _library(X: Any) -> str:
    known = {base.__module__.partition(".")[0] for base in type(X).__mro__}
    return next((name for name in ("polars", "pyarrow") if name in known), "pandas")


def _index(X: Any) -> Any:
    return X.index if hasattr(X, "iloc") else None


def as_frame(answers: Answers, like: Any) -> Any:
    """A column for each class. polars and Arrow only allow strings as column names."""
    proba, classes, library = answers.proba, answers.classes, _library(like)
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


def as_labels(answers: Answers, like: Any) -> Any:
    """The class decided on for each row; None before any has been taught."""
    places, labels, library = answers.choices.clip(0), answers.classes or [None], _library(like)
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
