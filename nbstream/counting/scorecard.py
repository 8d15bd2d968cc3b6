"""A test-then-train record of how well a model did, in constant memory."""

from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import called, inlined, lean_kernel, signed
from nbstream.arrays import Array, record, resized
from nbstream.counting.maths import quick_log

_LEAST_PROBABILITY = 1e-6
PERIODS, CONFIDENCE_BINS = 128, 10
# AUC comes from a histogram of each class's odds: 64 steps an octave, from 2^-48 to 2^48.
_ODDS_SHIFT, _ODDS_STEPS, _LOWEST_ODDS = 17, 96 * 64, (127 - 48) * 64

# `last` and `majority` are what the two baselines would answer. A period is 2^`pace` rows.
_TOTALS = record(scored="i8", loss="f8", last="i8", majority="i8", pace="i8")
# The mistakes of the model and of the baselines, in the period that ends at row END.
END, SCORED, MODEL, MAJORITY, REPEAT, SWAPS, DRIFTS = range(7)
_CONFIDENCE = record(rows="i8", confidence="f8", right="i8")


class Scorecard(NamedTuple):
    totals: Array
    seen: Array  # class
    confusion: Array  # true class × class decided on
    timeline: Array
    calibration: Array
    odds: Array  # class × (other classes' rows, its own) × step; no steps if AUC is not kept

    @classmethod
    def empty(cls, keeps_auc: bool = False) -> Self:
        return cls(
            np.zeros(1, _TOTALS),
            np.zeros(0, np.int64),
            np.zeros((0, 0), np.int64),
            np.zeros((PERIODS, DRIFTS + 1), np.int64),
            np.zeros(CONFIDENCE_BINS, _CONFIDENCE),
            np.zeros((0, 2, _ODDS_STEPS * keeps_auc), np.int64),
        )

    def with_classes(self, classes: int) -> Self:
        if classes <= len(self.seen):
            return self
        return self._replace(
            seen=resized(self.seen, classes),
            confusion=resized(resized(self.confusion, classes), classes, axis=1),
            odds=resized(self.odds, classes),
        )

    def check(self, classes: int) -> None:
        """Raise ValueError if a kernel would index outside the arrays."""
        scored, _, last, majority, pace = self.totals[0].item()
        if not (
            0 <= pace < 60
            and 0 <= scored <= PERIODS << pace
            and all(0 <= label < max(1, classes) for label in (last, majority))
        ):
            raise ValueError("bad scorecard")

    def marked_from(self, other: Self, since: int) -> Self:
        """With the swaps and drifts of a card that had counted `since` rows when this one began."""
        timeline, events = self.timeline.copy(), other.timeline[other.timeline[:, END] > since]
        ends = timeline[timeline[:, SCORED] > 0, END]
        places = ends.searchsorted(events[:, END] - since).clip(max=max(0, len(ends) - 1))
        np.add.at(timeline[:, SWAPS:], places, events[:, SWAPS:])
        return self._replace(timeline=timeline)

    def latest_period(self) -> Array:
        return self.timeline[max(0, self.totals["scored"][0] - 1) >> self.totals["pace"][0]]


@called
def _halve_timeline(timeline: Array) -> None:
    """Every second period takes in the next."""
    for at in range(PERIODS):
        for field in range(timeline.shape[1]):
            value, timeline[at, field] = timeline[at, field], 0
            timeline[at // 2, field] = value + (timeline[at // 2, field] if field != END else 0)


@inlined
def note(card: Scorecard, proba: Array, choice: int, label: int, row: int) -> float:
    """Score one prediction against its label. Returns its log-loss."""
    totals, loss = card.totals[0], -quick_log(max(proba[label], _LEAST_PROBABILITY))
    if totals["scored"] >> totals["pace"] == PERIODS:
        _halve_timeline(card.timeline)
        totals["pace"] += 1
    period = card.timeline[totals["scored"] >> totals["pace"]]
    period[END] = row + 1
    period[SCORED] += 1
    period[MODEL] += choice != label
    period[MAJORITY] += totals["majority"] != label
    period[REPEAT] += totals["last"] != label
    totals["scored"] += 1
    totals["loss"] += loss
    card.confusion[label, choice] += 1
    band = card.calibration[max(0, min(int(proba[choice] * CONFIDENCE_BINS), CONFIDENCE_BINS - 1))]
    band["rows"] += 1
    band["confidence"] += proba[choice]
    band["right"] += choice == label
    for other in range(len(proba) if card.odds.shape[2] else 0):
        odds = np.float32(proba[other] / max(1 - proba[other], 1e-30))
        step = (signed(odds.view(np.int32)) >> _ODDS_SHIFT) - _LOWEST_ODDS
        card.odds[other, signed(other == label), min(max(step, 0), _ODDS_STEPS - 1)] += 1
    return loss


@inlined
def teach_baselines(card: Scorecard, label: int) -> None:
    totals = card.totals[0]
    card.seen[label] += 1
    totals["last"] = label
    if card.seen[label] > card.seen[totals["majority"]]:
        totals["majority"] = label


@lean_kernel
def note_rows(
    card: Scorecard, proba: Array, choices: Array, truth: Array, taught: Array, first: int
) -> None:
    """A label of -1 in `truth` is not scored. After row i, the baselines learn `taught[i]`."""
    for row in range(len(truth)):
        if truth[row] >= 0:
            note(card, proba[row], choices[row], truth[row], first + row)
        if taught[row] >= 0:
            teach_baselines(card, taught[row])
