"""Pearson's χ² of each feature against the class."""

from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import kernel
from nbstream.arrays import Array


class Scores(NamedTuple):
    """One element for each feature. With no degrees of freedom, χ² and z are 0."""

    features: Array
    chi2: Array
    df: Array
    z: Array
    # The number of records outside the feature's commonest level; χ² needs some.
    variety: Array

    def take(self, places: Array) -> Self:
        return type(self)(*(field[places] for field in self))


def standardised(chi2: Array, df: Array) -> Array:
    """Fisher's z, on which features with different numbers of levels compare."""
    return np.where(df > 0, np.sqrt(2 * chi2) - np.sqrt(np.abs(2 * df - 1)), 0.0)


@kernel
def pearson(
    table: Array, totals: Array, records: Array, owners: Array, features: int, rows: float
) -> tuple[Array, Array, Array]:
    """χ², df and variety of each feature.

    Row i of `table` holds a level of feature `owners[i]`, by class, from `records[i]` records.
    Records that hold none of a feature's levels make one more level: its absence.
    """
    classes, whole = len(totals), totals.sum()
    present = np.zeros((features, classes))
    chi2, held, df = np.zeros(features), np.zeros(features), np.zeros(features, np.int64)
    variety = np.full(features, rows)
    level = np.empty(classes)
    for at in range(len(table) + features):
        is_absence = at >= len(table)
        feature = at - len(table) if is_absence else owners[at]
        count = rows - held[feature] if is_absence else records[at]
        size = 0.0
        for label in range(classes):
            level[label] = (
                totals[label] - present[feature, label] if is_absence else table[at, label]
            )
            present[feature, label] += level[label]
            size += level[label]
        if count <= 1e-12 * rows or size <= 0:
            continue
        held[feature] += count
        df[feature] += 1
        variety[feature] = min(variety[feature], rows - count)
        for label in range(classes):
            expected = size * totals[label] / whole
            if expected > 0:
                chi2[feature] += (level[label] - expected) ** 2 / expected
    seen_classes = int(np.count_nonzero(totals))
    for feature in range(features):
        df[feature] = max(0, df[feature] - 1) * max(0, seen_classes - 1)
        if not df[feature]:
            chi2[feature] = 0.0
    return chi2, df, variety
