"""A numeric column's mean and squared deviations for each class."""

import math

from nbstream._native.jit import inlined
from nbstream.arrays import Array

MEAN, SQUARES = range(2)
_ROUNDING = 1e-12


@inlined
def absorb(moments: Array, count: float, weight: float, mean: float, squares: float) -> None:
    """Add a group of numbers to `count` others, by Chan's update. A negative weight removes one."""
    total = count + weight
    if count <= 0 or total <= 0:
        moments[MEAN], moments[SQUARES] = (mean, squares) if total > 0 else (0.0, 0.0)
        return
    gap = mean - moments[MEAN]
    moments[MEAN] += gap * (weight / total)
    left = moments[SQUARES] + squares + gap * gap * (weight * count / total)
    moments[SQUARES] = left if left > _ROUNDING * moments[SQUARES] else 0.0


@inlined
def pooled(moments: Array, counts: Array) -> tuple[float, float, float, float]:
    """The column's count and mean, and its squares within and between the classes."""
    count = mean = within = between = 0.0
    for label in range(len(counts)):
        if counts[label] > 0:
            gap = moments[label, MEAN] - mean
            share = counts[label] / (count + counts[label])
            mean += gap * share
            between += gap * gap * count * share
            count += counts[label]
            within += moments[label, SQUARES]
    return count, mean, within, between


@inlined
def add_log_densities(
    moments: Array, counts: Array, number: float, scores: Array, spare: Array
) -> None:
    count, overall_mean, within, between = pooled(moments, counts)
    if (within + between) / count <= (_ROUNDING * overall_mean) ** 2:
        return
    best = -math.inf
    for label in range(len(counts)):
        if counts[label] > 0:
            mean, variance = moments[label, MEAN], moments[label, SQUARES] / counts[label]
            if variance <= (_ROUNDING * mean) ** 2:
                # A class with no spread yet borrows one record's worth from the column.
                variance = (within if within > 0 else between) / count / (counts[label] + 1)
        else:
            mean, variance = overall_mean, (within + between) / count
        variance = max(variance, 1e-300)
        spare[label] = -0.5 * (math.log(variance) + min((number - mean) ** 2 / variance, 1e250))
        best = max(best, spare[label])
    for label in range(len(counts)):
        scores[label] += spare[label] - best  # A far-off number must not drown the other columns.
