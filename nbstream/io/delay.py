"""Replaying a stream with its labels some rows late."""

from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.workspace import IN_TURN, UNLESS_LEARNT
from nbstream.io.labels import Labels
from nbstream.io.readers.blocks import stacked
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers


class Delay:
    """After row i is predicted, row i - `rows` is learnt."""

    def __init__(self, model: Classifier, labels: Labels, rows: int) -> None:
        self._model, self._labels, self._rows = model, labels, rows
        self._X: Any = None
        self._truth = np.zeros(0, np.int64)

    def _run(self, X: Any, truth: Array) -> Answers:
        mode = UNLESS_LEARNT if self._rows else IN_TURN
        return self._model._teach(X, self._labels.targets(truth), None, mode)

    def answer(self, X: Any, truth: Array) -> tuple[Answers, Array]:
        """The answers, and the class that was taught after each row, or -1."""
        if not self._rows:
            return self._run(X, truth), truth
        held = len(self._truth)
        if held:
            X = stacked([self._X, X])
        now, truth = held + np.arange(len(truth)), np.concatenate([self._truth, truth])
        then = (now - self._rows).clip(0)
        taught = np.where(now >= self._rows, truth[then], -1)
        turns = np.column_stack([now, then]).ravel()
        both = [X[at] for at in turns.tolist()] if isinstance(X, list) else X.take(turns)
        proba, choices, classes = self._run(
            both, np.column_stack([np.full(len(now), -1), taught]).ravel()
        )
        start = max(0, len(truth) - self._rows)
        self._X, self._truth = X[start:], truth[start:]
        return Answers(proba[::2].copy(), choices[::2].copy(), classes), taught

    def finish(self) -> None:
        """Learn the labels that were still on their way."""
        if len(self._truth):
            self._model.learn_many(self._X, self._labels.targets(self._truth))
