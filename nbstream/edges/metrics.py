"""Test-then-train error and log-loss, in constant memory."""

from dataclasses import dataclass

import numpy as np

from nbstream.arrays import Array

_LEAST_PROBABILITY = 1e-6


@dataclass
class Scorecard:
    """The first record of a class is not scored: no model could have named it."""

    taught: int = 0  # How many classes the model already knows.
    records: int = 0
    labelled: int = 0
    scored: int = 0
    mistakes: int = 0
    total_loss: float = 0.0

    def update(self, proba: Array, truth: Array) -> None:
        """`truth` holds each row's column of `proba`, or -1 if it has no label."""
        self.records += len(truth)
        self.labelled += int((truth >= 0).sum())
        known = np.maximum.accumulate(np.concatenate([[self.taught], truth + 1]))
        self.taught = int(known[-1])
        rows = np.flatnonzero((truth >= 0) & (truth < known[:-1]))
        if len(rows):
            self.scored += len(rows)
            self.mistakes += int((proba.argmax(1)[rows] != truth[rows]).sum())
            self.total_loss -= np.log(proba[rows, truth[rows]].clip(_LEAST_PROBABILITY)).sum()

    @property
    def error(self) -> float | None:
        return self.mistakes / self.scored if self.scored else None

    @property
    def log_loss(self) -> float | None:
        return float(self.total_loss) / self.scored if self.scored else None
