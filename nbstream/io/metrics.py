"""The figures that summaries show."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scorecard import MODEL, REPEAT, SCORED, Scorecard, note_rows
from nbstream.models.engines.base import Answers
from nbstream.streaming.estimates import Estimate


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _auc(others: Array, own: Array) -> float | None:
    return _ratio(own @ (others.cumsum() - others / 2), float(own.sum()) * others.sum())


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return _ratio(sum(known), len(known))


def figures(card: Scorecard, classes: Sequence[Hashable]) -> dict[str, Any]:
    """A figure is None if it has nothing to go on. AUC is each class against the rest, averaged."""
    card = card.with_classes(len(classes))
    scored, right = int(card.totals["scored"][0]), card.confusion.diagonal()
    per_class: list[dict[str, Any]] = [
        {
            "label": label,
            "rows": int(card.confusion[place].sum()),
            "precision": _ratio(right[place], card.confusion[:, place].sum()),
            "recall": _ratio(right[place], card.confusion[place].sum()),
            "auc": _auc(*card.odds[place]),
        }
        for place, label in enumerate(classes)
    ]
    return {
        "scored": scored,
        "error": _ratio(scored - right.sum(), scored),
        "log_loss": _ratio(card.totals["loss"][0], scored),
        "balanced_accuracy": _mean([own["recall"] for own in per_class]),
        "auc": _mean([own["auc"] for own in per_class]),
        "per_class": per_class,
    }


def order_figures(card: Scorecard | None, estimate: Estimate | None) -> dict[str, Any]:
    """Whether the order of the labels flatters a card's error, and what to expect on new rows."""
    scored = int(card.timeline[:, SCORED].sum()) if card else 0
    found: dict[str, Any] = {"last_label_error": None, "flattered_by_order": False}
    if card and scored:
        error, repeat = card.timeline[:, [MODEL, REPEAT]].sum(0) / scored
        if_mixed = 1 - np.square(card.seen / card.seen.sum()).sum()
        found["last_label_error"] = float(repeat)
        found["flattered_by_order"] = bool(repeat < 0.7 * if_mixed and repeat <= 1.5 * error + 0.01)
    return found | {
        "estimated_error": estimate and estimate.error,
        "estimated_log_loss": estimate and estimate.log_loss,
    }


def order_notes(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """`order_figures` in words, each with a title."""
    if found["flattered_by_order"]:
        repeat = f"guessing the last label has {found['last_label_error']:.2%} error"
        yield "Caution", f"the order of the labels flatters this error: {repeat}"
    if found["estimated_error"] is not None:
        error, loss = found["estimated_error"], found["estimated_log_loss"]
        yield "On new rows", f"expect about {error:.2%} error and a log-loss of {loss:.3f}"


class Scorer:
    """Scores a run. A row of a class not yet taught is left out: no model could have named it."""

    def __init__(self, known: int = 0) -> None:
        self.card = Scorecard.empty(keeps_auc=True)
        self.records = self.labelled = 0
        self._known = known

    def update(self, answers: Answers, truth: Array, taught: Array | None = None) -> None:
        """`truth` is each row's class, or -1. `taught` is what was learnt after it, if not that."""
        taught = truth if taught is None else taught
        self.card = self.card.with_classes(len(answers.classes))
        known: Any = self._known
        if known < len(answers.classes):
            known = np.maximum.accumulate(np.concatenate([[known], taught + 1]))
            self._known, known = int(known[-1]), known[:-1]
        scored = np.where(truth < known, truth, -1)
        note_rows(self.card, answers.proba, answers.choices, scored, taught, self.records)
        self.records += len(truth)
        self.labelled += int(np.count_nonzero(truth >= 0))
