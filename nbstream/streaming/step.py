"""One record through a streaming model: score it, answer, update the weights, and count it."""

import math
from typing import Any

import numpy as np

from nbstream._native.calls import outlined
from nbstream._native.jit import borrow, inlined, signed
from nbstream._native.memory import move
from nbstream._native.simd import load, single, store
from nbstream.arrays import Array
from nbstream.counting import scorecard, tables
from nbstream.counting.maths import likeliest, quick_log, tapered
from nbstream.counting.tables import LASTING, LASTING_RESIDUALS, RECENT, RECENT_RESIDUALS, TABLES
from nbstream.counting.workspace import IN_TURN
from nbstream.encoding.encoder import is_crowded
from nbstream.encoding.items import encode, watch_for_text
from nbstream.encoding.pairs import add_pairs
from nbstream.encoding.vocabulary import CATEGORY, PAIRED
from nbstream.inputs.cells import Row
from nbstream.inputs.hashing import mix, uniform
from nbstream.status import DONE, MAINTENANCE, NO_ROOM
from nbstream.streaming import constants as c
from nbstream.streaming import sample as sampling
from nbstream.streaming import timing
from nbstream.streaming.cusum import is_alarmed, note_loss
from nbstream.streaming.replay import replay
from nbstream.streaming.scoring import POPULATION_ONLY, blend, gather, score, set_proba
from nbstream.streaming.state import State
from nbstream.streaming.weights import (
    INPUTS,
    POPULATION_HEAD,
    PROMPT_BLEND,
    RECENT_HEAD,
    newton_step,
    update_head,
)

_GROWTH = 2.0 ** (1 / c.HALF_LIVES)
_GROWTH_IN_A_RUN = _GROWTH ** (1 / np.array([c.SLOWDOWN_IN_A_RUN] * 2 + [1] * 2))
_LASTING_ONLY = np.array([1, 1, 0, 0], np.float32)


@inlined
def encode_with_pairs(encoder: Any, record: Row, items: Array, first: int, learn: bool) -> int:
    """Put a record's items after the `first` that are there. Returns their end, or why not."""
    width = encode(encoder, record, items[first:], learn, True)
    if width < 0 or not len(encoder.pairs):
        return width if width < 0 else first + width
    return add_pairs(encoder, items, first, first + width, learn)


@inlined
def _answer(model: Any, record: Row, mode: int, is_learnt: bool) -> bool:
    """Put probabilities on the workspace, from the blend that suits how labels have been coming.

    Returns whether that was the prompt blend.
    """
    state, how = borrow(model), signed(timing.UNASKED)
    scratch, log = state.scratch, state.log
    if mode == IN_TURN:
        staleness = timing.next_staleness(log)
        if not is_learnt:
            staleness = timing.note_answer(log, record, scratch)
        if scratch.used[1]:  # Blends are fitted beside evidence, and mean nothing without it.
            how = timing.timing_for(log, staleness)
    if how == timing.PROMPT:
        move(scratch.blend, 0, state.weights.linear.weights, PROMPT_BLEND * INPUTS, INPUTS)
    elif how == timing.LATE:
        move(scratch.blend, 0, log.late_blend, 0, INPUTS)
    else:
        move(scratch.blend, 0, POPULATION_ONLY, 0, INPUTS)
    blend(scratch.blend, scratch.inputs[PROMPT_BLEND], state.workspace.proba)
    return how == timing.PROMPT


@inlined
def _update(
    model: Any, label: int, weight: float, draw: float, was_prompt: bool, is_mixed: bool
) -> None:
    """Note how a prompt answer did or would have done, and move the weights.

    The population head learns from the record too, but only while labels are in mixed order.
    """
    state = borrow(model)
    scratch, clock, linear = state.scratch, state.clock[0], state.weights.linear
    inputs, proba = scratch.inputs[PROMPT_BLEND], scratch.proba[PROMPT_BLEND]
    if was_prompt:
        for other in range(len(proba)):
            proba[other] = state.workspace.proba[other]
    else:
        blend(linear.weights[PROMPT_BLEND], inputs, proba)
    choice = likeliest(proba, len(proba))
    note_loss(state.cusum, scorecard.note(state.card, proba, choice, label, clock["now"]))
    share = tapered(1.0, c.LEAST_SHARE_FOLLOWED, c.SETTLING_AGE, clock["now"] - clock["epoch"])
    gain = quick_log((proba[label] + 0.01) / (scratch.proba[POPULATION_HEAD, label] + 0.01))
    clock["recency_gain"] += (gain - clock["recency_gain"]) * (1 / c.GAIN_MEMORY)
    share = 1.0 if clock["recency_gain"] > c.WORTHWHILE_GAIN else share
    step_weight = weight * (share if proba[label] * len(proba) < c.SURPRISE else draw < share)
    if step_weight > 0:
        # A replay is slightly biased, since the other rows' residuals were fitted beside it.
        is_calm = state.cusum.level[0]["excess"] < c.CUSUM_ALARM / 2
        if is_calm and len(proba) > 1 and is_mixed:
            update_head(model, signed(POPULATION_HEAD), label, step_weight)
        set_proba(scratch, signed(RECENT_HEAD))
        update_head(model, signed(RECENT_HEAD), label, step_weight)
        if scratch.used[1]:
            newton_step(
                linear, signed(PROMPT_BLEND), inputs, proba, label, step_weight, scratch.work
            )


@inlined
def _extend_run(clock: np.void, card: scorecard.Scorecard, label: int) -> bool:
    """Returns whether this label is in a run of its class too long to be chance."""
    clock["run"] = clock["run"] * (label == card.totals[0]["last"]) + 1
    others = float(clock["now"] - card.seen[label])
    return clock["run"] * others > c.SURPRISING_RUN * (clock["now"] + 1)


@inlined
def _advance(model: Any, label: int) -> None:
    """Fade all counts by one record."""
    state = borrow(model)
    clock, unit, card = state.clock[0], state.tables.unit, state.card
    clock["now"] += 1
    scorecard.teach_baselines(card, label)
    growth = load(_GROWTH_IN_A_RUN, 0) if clock["run"] > c.LONG_RUN else load(_GROWTH, 0)
    store(unit, 0, load(unit, 0) * growth)
    if max(unit[RECENT], unit[LASTING], unit[LASTING_RESIDUALS]) > tables.LARGEST_UNIT:
        entries = state.encoder.vocabulary.used[0]["entries"]
        tables.rescale(state.tables, entries, state.sample.counted)


@inlined
def _count(model: Any, record: Row, items: Array, label: int, amounts: Any) -> None:
    state = borrow(model)
    tables.add_to_totals(state.tables, label, amounts)
    for at in range(len(items)):
        item = items[at]
        column, kind = state.encoder.columns.table[item["column"]], item["kind"]
        had_none = tables.add(state.tables, item["entry"], label, amounts)
        if kind == CATEGORY and (had_none or column["phrases"]):
            is_new = had_none and tables.is_only_with(state.tables, item["entry"], label)
            cell = record.cells[item["source"]]
            watch_for_text(state.encoder, column, record.data, cell, is_new)
        elif kind == PAIRED:
            tables.add(state.tables, column["entry"], label, amounts)


@inlined
def _observe(
    model: Any, record: Row, items: Array, label: int, weight: float, is_in_run: bool
) -> Any:
    """Count the record, and add it to the sample. Returns its row there."""
    state = borrow(model)
    proba, sample, amounts = state.scratch.proba, state.sample, state.scratch.work[0]
    amounts[LASTING] = amounts[RECENT] = 1.0
    amounts[LASTING_RESIDUALS] = residual = 1 - proba[POPULATION_HEAD, label]
    amounts[RECENT_RESIDUALS] = 1 - proba[PROMPT_BLEND, label]
    added = single(load(amounts, 0) * load(state.tables.unit, 0) * weight)
    _count(model, record, items, label, added)

    place = sample.used[0]["rows"]
    store(sample.counted, place * TABLES, added * load(_LASTING_ONLY, 0))
    for other in range(proba.shape[1]):  # In a run, the prompt answer says only "more of the same".
        sample.proba[place, other] = proba[POPULATION_HEAD if is_in_run else PROMPT_BLEND, other]
    row = sampling.append(sample, items, label, weight, state.clock[0]["now"] - 1)
    row["residual"], row["fingerprint"] = residual, state.encoder.fingerprint[0]
    return row


@inlined
def _replay_some(model: Any, label: int, is_in_run: bool, is_mixed: bool) -> None:
    """The fewer records this one's class has had, the more replays it earns."""
    state = borrow(model)
    clock, classes = state.clock[0], len(state.tables.totals)
    age = min(state.card.seen[label] * classes, clock["now"] - clock["epoch"])
    youth = min(1.0, (c.MIXED_REPLAY_AGE if is_mixed else c.REPLAY_AGE) / max(age, 1))
    youth *= 1.0 if is_in_run else math.sqrt(youth)
    due = clock["replays_due"] + max(c.LEAST_REPLAYS, c.MOST_REPLAYS * youth)
    # Those earned while there is only one class are made up for when the second comes.
    clock["replays_due"] = min(due, 2.0 * state.sample.used[0]["rows"])
    for _ in range(min(int(clock["replays_due"]), c.MOST_REPLAYS_AT_ONCE) if classes > 1 else 0):
        clock["replays_due"] -= 1
        replay(model, is_in_run)


@outlined
def _unlearn(model: Any, width: int, label: int, weight: float) -> None:
    state = borrow(model)
    sample, amount = state.sample, weight * state.tables.unit[LASTING]
    tables.take_back(state.tables.totals[label], amount)
    for item in state.workspace.items[:width]:
        tables.take_back(state.tables.counts[item["entry"], label], amount)
        if item["kind"] == PAIRED:
            column = state.encoder.columns.table[item["column"]]
            tables.take_back(state.tables.counts[column["entry"], label], amount)
    place = sampling.find_row(sample, state.encoder.fingerprint[0], label)
    if place >= 0:
        row = sample.rows[place]
        taken = min(weight, row["weight"])
        left = load(sample.counted, place * TABLES) * (1 - taken / row["weight"])
        store(sample.counted, place * TABLES, left)
        row["weight"] -= taken
        sample.class_weights[label] = max(sample.class_weights[label] - taken, row["weight"])


@inlined
def has_doubled_in_a_run(clock: np.void, card: scorecard.Scorecard) -> bool:
    """Whether most of what is known of a class has just come all at once, as in sorted input."""
    is_round = clock["run"] >= 16 and clock["run"] & clock["run"] - 1 == 0
    return is_round and len(card.seen) > 1 and 2 * clock["run"] > card.seen[card.totals[0]["last"]]


@inlined
def may_be_outdated(clock: np.void) -> bool:
    """Whether it is time to see if the population head has been left behind."""
    return clock["now"] % c.LASTING_CHANGE == 0 and clock["recency_gain"] > c.SUSPICIOUS_GAIN


@inlined
def step(state: State, model: Any, record: Row, label: int, weight: float, mode: int) -> int:
    """Score a record, then learn it if its weight is positive. A negative one unlearns it.

    `model` is the handle of `state`, and `mode` says whether and how to answer.
    """
    clock, scratch, learn = state.clock[0], state.scratch, weight > 0
    width = encode_with_pairs(state.encoder, record, state.workspace.items, signed(0), learn)
    if width < 0:
        return -width
    if learn and not sampling.has_room(state.sample, width):
        return NO_ROOM
    if weight < 0:
        _unlearn(model, width, label, -weight)
        return DONE

    gather(model, signed(0), width, weight < 0)
    score(scratch, state.weights)
    if learn:  # Here, so that the processor works on it and on the answer at once.
        set_proba(scratch, signed(POPULATION_HEAD))
    was_prompt = mode > 0 and _answer(model, record, mode, learn)
    if not learn:
        return DONE
    if timing.note_label(state.log, record, scratch, label, weight, mode == IN_TURN):
        timing.judge_experts(model)

    # The first record of a class could not have been got right, so it teaches the weights nothing.
    is_foreseeable = state.tables.totals[label, LASTING] > 0
    draw = uniform(mix(clock["seed"], clock["now"]))
    is_in_run = _extend_run(clock, state.card, label)
    is_mixed = not is_in_run and clock["recency_gain"] < c.WORTHWHILE_GAIN
    if is_foreseeable:
        _update(model, label, weight, draw, was_prompt, is_mixed)
    else:
        scratch.proba.fill(0)
    _advance(model, label)
    row = _observe(model, record, state.workspace.items[:width], label, weight, is_in_run)
    row["held_out"] = is_foreseeable and draw < clock["holdout"]
    _replay_some(model, label, is_in_run, is_mixed)
    needs_maintenance = (
        clock["now"] >= clock["next_check"]
        or has_doubled_in_a_run(clock, state.card)
        or may_be_outdated(clock)
        or is_alarmed(state.cusum)
        or is_crowded(state.encoder)
        or sampling.is_overfull(state.sample)
    )
    return MAINTENANCE if needs_maintenance else DONE
