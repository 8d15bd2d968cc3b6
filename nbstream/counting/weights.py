"""How far to trust each table and each column, learnt by following the log-loss."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream.arrays import Array, resized, with_room
from nbstream.counting.tables import TABLES
from nbstream.jit import inlined

# The shared weights: one for each table, the log prior, and how the recent prior differs.
PRIOR, RECENT_PRIOR = TABLES, TABLES + 1
SHARED = TABLES + 2
_AT_FIRST = (0.5, 0.5, 0.0, 0.0, 1.0, 0.0)

_DOUBT = 0.1  # The shared weights' variance before any record.
_WANDER = 1e-6  # The variance that each record adds, so that they never stop adapting.
_OFFSET_RATE = 0.2
_SLOPE_RATE = 0.5
_BIAS_RATE = 0.1
# Squared gradients fade too, or a long stream would stop adapting.
_SQUARES_KEPT = np.float32(0.999)


class Weights(NamedTuple):
    """The last number along each of the last three arrays is AdaGrad's sum of squares."""

    shared: Array  # SHARED
    doubt: Array  # SHARED × SHARED: their covariance
    offsets: Array  # column × (TABLES + 1)
    slopes: Array  # column × class × 2: for a number's z, since bins alone are coarse
    biases: Array  # class × 2

    @classmethod
    def fresh(cls) -> Self:
        return cls(
            np.array(_AT_FIRST),
            np.eye(SHARED) * _DOUBT,
            np.zeros((0, TABLES + 1), np.float32),
            np.zeros((0, 0, 2), np.float32),
            np.zeros((0, 2), np.float32),
        )

    def with_class(self) -> Self:
        classes = len(self.biases) + 1
        return self._replace(
            slopes=resized(self.slopes, classes, axis=1), biases=resized(self.biases, classes)
        )

    def with_room(self, columns: int) -> Self:
        return self._replace(
            offsets=with_room(self.offsets, columns), slopes=with_room(self.slopes, columns)
        )

    def loosen(self) -> None:
        """Take large steps again, as at the start."""
        self.doubt[:] += np.eye(SHARED) * _DOUBT / 10
        for weights in self.offsets, self.slopes, self.biases:
            weights[..., -1] = 0

    def subset(self, columns: Array | slice) -> Self:
        return self._replace(offsets=self.offsets[columns], slopes=self.slopes[columns])


@inlined
def _adagrad(pair: Array, gradient: Any, rate: Any) -> None:
    pair[1] = pair[1] * _SQUARES_KEPT + gradient * gradient + np.float32(1e-12)
    pair[0] -= rate * gradient / np.sqrt(pair[1] + np.float32(1))


@inlined
def _newton(weights: Weights, gradient: Array, direction: Array) -> None:
    """An online Newton step. The tables nearly agree, which stalls a first-order method."""
    doubt = weights.doubt
    curvature = 1.0
    for i in range(SHARED):
        total = 0.0
        for j in range(SHARED):
            total += doubt[i, j] * gradient[j]
        direction[i] = total
        curvature += total * gradient[i]
    # Rounding could make the curvature negative once the doubt is nearly singular.
    step = 1 / max(curvature, 1.0)
    for i in range(SHARED):
        weights.shared[i] -= step * direction[i]
        for j in range(SHARED):
            doubt[i, j] -= step * (direction[i] * direction[j])
        doubt[i, i] += _WANDER if doubt[i, i] < _DOUBT else 0.0


@inlined
def follow_loss(weights: Weights, sheet: Any, label: int, weight: float, errors: Array) -> None:
    """One step down the log-loss of the record on the sheet."""
    classes, used = len(sheet.proba), sheet.used[0]
    prior = shift = 0.0
    for other in range(classes):
        error = (sheet.proba[other] - (other == label)) * weight
        errors[other] = error if abs(error) > 1e-9 else 0.0
        prior += error * sheet.priors[other, 0]
        shift += error * sheet.priors[other, 1]
        _adagrad(weights.biases[other], errors[other], np.float32(_BIAS_RATE))

    speaking, previous = 0, -1
    for at in range(used):
        if sheet.witnesses[at]["scale"] and sheet.witnesses[at]["column"] != previous:
            speaking, previous = speaking + 1, sheet.witnesses[at]["column"]
    # Many columns stepping together would overshoot.
    damping = np.float32(1 / math.sqrt(max(speaking, 1)))

    t0 = t1 = t2 = t3 = 0.0
    at = 0
    while at < used:
        column = sheet.witnesses[np.uint64(at)]["column"]
        g0 = g1 = g2 = g3 = z = heard = np.float32(0)
        while at < used and sheet.witnesses[np.uint64(at)]["column"] == column:
            witness = sheet.witnesses[np.uint64(at)]
            for other in range(classes):
                pull = errors[other] * witness["scale"]
                e = sheet.evidence[np.uint64((at * classes + other) * TABLES) :]
                g0, g1 = g0 + pull * e[0], g1 + pull * e[1]
                g2, g3 = g2 + pull * e[2], g3 + pull * e[3]
            z, heard = witness["z"], heard + witness["scale"]
            at += 1
        if not heard:
            continue
        t0, t1, t2, t3 = t0 + g0, t1 + g1, t2 + g2, t3 + g3
        own = weights.offsets[column]
        squares = np.float32(0.25) * (g0 * g0 + g1 * g1 + g2 * g2 + g3 * g3) + np.float32(1e-12)
        squares += own[TABLES] * _SQUARES_KEPT
        rate = np.float32(_OFFSET_RATE) * damping / np.sqrt(squares + np.float32(1))
        own[0], own[1] = own[0] - rate * g0, own[1] - rate * g1
        own[2], own[3] = own[2] - rate * g2, own[3] - rate * g3
        own[TABLES] = squares
        if z:
            for other in range(classes):
                pair = weights.slopes[column, other]
                _adagrad(pair, errors[other] * z, np.float32(_SLOPE_RATE) * damping)

    gradient = sheet.gradient[0]
    gradient[0], gradient[1], gradient[2], gradient[3] = t0, t1, t2, t3
    gradient[PRIOR], gradient[RECENT_PRIOR] = prior, shift
    _newton(weights, gradient, sheet.gradient[1])
