"""Seeded inputs for the benchmarks."""

import numpy as np
import pyarrow as pa


def categorical_table(rows: int, columns: int = 20, classes: int = 2) -> pa.Table:
    """Columns of 2 to 1,000 skewed levels and a `label`. Every column bears on the label."""
    rng = np.random.default_rng(0)
    score, table = np.zeros((rows, classes - 1)), {}
    for column, levels in enumerate(np.geomspace(2, 1000, columns).astype(int)):
        codes = (levels * rng.random(rows) ** 2).astype(int)
        score += rng.normal(0, 0.6, (levels, classes - 1))[codes]
        table[f"c{column}"] = pa.array([f"v{level}" for level in range(levels)]).take(codes)
    score = np.column_stack([np.zeros(rows), score - score.mean(0)])
    y = (score + rng.gumbel(size=score.shape)).argmax(1)
    labels = pa.array(["no", "yes", *map("other{}".format, range(classes - 2))])
    return pa.table({**table, "label": labels.take(y)})


def numeric_table(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.normal(0, 2 / columns**0.5, (classes, columns))[y] + rng.normal(
        size=(rows, columns)
    ), y
