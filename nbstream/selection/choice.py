"""One re-selection: rank the window, propose cuts, and let held-out records judge them."""

import math
from typing import NamedTuple

import numpy as np

from nbstream._native.jit import Handle
from nbstream.arrays import Array
from nbstream.encoding.vocabulary import CHOSEN, DROPPED, TOKEN, UNJUDGED
from nbstream.selection.judge import Verdict
from nbstream.selection.window import Survey, survey
from nbstream.stats.chi2 import Scores
from nbstream.stats.cuts import change_points, thinned
from nbstream.stats.fdr import RATE, discoveries, log_p_values
from nbstream.streaming.replay import LeftOut, left_out
from nbstream.streaming.state import State

# Below this many records outside its commonest level, χ² says little about a feature.
# Such features stay active. The bar is higher for tokens, since rare words matter together.
_ENOUGH_VARIETY, _ENOUGH_FOR_A_TOKEN = 8, 32
_ENOUGH_HELD_OUT, _ROWS_FOR_A_LEVEL, _FEWEST_HELD_OUT = 5, 8, 16
_MOST_CUTS, _GRID, _LOOSEST_RATE = 8, 128, 0.4
# The standard errors by which a cut must beat the false-discovery line to replace it.
_MARGIN_TO_KEEP_MORE, _MARGIN_TO_KEEP_LESS = 0.5, 2.5
_JUDGING_BUDGET = 20_000  # Entries.
# A rival this far ahead in log-loss may have lost only for want of rows, as many weak features do.
_WORTH_ALL_ROWS = 0.02
_NEVER = 255


class Choice(NamedTuple):
    features: Array
    standings: Array
    # Each candidate's number of ranked features and its held-out log-loss.
    log_loss: dict[int, float]
    cut: int
    judged_on: int
    curve: Array
    change_points: list[int]


def best_first(z: Array, keys: Array) -> Array:
    """Ties go by key, because ids depend on the order in which a record's keys came."""
    return np.lexsort((keys, -z))


def _winner(verdict: Verdict, favourite: int) -> int:
    """The false-discovery line, unless the held-out records object.

    They are too few to tell close candidates apart, and χ² is blind to features
    that only help beside others. So χ² proposes, and it takes less to overrule it upwards.
    """
    lead, error = verdict.lead_over(favourite)
    keeps_more = np.arange(len(lead)) > favourite
    # The best of several rivals leads by about this much by chance alone.
    by_chance = math.sqrt(2 * math.log(max(1, keeps_more.sum())))
    margin = np.where(keeps_more, _MARGIN_TO_KEEP_MORE + by_chance, _MARGIN_TO_KEEP_LESS)
    surplus = lead - margin * error
    return int(surplus.argmax()) if surplus.max() > 1e-4 else favourite


def _constant(state: State, scores: Scores) -> Array:
    """The features that never vary: not in the window, and with no other value before it."""
    entries = state.encoder.vocabulary.live()
    features = scores.features[scores.df == 0]
    if not len(features):
        return features
    # A column owns its own entry as well as its value's.
    return features[np.bincount(entries["feature"])[features] <= 2]


def _too_fine(state: State, found: Survey, scored: LeftOut) -> Array:
    """Columns such as item ids, with more values than a window can test, but whose values recur."""
    levels = found.scores.df / max(1, len(state.tables.totals) - 1)
    is_fine = levels > max(_ENOUGH_FOR_A_TOKEN, found.rows / _ROWS_FOR_A_LEVEL)
    if is_fine.any():
        owners = state.encoder.vocabulary.live()["feature"]
        held = owners[scored.entries[: scored.ends[-1]]]
        recurring = np.bincount(held, minlength=len(owners))[found.scores.features]
        is_fine &= recurring > len(scored.places) / 2
    return is_fine


def _rate(state: State, rows: int, method: str) -> float:
    """On few records a strict line would miss most of the signal, so it starts out lenient."""
    half = state.sample.window / 2
    return RATE if method == "fdr" else min(max(RATE * half / rows, RATE), _LOOSEST_RATE)


def survey_for_choice(state: State) -> Survey:
    return survey(state, _ENOUGH_FOR_A_TOKEN)


def choose(state: State, model: Handle, method: str, found: Survey | None = None) -> Choice | None:
    """The new standing of each feature, or None if there is too little to go on."""
    sample = state.sample
    rows = max(_FEWEST_HELD_OUT, sample.window // 8)
    held_out = sample.latest(rows, state.sample_shares(), state.epoch(), held_out=1)
    found = found or survey_for_choice(state)
    scores = found.scores
    has_news = scores.df.any() or (found.classes > 1 and len(found.silent))
    if len(held_out) < _ENOUGH_HELD_OUT or not has_news:
        return None
    sizes = sample.rows["size"][held_out]
    # Wide records are slow to score, so a spread of them is tried first.
    stride = min(math.ceil(sizes.sum() / _JUDGING_BUDGET), 4, 1 + len(sizes) // 64)
    if stride > 1:
        choice = _judged(state, model, method, found, held_out[::stride])
        if choice.log_loss[choice.cut] < min(choice.log_loss.values()) + _WORTH_ALL_ROWS:
            return choice
    return _judged(state, model, method, found, held_out)


def _judged(state: State, model: Handle, method: str, found: Survey, held_out: Array) -> Choice:
    """The choice that the sample's rows at `held_out` make."""
    entries, scores = state.encoder.vocabulary.live(), found.scores
    scored = left_out(model, state.sample, held_out, with_shares=True)
    useless = np.concatenate([found.silent, _constant(state, scores)])

    # A feature's tier is the first candidate to include it.
    tiers = np.zeros(len(entries), np.uint8)
    tiers[found.dropped] = _NEVER
    tiers[scores.features] = 0
    tiers[useless] = _NEVER
    usable = tiers[scores.features] == 0
    is_token = entries["kind"][scores.features] == TOKEN
    judged = scores.variety >= np.where(is_token, _ENOUGH_FOR_A_TOKEN, _ENOUGH_VARIETY)
    judged &= ~_too_fine(state, found, scored)
    ranked = scores.take(usable & judged)
    merit = -log_p_values(ranked.chi2, ranked.df) if method == "fdr" else ranked.z
    ranked = ranked.take(best_first(merit, entries["key"][ranked.features]))
    rare = scores.features[usable & ~judged]

    # With nothing significant, the window is no reason to prefer any feature to another.
    line = discoveries(ranked.chi2, ranked.df, _rate(state, found.rows, method)) or len(ranked.z)
    cuts = [] if method == "fdr" else change_points(ranked.z, method, grid=_GRID)
    rivals = () if method == "fdr" else (*thinned(cuts, _MOST_CUTS), len(ranked.z))
    sizes = np.array(sorted({line, *rivals}))
    tiers[ranked.features] = sizes.searchsorted(np.arange(len(ranked.z)), side="right")
    verdict = Verdict(state, scored, tiers, len(sizes))
    cut = int(sizes[_winner(verdict, int(sizes.searchsorted(line)))])

    # A feature that was chosen stays so while it thins out, so that its silence is noticed.
    rare_standings = np.where(entries["standing"][rare] == CHOSEN, CHOSEN, UNJUDGED)
    features = np.concatenate([ranked.features, useless, rare])
    dropped = len(ranked.z) - cut + len(useless)
    standings = np.concatenate([np.repeat([CHOSEN, DROPPED], [cut, dropped]), rare_standings])
    log_loss = dict(zip(sizes.tolist(), verdict.log_loss.tolist(), strict=True))
    return Choice(features, standings, log_loss, cut, len(held_out), ranked.z, cuts)
