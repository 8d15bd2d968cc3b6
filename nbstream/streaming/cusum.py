"""A CUSUM of the loss, cheap enough for the kernel, that says when to look for drift."""

from typing import NamedTuple, Self

import numpy as np

from nbstream._native.jit import inlined
from nbstream.arrays import Array, record
from nbstream.streaming import constants as c

HISTORY = 512

# `excess` is the cumulative sum of the loss above `usual`. It has been above 0 for `run` records.
_LEVEL = record(usual="f8", excess="f8", run="i8", seen="i8")


class Cusum(NamedTuple):
    level: Array
    losses: Array  # A ring.

    @classmethod
    def fresh(cls) -> Self:
        return cls(np.zeros(1, _LEVEL), np.zeros(HISTORY, np.float32))

    def history(self) -> Array:
        seen = int(self.level["seen"][0])
        return self.losses[np.arange(max(0, seen - HISTORY), seen) % HISTORY]


@inlined
def note_loss(cusum: Cusum, loss: float) -> None:
    """Note the log-loss of a prompt answer."""
    level, loss = cusum.level[0], min(loss, c.WORST_LOSS)
    cusum.losses[level["seen"] % HISTORY] = loss
    level["seen"] += 1
    level["usual"] += (loss - level["usual"]) * (1 / min(level["seen"], HISTORY // 2))
    level["excess"] = max(0.0, level["excess"] + loss - level["usual"] - c.CUSUM_SLACK)
    level["run"] = (level["run"] + 1) * (level["excess"] > 0)


@inlined
def is_alarmed(cusum: Cusum) -> bool:
    return cusum.level[0]["excess"] > c.CUSUM_ALARM
