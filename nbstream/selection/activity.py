"""When each feature was active: a bit for each of 32 periods, which double as the stream grows."""

import numpy as np

from nbstream.arrays import Array
from nbstream.streaming.state import State

PERIODS = 32


def _as_of_now(state: State) -> tuple[Array, int]:
    """Each entry's bits, and log2 of the period. Bits for periods to come hold today's state."""
    bits, clock = state.encoder.vocabulary.live()["dropped_in"], state.clock[0]
    pace = int(clock["pace"])
    while clock["now"] >> pace >= PERIODS:
        bits, pace, ever = bits.copy(), pace + 1, np.flatnonzero(bits)
        halved = (bits[ever, None] >> np.arange(1, 2 * PERIODS, 2).clip(max=PERIODS - 1)) & 1
        bits[ever] = halved @ (1 << np.arange(PERIODS))
    return bits, pace


def note_swap(state: State, added: Array, removed: Array) -> None:
    bits, pace = _as_of_now(state)
    onwards = np.uint32((-1 << (int(state.clock["now"][0]) >> pace)) % 2**PERIODS)
    bits[added] &= ~onwards
    bits[removed] |= onwards
    state.encoder.vocabulary.live()["dropped_in"], state.clock["pace"] = bits, pace


def note_arrival(state: State, features: Array) -> None:
    """These did not exist before now."""
    state.encoder.vocabulary.entries["dropped_in"][features] = 2**PERIODS - 1
    note_swap(state, features, features[:0])


def activity(state: State, features: Array) -> tuple[Array, Array]:
    """The record at which each period ends, and feature × period: whether it was then active."""
    bits, pace = _as_of_now(state)
    now = int(state.clock["now"][0])
    periods = np.arange((now >> pace) + 1)
    return np.minimum((periods + 1) << pace, now), (bits[features, None] >> periods) & 1 == 0
