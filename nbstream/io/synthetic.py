"""The simulation of Kim, Choi and Park (2015): 50 features carry signal, and the rest none."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nbstream.arrays import Array

# The paper's Table 3.1: tenths of P(level | class), for five groups of ten features.
_TENTHS = np.array(
    [
        [[2, 3, 5], [5, 3, 2]],
        [[4, 2, 4], [3, 4, 3]],
        [[3, 5, 2], [1, 5, 4]],
        [[2, 2, 6], [2, 6, 2]],
        [[3, 3, 4], [3, 4, 3]],
    ]
).repeat(10, axis=0)


class Regime(NamedTuple):
    X: pa.Table
    y: Array
    signal: set[str]


def draw(rng: np.random.Generator, rows: int, features: int) -> tuple[Array, Array, Array]:
    """Levels 0 to 2 by row and column, the labels, and the 50 columns that carry signal."""
    y = rng.integers(2, size=rows)
    levels = rng.integers(3, size=(features, rows), dtype=np.int8)
    carriers = rng.choice(features, len(_TENTHS), replace=False)
    for column, tenths in zip(carriers, _TENTHS, strict=True):
        urns = np.array([np.repeat(range(3), share) for share in tenths])
        levels[column] = urns[y, rng.integers(10, size=rows)]
    return levels.T, y, carriers


def regime(rng: np.random.Generator, rows: int, features: int) -> Regime:
    """The same as a table of letters. Another call moves the signal."""
    levels, y, carriers = draw(rng, rows, features)
    letters = pa.array(["a", "b", "c"])
    X = pa.table({f"x{j}": letters.take(codes) for j, codes in enumerate(levels.T)})
    return Regime(X, y, {f"x{j}" for j in carriers})
