"""Batches in, and answers out in the caller's own kind of frame."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from nbstream.errors import InputError
from nbstream.inputs.cells import Batch, Chunk
from nbstream.inputs.counts import sparse_parts, sparse_records
from nbstream.inputs.nested import with_ancestors
from nbstream.inputs.records import RecordBatch
from nbstream.inputs.roles import Roles
from nbstream.models.engines.base import Answers


class Prepared:
    """A batch whose chunks have all been made, from `X`, for the model that has this `owner`."""

    is_large = False

    def __init__(
        self, X: Any, batch: Batch, chunks: Iterable[Chunk], roles: Roles, owner: object
    ) -> None:
        self._rows, self.width, self._chunks = len(batch), batch.width, list(chunks)
        self.X, self.roles, self.owner = X, roles, owner

    def __len__(self) -> int:
        return self._rows

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._chunks)


def is_frame(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")


def names_in(X: Any) -> list[Hashable]:
    """The columns of a frame or a matrix."""
    return list(getattr(X, "column_names", X.columns) if is_frame(X) else range(X.shape[1]))


def _counted(X: Any, roles: Roles) -> list[dict[Any, Any]]:
    """A frame or a matrix as records, for a model of word counts."""
    from scipy.sparse import csr_array

    from nbstream.inputs.matrices import unmasked
    from nbstream.inputs.tables import flat_table, records_of

    if parts := sparse_parts(X):
        return sparse_records(*parts, roles)
    if is_frame(X):
        return records_of(flat_table(X, roles.ignore))
    if (values := unmasked(X)).dtype.kind in "iuf":
        return sparse_records(csr_array(values), names_in(X), roles)
    return [dict(enumerate(row)) for row in values.tolist()]


def read_batch(X: Any, roles: Roles, wanted: Callable[[], Set[Hashable]] | None = None) -> Batch:
    """A frame's columns are read only if they are among those that `wanted` gives."""
    if isinstance(X, Prepared):
        return X if X.roles is roles else read_batch(X.X, roles, wanted)
    if isinstance(X, list | tuple):
        return RecordBatch(X, roles)
    from nbstream.inputs.frames import FrameBatch
    from nbstream.inputs.matrices import MatrixBatch, is_matrix
    from nbstream.inputs.tables import flat_table

    if not is_matrix(X) and not is_frame(X):
        raise InputError(
            "X must be a pandas, polars or Arrow frame, a 2-D array or a list of dicts, "
            f"not {type(X).__name__}"
        )
    if roles.counts:
        return RecordBatch(_counted(X, roles), roles)
    names = wanted and wanted()
    if is_matrix(X):
        return MatrixBatch(X, roles, names)
    flat = flat_table(X, roles.ignore, names)
    return RecordBatch(flat, roles) if isinstance(flat, list) else FrameBatch(flat, roles, names)


def check_overlap(X: Any, known: list[Hashable]) -> None:
    """A table with none of a model's columns would get the prior for every row.

    Dicts are let through, since each may have keys of its own.
    """
    names = [] if isinstance(X, list | tuple | Prepared) else names_in(X)
    if known and names and set(with_ancestors(known)).isdisjoint(names):
        raise InputError(
            f"X has none of the model's columns: it has {str(names[:5])[1:-1]}, and the model "
            f"knows {str(known[:5])[1:-1]}; give a frame with the names that were learnt"
        )


def check_alignment(X: Any, y: Any, w: Any) -> None:
    """Rows are paired by position, which is wrong if a shuffle has moved only some of them."""
    index = _index(X.X if isinstance(X, Prepared) else X)
    for name, other in ("y", _index(y)), ("w", _index(w)):
        if index is None or other is None or len(index) != len(other) or index.equals(other):
            continue
        if index.isin(other).all() and other.isin(index).all():
            raise InputError(
                f"X and {name} have the same index in different orders; give {name}.loc[X.index] "
                f"to pair them by index, or {name}.to_numpy() to pair them by position"
            )


def sorted_places(classes: Sequence[Hashable]) -> list[int]:
    """The order of sorted classes. Labels of several types have their numbers first."""
    labels: Sequence[Any] = classes
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        keys = [(0, y, "") if isinstance(y, int | float) else (1, 0, repr(y)) for y in labels]
        return sorted(range(len(keys)), key=keys.__getitem__)


def _library(X: Any) -> str:
    known = {base.__module__.partition(".")[0] for base in type(X).__mro__}
    return next((name for name in ("polars", "pyarrow") if name in known), "pandas")


def _index(X: Any) -> Any:
    return X.index if hasattr(X, "iloc") else None


def as_frame(answers: Answers, like: Any) -> Any:
    """A column for each class, in sorted order. polars and Arrow name columns only by strings."""
    order, library = sorted_places(answers.classes), _library(like)
    proba, classes = answers.proba[:, order], [answers.classes[place] for place in order]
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
