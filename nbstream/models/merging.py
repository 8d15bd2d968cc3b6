"""Merging models: which ones may be merged, and the steps for streaming ones."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any, cast

import numpy as np

from nbstream._native.interrupts import uninterrupted
from nbstream.encoding.bins import BINS
from nbstream.errors import InputError
from nbstream.inputs.roles import Roles
from nbstream.models.classifier import Classifier
from nbstream.models.engines.streaming import StreamingEngine
from nbstream.selection import binning
from nbstream.streaming.merging import as_shard, outline, thin_in_proportion, with_counts
from nbstream.streaming.replay import refit
from nbstream.streaming.state import Learnt
from nbstream.streaming.weights import POPULATION_HEAD

# Of selecting and refitting. The second can find the pairs that show only beside the first's.
_ROUNDS = 2


def _refusal(reason: str) -> InputError:
    return InputError(f"the models cannot be merged: {reason}")


def _settings(model: Classifier) -> dict[str, Any]:
    """All that decides which entries a record gives."""
    roles = model._engine.roles
    found = {field.name: getattr(roles, field.name) for field in fields(Roles)}
    return found | {"pairs": set(map(frozenset, getattr(model, "pairs", None) or ()))}


def check_alike(models: Sequence[Classifier]) -> None:
    """Raise InputError unless these models all read records in the same way."""
    ours, roles = _settings(models[0]), dict[Hashable, str]()
    for model in models:
        if model._kind != models[0]._kind:
            raise _refusal(f"one is a {models[0]._kind} and another a {model._kind}")
        for option, theirs in _settings(model).items():
            if theirs == ours[option] or (option == "counts" and not model.records):
                continue
            if option == "counts":
                raise _refusal("only one reads word counts; give each the same option counts")
            if option == "composes":
                raise _refusal("only one keeps decomposed accents, as format 1 did; train it again")
            both = (set(own.items() if option == "time" else own) for own in (theirs, ours[option]))
            odd = min(set.symmetric_difference(*both), key=str)
            odd = tuple(sorted(odd, key=str)) if option == "pairs" else odd
            raise _refusal(f"they have different options, as only one has {odd!r} in {option}")
        # A column is one of categories until a value shows otherwise.
        for name, role in model.column_roles.items():
            if role != "category" and roles.setdefault(name, role) != role:
                raise _refusal(
                    f"{name!r} has the role {roles[name]} in one and {role} in another; declare "
                    f"it for all of them, as in --categorical {name} or --numeric {name}"
                )
    targets = sorted({model.label_column for model in models if model.label_column})
    if len(targets) > 1:
        raise _refusal(f"one predicts {targets[0]!r} and another {targets[1]!r}")


def _merge_into(engine: StreamingEngine, others: Sequence[Any]) -> None:
    """Make `engine`, which nothing else uses, the merged model. It has every class already."""
    ours: Learnt = engine.state.learnt()
    shards = []
    for other in [engine] * bool(ours.clock["now"][0]) + list(others):
        places = np.array([engine.classes[label] for label in other.classes], np.int64)
        learnt = other.copied()[0] if other is engine else other.state.learnt()
        shards.append(as_shard(learnt, places, len(engine.classes)))
    state = outline(ours, shards, engine.selector.method is not None)
    uneven = binning.uneven_columns(state, is_strict=True)
    if uneven.any():
        state = state.with_encoder(state.encoder.with_room(BINS * int(uneven.sum())))
        binning.recut(state, uneven)
    engine.adopt(with_counts(state, shards).with_room())

    # Once over every shard's sample, whose residuals are those of a model that knew less.
    refit(engine.handle, 1)
    thin_in_proportion(engine.state, shards)
    for _ in range(_ROUNDS):
        clock = engine.state.clock[0]
        clock["next_check"] = clock["next_selection"] = clock["next_search"] = clock["now"]
        engine.maintain()
        engine.state.weights.linear.loosen(POPULATION_HEAD)
        refit(engine.handle, 1)


def merge_streaming(model: Classifier, others: Sequence[Classifier]) -> None:
    """`StreamingNB.merge`. The work is done on copies, so a failure changes no model."""
    for other in others:
        if not isinstance(other, Classifier):
            raise InputError(f"only a StreamingNB can be merged, not a {type(other).__name__}")
    # First, so that two models merging each other never hold both locks.
    copies = [copy.deepcopy(other) for other in others]
    with model._engine.lock:
        copies.insert(0, work := copy.deepcopy(model))
        if any(own._engine.roles.counts for own in copies):
            for own in copies:
                if own.counts is None and own._early is not None:
                    own._restart_with_counts()
        check_alike(copies)
        engines = [own._engine for own in copies[1:] if own.records]
        if not engines:
            return
        merged = cast(StreamingEngine, work._engine)
        for engine in engines:
            for label in engine.classes:
                merged.add_class(label)
        _merge_into(merged, engines)
        with uninterrupted():
            if merged.roles != model._engine.roles:
                model._restart_with_counts()
            live = cast(StreamingEngine, model._engine)
            for label in merged.classes:
                live.add_class(label)
            live.selector = merged.selector
            live.adopt(live.state.holding(merged.state.learnt()).with_room())
            model._early = None
            model.label_column = next(
                (own.label_column for own in copies if own.label_column), None
            )


def merge_all(model: Any, others: Sequence[Any]) -> None:
    """Merge models of either kind into the first: all of them, or none."""
    if isinstance(model._engine, StreamingEngine):
        merge_streaming(model, others)
    elif others := [other for other in others if other.records]:
        check_alike([*others, model])
        joined = copy.deepcopy(others[0])
        for other in others[1:]:
            joined.merge(other)
        model.merge(joined)
