"""Whether a rise in the loss is a drift, and what a drift changes."""

import functools
import importlib.machinery
import importlib.util
import math
from typing import Any

import numpy as np

from nbstream._native.calls import run
from nbstream._native.jit import Handle, kernel
from nbstream.arrays import Array
from nbstream.counting.scorecard import DRIFTS
from nbstream.counting.tables import LASTING, LASTING_RESIDUALS
from nbstream.streaming import constants as c
from nbstream.streaming.replay import count_in_full, refit
from nbstream.streaming.state import State
from nbstream.streaming.weights import POPULATION_HEAD, RECENT_HEAD

_WORTH_ASKING = 4.0  # Standard errors. ADWIN wants more than this, and is slow to say no.
_BEFORE_THE_RISE = 64  # Records.
_REFITS = 4  # Passes over the sample.


@functools.cache
def _adwin() -> Any:
    """River's class without the rest of `river.drift`, whose imports would stall for a second."""
    package: Any = importlib.util.find_spec("river.drift")
    finder = importlib.machinery.PathFinder
    spec: Any = finder.find_spec("river.drift.adwin", package.submodule_search_locations)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN


@kernel
def _steepest_rise(losses: Array) -> tuple[float, int]:
    """The largest rise from the earlier losses to the later, in standard errors, and its place."""
    count, mean, variance, shortfall, steepest = len(losses), 0.0, 1e-12, 0.0, 0.0
    place = 0
    for loss in losses:
        mean += loss / count
    for loss in losses:
        variance += (loss - mean) ** 2 / count
    for before in range(1, count):
        shortfall += mean - losses[before - 1]
        rise = shortfall / math.sqrt(variance * before * (count - before) / count)
        if rise > steepest:
            steepest, place = rise, before
    return steepest, place


def _is_grouped(labels: Array) -> bool:
    """Whether the class changes far less often than in mixed order: Wald and Wolfowitz's test."""
    shares = np.bincount(labels) / len(labels)
    changes = np.count_nonzero(labels[1:] != labels[:-1])
    return bool(changes <= c.GROUPED * len(labels) * (1 - shares @ shares))


def drift_length(state: State) -> int:
    """For how many records the loss has been up, or 0 if that is no drift.

    Asking a fresh ADWIN about the stored losses leaves none of River's state to save, and costs
    nothing while the CUSUM is quiet.
    """
    losses, level = state.cusum.history(), state.cusum.level
    length = int(level["run"][0])
    if _steepest_rise(losses)[0] > _WORTH_ASKING:
        if _is_grouped(state.sample.live()["label"][-length - _BEFORE_THE_RISE :]):
            level["excess"] = level["run"] = 0  # The end of a run of one class explains it.
            return 0
        detector = _adwin()(clock=len(losses))
        for loss in losses.tolist():
            detector.update(loss)
        if detector.drift_detected and detector.estimation > losses.mean():
            return length
    level["excess"] = c.CUSUM_ALARM / 2  # Ask again soon, if the loss stays up.
    return 0


def respond(state: State, length: int) -> None:
    """Choose from the records since the drift, and let the recent head move freely."""
    clock = state.clock[0]
    clock["epoch"], clock["drifted"] = clock["now"] - length, True
    clock["next_search"] = clock["next_selection"] = clock["next_check"] = clock["now"]
    state.card.latest_period()[DRIFTS] += 1
    state.cusum.level.fill(0)
    state.tables.fade_recent(c.RECENT_KEPT_ON_DRIFT)
    state.weights.linear.loosen(RECENT_HEAD)


def forget_if_outdated(state: State, model: Handle) -> None:
    """Refit the population head to the records since a lasting change that has left it behind.

    The recent head may follow a change so quickly that the CUSUM never sees it.
    """
    sample, rows = state.sample, state.sample.live()
    latest = np.arange(len(rows))[-c.LASTING_CHANGE :]
    labels, wrong = rows["label"][latest], rows["residual"][latest].sum()
    by_prior, promptly = 1 - state.class_shares()[labels], 1 - sample.proba[latest, labels].clip(0)
    if wrong <= max(by_prior.sum(), c.OUTDATED * promptly.sum()) or _is_grouped(labels):
        return
    rise, start = _steepest_rise(rows["residual"].copy())
    if rise > _WORTH_ASKING and len(rows) - start >= c.LASTING_CHANGE:
        sample.thin(state.sample_shares(), since=int(rows["time"][start]))
        totals, unit = state.tables.totals[:, LASTING_RESIDUALS], state.tables.unit
        # However many shards were merged, the old residuals must not outweigh the sample's.
        outweighs = totals.sum() / unit[LASTING_RESIDUALS] / max(sample.class_weights.sum(), 1.0)
        unit[LASTING_RESIDUALS] *= max(1 / c.RESIDUALS_KEPT_ON_CHANGE, outweighs)
        state.weights.linear.loosen(POPULATION_HEAD)
        # A second change so soon is most likely the end of a burst of bad labels.
        state.clock["changed_at"] = 0 if state.clock["changed_at"][0] else state.clock["now"]
        refit(model, _REFITS)


def settle_change(state: State, model: Handle) -> None:
    """Let the lasting counts, and with them the prior, follow a change that has stayed."""
    clock, tables = state.clock[0], state.tables
    if not clock["changed_at"] or clock["now"] < clock["changed_at"] + c.SETTLED_CHANGE:
        return
    learnt = tables.totals[:, LASTING].sum() / tables.unit[LASTING]
    kept = c.COUNTS_KEPT_ON_CHANGE * max(state.sample.class_weights.sum(), 1e-6 * learnt, 1e-30)
    clock["changed_at"] = 0
    tables.unit[LASTING] *= max(1.0, learnt / kept)
    run(count_in_full, model)
    state.weights.forget(POPULATION_HEAD)
    refit(model, _REFITS)
