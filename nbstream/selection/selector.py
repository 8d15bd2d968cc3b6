"""When to re-select, the swap itself, and the record of swaps."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scorecard import SWAPS
from nbstream.encoding.vocabulary import CHOSEN, DROPPED
from nbstream.selection.activity import note_swap
from nbstream.selection.choice import choose
from nbstream.selection.drift import drift_length, respond
from nbstream.selection.window import Survey, silence_began
from nbstream.streaming.cusum import is_alarmed
from nbstream.streaming.samples import all_occur
from nbstream.streaming.state import State

NEVER = np.iinfo(np.int64).max
_SHORTEST_WAIT, _MOST_WINDOWS_WAITED = 16, 16
# Just after the start or a drift the reservoir is empty, and worth a larger share of records.
# While the next selection is far off, it needs only a trickle.
_EAGER_HOLDOUT, _STEADY_HOLDOUT, _IDLE_HOLDOUT = 0.25, 0.125, 0.02
_SWAPS_KEPT, _NAMES_KEPT = 100, 50


class Swap(NamedTuple):
    """One change of the active subset."""

    record: int  # How many records had been learnt.
    reason: str  # "schedule" or "drift"
    added: tuple[Hashable, ...]  # The first 50 names, best first.
    removed: tuple[Hashable, ...]
    added_count: int
    removed_count: int
    cut: int  # The winner: how many of the ranked features it keeps.
    log_loss: dict[int, float]  # The reservoir's verdict on each candidate cut.
    judged_on: int  # How many held-out records gave that verdict.


class Selector:
    """Keeps one model's subset up to date. All its timing counts records, never seconds."""

    def __init__(self, method: str | None, swaps: Iterable[Swap]) -> None:
        self.method = method
        self.swaps = deque(swaps, _SWAPS_KEPT)
        self._chosen: Array | None = None

    def ids_changed(self) -> None:
        self._chosen = None

    def maintain(self, state: State, surveyed: Callable[[], Survey]) -> bool:
        """Do what is due after a record. Returns whether the subset was swapped."""
        clock = state.clock[0]
        if is_alarmed(state.watch) and (length := drift_length(state.watch)):
            respond(state, length)
            if clock["next_check"] != NEVER:
                clock["next_check"] = clock["next_selection"] = clock["now"]
        if clock["now"] < clock["next_check"] or self.method is None:
            return False
        swap = None
        if clock["now"] >= clock["next_selection"] or self._one_fell_silent(state):
            swap = _swap(state, self.method, surveyed())
            self._chosen = None
            clock["next_selection"] = clock["now"] + _wait(state)
        schedule_check(state)
        if swap:
            self.swaps.append(swap)
        return swap is not None

    def _one_fell_silent(self, state: State) -> bool:
        entries = state.encoder.vocabulary.live()
        if self._chosen is None:
            self._chosen = np.flatnonzero(entries["standing"] == CHOSEN)
        return not all_occur(state.window, self._chosen, entries, silence_began(state))


def _wait(state: State) -> int:
    """Short at the start and after a drift, and longer the longer the stream has been steady."""
    age, window = state.age(), int(state.window.used["limit"][0])
    patience = min(max(window, age // 8), _MOST_WINDOWS_WAITED * window)
    return min(max(_SHORTEST_WAIT, age // 4), patience)


def schedule_check(state: State) -> None:
    """Look twice a window even while waiting, so that a silent feature goes within one."""
    clock, half = state.clock[0], state.window.used["limit"][0] // 2
    clock["next_check"] = min(clock["next_selection"], clock["now"] + half)
    steady = _IDLE_HOLDOUT if clock["next_selection"] > clock["now"] + 4 * half else _STEADY_HOLDOUT
    clock["holdout"] = _EAGER_HOLDOUT if state.age() < half else steady


def _swap(state: State, method: str, found: Survey) -> Swap | None:
    """Choose a subset and make it the active one. Returns None if nothing changed."""
    choice = choose(state, method, found)
    if choice is None:
        return None
    reason = "drift" if state.clock["drifted"][0] else "schedule"
    state.clock["drifted"] = False
    standing = state.encoder.vocabulary.entries["standing"]
    was_active, is_active = standing[choice.features] != DROPPED, choice.standings != DROPPED
    standing[choice.features] = choice.standings
    added = choice.features[is_active & ~was_active]
    removed = choice.features[was_active & ~is_active]
    if not len(added) and not len(removed):
        return None
    note_swap(state, added, removed)
    state.card.latest_period()[SWAPS] += 1
    return Swap(
        int(state.clock["now"][0]),
        reason,
        tuple(state.encoder.feature_names(added[:_NAMES_KEPT])),
        tuple(state.encoder.feature_names(removed[:_NAMES_KEPT])),
        len(added),
        len(removed),
        choice.cut,
        choice.log_loss,
        choice.judged_on,
    )
