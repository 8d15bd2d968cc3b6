"""Seeded inputs for the benchmarks."""

import numpy as np
import pyarrow as pa


def categorical_table(rows: int, columns: int = 20, seed: int = 0) -> pa.Table:
    """Columns of 2 to 1,000 skewed levels and a `label`. Every column bears on the label."""
    rng = np.random.default_rng(seed)
    score, table = np.zeros(rows), {}
    for column, levels in enumerate(np.geomspace(2, 1000, columns).astype(int)):
        codes = (levels * rng.random(rows) ** 2).astype(int)
        score += rng.normal(0, 0.6, levels)[codes]
        table[f"c{column}"] = pa.array([f"v{level}" for level in range(levels)]).take(codes)
    is_yes = score - score.mean() + rng.logistic(size=rows) > 0
    return pa.table({**table, "label": pa.array(["no", "yes"]).take(is_yes.astype(int))})


def numeric_table(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.normal(0, 2 / columns**0.5, (classes, columns))[y] + rng.normal(
        size=(rows, columns)
    ), y
