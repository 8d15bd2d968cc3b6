"""How well each candidate subset would have predicted the held-out records."""

import math

import numpy as np

from nbstream._native.jit import kernel, signed
from nbstream.arrays import Array
from nbstream.counting.maths import quick_log, softmax
from nbstream.encoding.vocabulary import comes_in_many
from nbstream.streaming.replay import LeftOut
from nbstream.streaming.state import State

_REFITS, _SETTLED = 4, 0.02
_FLOOR = 1e-4  # One record must not decide alone.


@kernel
def _evidence(scored: LeftOut, vocabulary: Array, tiers: Array, candidates: int) -> Array:
    """candidate × row × class. Candidate i holds the features whose tier is at most i."""
    rows, classes = scored.proba.shape
    summed = np.zeros((candidates, rows, classes))
    plain, text = np.zeros((candidates + 1, classes)), np.zeros((candidates + 1, classes))
    tokens = np.zeros(candidates + 1, np.int64)
    for out in range(rows):
        start, end = scored.ends[out - 1] if out else 0, scored.ends[out]
        for at in range(np.uint64(start), np.uint64(end)):
            entry, after = vocabulary[scored.entries[at]], signed(at) + 1
            tier = np.uint64(min(tiers[entry["feature"]], candidates))
            if not comes_in_many(entry["kind"]):
                for label in range(1, classes):  # Shares are relative to the first class.
                    plain[tier, label] += scored.shares[at, label]
                continue
            tokens[tier] += 1
            for label in range(1, classes):
                text[tier, label] += scored.shares[at, label]
            if after == end or vocabulary[scored.entries[after]]["column"] != entry["column"]:
                for label in range(classes):
                    total = count = 0.0
                    for size in range(candidates):
                        total, count = total + text[size, label], count + tokens[size]
                        summed[size, out, label] += total / math.sqrt(max(count, 1.0))
                        text[size, label] = 0.0
                tokens.fill(0)
        for label in range(classes):
            total = 0.0
            for size in range(candidates):
                total += plain[size, label]
                summed[size, out, label] += total
                plain[size, label] = 0.0
    return summed


@kernel
def _refitted_losses(evidence: Array, baselines: Array, labels: Array, weights: Array) -> Array:
    """Each row's log-loss, once a scale for the evidence and a bias for each class are refitted.

    The weights were learnt for the active subset; any other would get its own after a swap.
    """
    rows, classes = evidence.shape
    scale, biases = 1.0, np.zeros(classes)
    proba, losses = np.empty(classes), np.empty(rows)
    slope, curve, cross = np.empty(classes), np.empty(classes), np.empty(classes)
    for _ in range(_REFITS + 1):
        # Weak priors hold the scale near 1 and the biases near 0.
        scale_slope, scale_curve = scale - 1.0, 1.0
        for label in range(classes):
            slope[label], curve[label], cross[label] = biases[label], 1.0, 0.0
        for row in range(rows):
            for label in range(classes):
                proba[label] = baselines[row, label] + biases[label] + scale * evidence[row, label]
            softmax(proba)
            losses[row] = proba[labels[row]]
            mean = 0.0
            for label in range(classes):
                mean += proba[label] * evidence[row, label]
            scale_slope += weights[row] * (mean - evidence[row, labels[row]])
            for label in range(classes):
                mass, gap = weights[row] * proba[label], evidence[row, label] - mean
                slope[label] += mass - weights[row] * (label == labels[row])
                curve[label] += mass * (1 - proba[label]) * classes / (classes - 1)
                cross[label] += mass * gap
                scale_curve += mass * gap * gap
        for label in range(classes):
            scale_slope -= cross[label] * slope[label] / curve[label]
            scale_curve -= cross[label] ** 2 / curve[label]
        step = min(0.6 * scale, max(-scale, scale_slope / max(scale_curve, 1.0)))
        scale, moved = scale - step, abs(step)
        for label in range(classes):
            shift = min(1.0, max(-1.0, (slope[label] - cross[label] * step) / curve[label]))
            biases[label], moved = biases[label] - shift, max(moved, abs(shift))
        if moved < _SETTLED:
            break
    for row in range(rows):
        losses[row] = -quick_log(max(losses[row], _FLOOR))
    return losses


class Verdict:
    """Nested candidates judged on the same held-out records."""

    def __init__(self, state: State, scored: LeftOut, tiers: Array, candidates: int) -> None:
        weights = state.sample.fair_weights(scored.places, state.class_shares())
        labels, vocabulary = (
            state.sample.rows["label"][scored.places],
            state.encoder.vocabulary.entries,
        )
        self._weights = weights / len(labels)
        self._losses = np.array(
            [
                _refitted_losses(evidence, scored.baselines, labels, weights)
                for evidence in _evidence(scored, vocabulary, tiers, candidates)
            ]
        )
        self.log_loss: Array = (self._losses * self._weights).sum(1)

    def lead_over(self, rival: int) -> tuple[Array, Array]:
        """How much lower each candidate's log-loss is than one's, and the standard errors."""
        lead = self.log_loss[rival] - self.log_loss
        scatter = (self._losses[rival] - self._losses - lead[:, None]) * self._weights
        return lead, np.sqrt(np.square(scatter).sum(1))
