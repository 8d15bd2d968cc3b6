"""How far to trust each table and each column, and the steps that learn it from the log-loss.

There are two heads, each a full set of weights over the same counts. The population head ignores
the recent tables, and learns from replays and from records that come in mixed order, so the order
of the labels means nothing to it. The recent head learns from each record as it comes. A blend
combines their scores.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nbstream._native.calls import outlined
from nbstream._native.jit import borrow, inlined, unrolled
from nbstream._native.simd import double, load, root, single, store
from nbstream.arrays import Array, resized, with_room
from nbstream.counting.maths import likeliest
from nbstream.counting.tables import TABLES
from nbstream.streaming import constants as c

POPULATION_HEAD, RECENT_HEAD, PROMPT_BLEND = range(3)
HEADS = 2

# A head's inputs for one class: each table's evidence, the log prior, how the recent prior differs,
# and all that the columns' own offsets and slopes add, which is only noise on some streams.
PRIOR, RECENT_PRIOR, OFFSETS, SLOPES = range(TABLES, 2 * TABLES)
INPUTS = 2 * TABLES

# head × table: 1 if the head uses it.
TABLES_USED = np.array([[1, 1, 0, 0], [1, 1, 1, 1]], np.float32)
_TINY = np.float32(1e-12)  # Keeps AdaGrad's sums from fading into denormal numbers, which are slow.
_SQUARES_KEPT = np.float32(c.SQUARES_KEPT)


class Linear(NamedTuple):
    """Some linear models of INPUTS weights each, learnt by online Newton steps."""

    weights: Array  # model × INPUTS
    covariance: Array  # model × INPUTS × INPUTS
    prior_variance: Array  # model × INPUTS
    process_noise: Array  # model

    @classmethod
    def of(cls, starts: Any, variances: Any) -> Self:
        variances = np.array(variances)
        return cls(
            np.array(starts),
            variances[:, None] * np.eye(INPUTS),
            variances,
            np.full(len(starts), c.PROCESS_NOISE),
        )

    def loosen(self, model: int) -> None:
        """Take large steps again, as at the start."""
        self.covariance[model] += np.diag(self.prior_variance[model]) / 10


class Weights(NamedTuple):
    """A last or next-to-last axis of 2 holds a weight, and then AdaGrad's sum of squares for it."""

    linear: Linear  # The two heads, and the blend for prompt answers.
    offsets: Array  # column × head × 2 × table
    slopes: Array  # column × head × 2 × class: for a number's z, since bins alone are coarse
    biases: Array  # class × head × (for a record with no evidence, with some) × 2

    @classmethod
    def fresh(cls) -> Self:
        linear = Linear.of(
            [c.HEAD_START, c.HEAD_START, c.PROMPT_BLEND_START],
            [c.POPULATION_VARIANCE, c.RECENT_VARIANCE, c.BLEND_VARIANCE],
        )
        linear.process_noise[PROMPT_BLEND] = c.PROMPT_PROCESS_NOISE
        return cls(
            linear,
            np.zeros((0, HEADS, 2, TABLES), np.float32),
            np.zeros((0, HEADS, 2, 0), np.float32),
            np.zeros((0, HEADS, 2, 2), np.float32),
        )

    def with_class(self) -> Self:
        classes = len(self.biases) + 1
        return self._replace(
            slopes=resized(self.slopes, classes, axis=3), biases=resized(self.biases, classes)
        )

    def with_room(self, columns: int) -> Self:
        return self._replace(
            offsets=with_room(self.offsets, columns), slopes=with_room(self.slopes, columns)
        )

    def forget(self, head: int) -> None:
        """Put one head back as it was before its first record."""
        for own, first in zip(self.linear, self.fresh().linear, strict=True):
            own[head] = first[head]
        self.offsets[:, head] = self.slopes[:, head] = self.biases[:, head] = 0

    def subset(self, columns: Array | slice) -> Self:
        return self._replace(offsets=self.offsets[columns], slopes=self.slopes[columns])


@inlined
def evidence_at(term: int, label: int, classes: int) -> int:
    """Where the scratch's `evidence` has this term's tables. The first class has none."""
    return (term * (classes - 1) + label - 1) * TABLES


@inlined
def offsets_at(column: int, head: int) -> int:
    return (column * HEADS + head) * 2 * TABLES


@inlined
def slopes_at(column: int, head: int, classes: int) -> int:
    return (column * HEADS + head) * 2 * classes


@inlined
def _adagrad(weight: Any, squares: Any, gradient: Any, rate: Any) -> tuple[Any, Any]:
    """A weight and its sum of squares, after one step."""
    squares = squares * _SQUARES_KEPT + gradient * gradient + _TINY
    return weight - rate * gradient / np.sqrt(squares + np.float32(1)), squares


@inlined
def _times_covariance(covariance: Array, vector: Array, product: Array) -> float:
    """Sets `product`, and returns its dot product with `vector`."""
    head, tail = double(0), double(0)
    for i in range(INPUTS):
        head = head + load(covariance, i * INPUTS) * vector[i]
        tail = tail + load(covariance, i * INPUTS + TABLES) * vector[i]
    store(product, 0, head)
    store(product, TABLES, tail)
    total = 0.0
    for i in range(INPUTS):
        total += product[i] * vector[i]
    return max(total, 0.0)  # Rounding could make it negative once the matrix is nearly singular.


@inlined
def newton_step(
    linear: Linear, model: int, inputs: Array, proba: Array, label: int, weight: float, work: Array
) -> None:
    """Move one linear model, whose `inputs` (class × INPUTS) gave `proba`. `work` is 3 × INPUTS.

    The inputs nearly agree, which stalls a first-order method. The curvature is taken between the
    likeliest class and the rest, whatever the label. If it came from the gradient, a rare class's
    steps would be damped and the others' would not.
    """
    weights, covariance, classes = linear.weights[model], linear.covariance[model], len(proba)
    gradient, curvature, direction = work[0], work[1], work[2]
    top, steepness = likeliest(proba, classes), 1.0
    for at in range(0, INPUTS, TABLES):
        mean = double(0)
        for other in range(classes):
            mean = mean + load(inputs, other * INPUTS + at) * proba[other]
        store(gradient, at, (mean - load(inputs, label * INPUTS + at)) * weight)
        store(curvature, at, load(inputs, top * INPUTS + at) - mean)
    fisher = weight * proba[top] / max(1 - proba[top], 1e-9)
    for i in range(INPUTS):
        steepness += curvature[i] * curvature[i] * fisher
    shrink = fisher / (1 + fisher * _times_covariance(covariance, curvature, direction))
    head, tail = load(direction, 0), load(direction, TABLES)
    for i in range(INPUTS):
        row_head = load(covariance, i * INPUTS) - head * (direction[i] * shrink)
        row_tail = load(covariance, i * INPUTS + TABLES) - tail * (direction[i] * shrink)
        store(covariance, i * INPUTS, row_head)
        store(covariance, i * INPUTS + TABLES, row_tail)
        if covariance[i, i] < linear.prior_variance[model, i]:
            covariance[i, i] += linear.process_noise[model] / steepness
    # A confident mistake is on the flat of the loss, where a whole step would overshoot.
    gain = _times_covariance(covariance, gradient, direction)
    step = min(1.0, -0.5 * math.log(max(proba[label], 1e-9)) / max(gain, 1e-30))
    for i in range(INPUTS):
        weights[i] -= step * direction[i]


@unrolled
def _offset_gradients(scratch: Any, classes: int) -> Any:
    """Put the gradient of each active column's offsets on the scratch. Returns their sum."""
    total, gradient, is_active, terms, columns = double(0), single(0), False, scratch.used[0], 0
    for at in range(terms):
        term, own = scratch.terms[at], single(0)
        for label in range(1, classes):
            evidence = load(scratch.evidence, evidence_at(at, label, classes))
            own = own + evidence * scratch.errors[label]
        gradient, is_active = gradient + own * term["scale"], is_active | (term["scale"] > 0)
        if is_active and (at + 1 == terms or scratch.terms[at + 1]["column"] != term["column"]):
            store(scratch.gradients, columns * TABLES, gradient)
            scratch.last_terms[np.uint64(columns)] = at
            total, gradient, is_active, columns = total + gradient, single(0), False, columns + 1
    return total


@unrolled
def _adagrad_steps(
    weights: Weights, scratch: Any, head: int, label: int, weight: float, classes: int
) -> None:
    """Move a head's biases, and the offsets and slopes of the active columns."""
    columns, errors, proba = scratch.used[1], scratch.errors, scratch.proba[head]
    for other in range(classes):
        error = (proba[other] - (other == label)) * weight
        errors[other] = error if abs(error) > 1e-9 else 0.0
        bias = weights.biases[other, head, min(columns, 1)]
        bias[0], bias[1] = _adagrad(bias[0], bias[1], errors[other], np.float32(c.BIAS_RATE))
    if not columns:
        return

    common = single(_offset_gradients(scratch, classes)) / columns * c.COMMON_GRADIENT_REMOVED
    damping = np.float32(1 / math.sqrt(columns))
    rates = load(TABLES_USED, head * TABLES) * (np.float32(c.OFFSET_RATE) * damping)
    for column in range(columns):
        term = scratch.terms[scratch.last_terms[column]]
        at, gradient = offsets_at(term["column"], head), load(scratch.gradients, column * TABLES)
        squares = load(weights.offsets, at + TABLES) * _SQUARES_KEPT + (gradient * gradient + _TINY)
        step = (gradient - common) * rates / root(squares + 1)
        store(weights.offsets, at, load(weights.offsets, at) - step)
        store(weights.offsets, at + TABLES, squares)
        if term["z"]:
            own, z = weights.slopes[term["column"], np.uint64(head)], term["z"]
            slopes, sums, rate = own[0], own[1], np.float32(c.SLOPE_RATE) * damping
            for other in range(classes):
                slopes[other], sums[other] = _adagrad(
                    slopes[other], sums[other], errors[other] * z, rate
                )


@outlined
def update_head(model: Any, head: int, label: int, weight: float) -> None:
    """One step down a head's log-loss on the record last scored."""
    state = borrow(model)
    weights, scratch, classes = state.weights, state.scratch, len(state.tables.totals)
    if classes == 2:  # The same steps, but with a constant the compiler unrolls their loops.
        _adagrad_steps(weights, scratch, head, label, weight, 2)
    else:
        _adagrad_steps(weights, scratch, head, label, weight, classes)
    if scratch.used[1]:
        inputs, proba = scratch.inputs[head], scratch.proba[head]
        newton_step(weights.linear, head, inputs, proba, label, weight, scratch.work)
        for at in OFFSETS, SLOPES:  # Below zero, their own steps would lead the wrong way.
            weights.linear.weights[head, at] = max(weights.linear.weights[head, at], 0.0)
