"""NumPy arrays and SciPy sparse matrices as batches. A column is named by its position."""

import sys
from collections.abc import Hashable, Iterator, Set
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.inputs.cells import CELLS_WORTH_A_THREAD, Chunk
from nbstream.inputs.frames import FrameBatch
from nbstream.inputs.roles import Roles

_CELLS_AT_ONCE = 1 << 24


def is_sparse(X: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # If it was never imported, X is not one.
    return sparse is not None and sparse.issparse(X)


def is_matrix(X: Any) -> bool:
    return (isinstance(X, np.ndarray) or is_sparse(X)) and X.ndim == 2


def unmasked(X: Any) -> Array:
    """A plain array, with a gap wherever X is masked."""
    if not np.ma.isMaskedArray(X) or not np.ma.is_masked(X):
        return np.asarray(X)
    return np.where(X.mask, np.nan if X.dtype.kind == "f" else np.array(None), X.data)


class MatrixBatch:
    """A sparse matrix's unstored cells are zeros, so it is made dense a few rows at a time."""

    def __init__(self, X: Any, roles: Roles, wanted: Set[Hashable] | None) -> None:
        self._names = [j for j in range(X.shape[1]) if wanted is None or j in wanted]
        self.width = len(self._names)
        self.is_large = X.shape[0] * self.width > CELLS_WORTH_A_THREAD
        self._X, self._roles = X.tocsr() if is_sparse(X) else unmasked(X), roles
        # Any value of an array of objects may be refused, and that must be before any is learnt.
        may_be_refused = self._X.dtype.kind not in "biuf" or roles.time
        self._whole = self._rows(0, len(self)) if may_be_refused else None

    def __len__(self) -> int:
        return self._X.shape[0]

    def _rows(self, start: int, stop: int) -> FrameBatch:
        import pandas as pd

        block: Any = self._X[start:stop, self._names]
        block = block.toarray() if is_sparse(block) else block
        return FrameBatch(pd.DataFrame(block, columns=self._names), self._roles)

    def chunks(self) -> Iterator[Chunk]:
        if self._whole is not None:
            yield from self._whole.chunks()
            return
        step = 1 + _CELLS_AT_ONCE // max(1, len(self._names))
        for start in range(0, len(self), step):
            yield from self._rows(start, start + step).chunks()
