"""Whether a rise in the loss is a drift, and what a drift changes."""

import functools
import importlib.machinery
import importlib.util
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scorecard import DRIFTS
from nbstream.streaming.cusum import ALARM, Watch
from nbstream.streaming.state import State

# Only the recent tables fade, so a false alarm loses nothing that was slow to learn.
_RECENT_KEPT = 0.25
_WORTH_ASKING = 4.0  # Standard errors. ADWIN wants more than this, and is slow to say no.


@functools.cache
def _adwin() -> Any:
    """River's class without the rest of `river.drift`, whose imports would stall for a second."""
    package: Any = importlib.util.find_spec("river.drift")
    finder = importlib.machinery.PathFinder
    spec: Any = finder.find_spec("river.drift.adwin", package.submodule_search_locations)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN


def _steepest_rise(losses: Array) -> float:
    """From the earlier losses to the later, in standard errors, wherever they are split."""
    before = np.arange(1, len(losses))
    shortfall = (losses.mean(dtype=float) - losses[:-1]).cumsum()
    variances = (losses.var() + 1e-12) * before * before[::-1] / len(losses)
    return float((shortfall / np.sqrt(variances)).max(initial=0))


def drift_length(watch: Watch) -> int:
    """For how many records the loss has been up, or 0 if ADWIN finds no rise.

    Asking a fresh detector about the stored losses leaves none of River's state to save, and
    costs nothing while the kernel's own watch is quiet.
    """
    losses = watch.history()
    if len(losses) > 1 and _steepest_rise(losses) > _WORTH_ASKING:
        detector = _adwin()(clock=len(losses))
        for loss in losses.tolist():
            detector.update(loss)
        if detector.drift_detected and detector.estimation > losses.mean():
            return int(watch.level["run"][0])
    watch.level["excess"] = ALARM / 2  # Ask again soon, if the loss stays up.
    return 0


def respond(state: State, length: int) -> None:
    """Cut the window and the reservoir back to the drift, and let the weights move freely."""
    clock = state.clock[0]
    clock["epoch"], clock["drifted"] = clock["now"] - length, True
    state.window.used["since"] = state.reservoir.used["since"] = clock["epoch"]
    clock["next_search"] = clock["now"]
    state.card.latest_period()[DRIFTS] += 1
    state.watch.level.fill(0)
    state.tables.fade_recent(_RECENT_KEPT)
    state.weights.loosen()
