"""A running eye on the loss, cheap enough for the kernel, that says when to look for drift."""

import math
from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined
from nbstream.arrays import Array, record
from nbstream.counting.maths import quick_log

HISTORY = 512
_WORST_LOSS = 3.0  # A few confident mistakes are not yet a drift.
_SLACK = 0.25
ALARM = 8.0

# `excess` is a CUSUM of the loss above `usual`. It has been above zero for `run` records.
_LEVEL = record(usual="f8", excess="f8", run="i8", seen="i8")


class Watch(NamedTuple):
    level: Array
    losses: Array  # A ring.

    @classmethod
    def fresh(cls) -> Self:
        return cls(np.zeros(1, _LEVEL), np.zeros(HISTORY, np.float32))

    def history(self) -> Array:
        seen = int(self.level["seen"][0])
        return self.losses[np.arange(max(0, seen - HISTORY), seen) % HISTORY]


@inlined
def note_loss(watch: Watch, proba: float) -> None:
    """Note the probability that the model gave to the true label."""
    level, loss = watch.level[0], -quick_log(max(proba, math.exp(-_WORST_LOSS)))
    watch.losses[level["seen"] % HISTORY] = loss
    level["seen"] += 1
    level["usual"] += (loss - level["usual"]) / min(level["seen"], HISTORY // 2)
    level["excess"] = max(0.0, level["excess"] + loss - level["usual"] - _SLACK)
    level["run"] = (level["run"] + 1) * (level["excess"] > 0)


@inlined
def is_alarmed(watch: Watch) -> bool:
    return watch.level[0]["excess"] > ALARM
