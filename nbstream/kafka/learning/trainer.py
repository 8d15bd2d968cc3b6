"""Predicts events, joins their labels to them, and trains the model on each label once."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.kafka.clients.base import Messages, Partition
from nbstream.kafka.learning.join import SLOT, UNKNOWN, EarlyLabel, Join
from nbstream.kafka.messages.decoding import Event
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import (
    EventBatch,
    convert_each,
    predict_batch,
    without_refused,
)
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer
from nbstream.models.classifier import Classifier
from nbstream.models.engine import Answers


class Trainer:
    def __init__(
        self, runtime: Runtime, outbox: Outbox, model: Classifier, sources: list[Partition]
    ) -> None:
        self.model, self.join = model, Join(runtime.settings.join_megabytes * 1e6)
        self.scored = self.mistakes = 0
        self._runtime, self._outbox, self._sources = runtime, outbox, sources
        self._decoder, self._may_warn = runtime.decoder, Timer(60, at_once=True)
        self._time_to_sweep = Timer(1)
        self._decoder.know_classes(model.classes)
        default = runtime.settings.default_label
        self._default = None if default is None else self._decoder.class_of(default)

    def _event(self, payload: bytes) -> Event:
        event = self._decoder.event(payload)
        if event.label is not None:
            event.label = self._decoder.class_of(event.label)
        return event

    def process_events(self, fetched: Messages) -> list[tuple[EventBatch, Answers]]:
        batch = EventBatch(*convert_each(fetched, fetched.values, self._event, self._outbox))
        ids = [str(event.id) for event in batch.events]
        if len(set(ids)) == len(ids) and self.join.numbers.keys().isdisjoint(ids):
            return [self._process_new(batch)]
        seen, is_new = set[str](), []
        for id_ in ids:
            is_new.append(id_ not in seen and id_ not in self.join.numbers)
            seen.add(id_)
        new, repeats = (
            batch.where([each == wanted for each in is_new]) for wanted in (True, False)
        )
        return [self._process_new(new), self._process_repeats(repeats)]

    def _process_new(self, batch: EventBatch) -> tuple[EventBatch, Answers]:
        labels: list[Hashable] = []

        def attempt(batch: EventBatch) -> Answers:
            early = self.join.early
            labels[:] = [event.label for event in batch.events]
            for at, event in enumerate(batch.events if early else ()):
                if held := early.get(str(event.id)):
                    labels[at] = held.label
            weights = [label is not None for label in labels]
            return self.model.answer_many(
                [event.features for event in batch.events], labels, weights
            )

        batch, answers = without_refused(self.model, batch, attempt, self._outbox)
        source, ids = batch.source, [str(event.id) for event in batch.events]
        for id_ in ids if self.join.early else ():
            self.join.early.pop(id_, None)
        places = {None: UNKNOWN} | {label: at for at, label in enumerate(answers.classes)}
        slots = np.zeros(len(ids), SLOT)
        slots["offset"], slots["time"] = source.offsets, source.times
        slots["source"], slots["choice"] = self._sources.index(source.partition), answers.choices
        slots["label"] = list(map(places.get, labels))
        self.join.add(ids, source.values, slots)
        self._score(slots["choice"], slots["label"], 1)
        return batch, answers

    def _process_repeats(self, batch: EventBatch) -> tuple[EventBatch, Answers]:
        """An event that comes again is predicted again, but is still one event to learn from."""
        batch, answers = predict_batch(self.model, batch, self._outbox)
        labelled = batch.where([event.label is not None for event in batch.events])
        self._apply(labelled.source, [(str(event.id), event.label) for event in labelled.events])
        return batch, answers

    def process_labels(self, fetched: Messages) -> None:
        self._apply(*convert_each(fetched, fetched.values, self._decoder.label, self._outbox))

    def _apply(self, source: Messages, labels: list[tuple[str, Hashable]]) -> None:
        latest: dict[int, Hashable] = {}
        place = self._sources.index(source.partition)
        for (id_, label), time, offset in zip(labels, source.times, source.offsets, strict=True):
            if (number := self.join.numbers.get(id_)) is None:
                self.join.early[id_] = EarlyLabel(id_, label, time, place, offset)
            else:
                latest[number] = label
        self._relabel(latest)

    def _relabel(self, latest: dict[int, Hashable]) -> None:
        """Learn each event's label, unless it has been already; a changed one replaces the old."""
        classes, changed = self.model.classes, []
        for number, label in latest.items():
            before = int(self.join.slot(number)["label"])
            if before == UNKNOWN or classes[before] != label:
                changed.append((number, self._decoder.event(self.join.payload(number)).features))
                if before != UNKNOWN:
                    self.model.unlearn_one(changed[-1][1], classes[before])
        numbers = np.array([number for number, _ in changed], np.int64)
        slots = self.join.slot(numbers)
        self._score(slots["choice"], slots["label"], -1)
        places = self._learn(
            [x for _, x in changed], [latest[number] for number, _ in changed], slots
        )
        self.join.relabel(numbers, places)

    def _learn(self, records: list[dict[Any, Any]], labels: list[Hashable], slots: Array) -> Array:
        if records:
            self.model.learn_many(records, labels)
        places = {label: at for at, label in enumerate(self.model.classes)}
        taught = np.array([places[label] for label in labels], np.int64)
        self._score(slots["choice"], taught, 1)
        return taught

    def _score(self, choices: Array, labels: Array, sign: int) -> None:
        """The running error is of what was predicted when each event came."""
        is_scored = (labels != UNKNOWN) & (choices != UNKNOWN)
        self.scored += sign * int(is_scored.sum())
        self.mistakes += sign * int((is_scored & (choices != labels)).sum())
        if sign > 0:
            self._runtime.monitor.learnt.inc(int((labels != UNKNOWN).sum()))

    def expire(self, watermark: float) -> None:
        deadline = watermark - 1000 * self._runtime.settings.label_wait
        while self.join.is_behind(deadline):
            slots, payloads = self.join.expire(deadline)
            if crowded_out := int((slots["time"] >= deadline).sum()):
                self._runtime.monitor.crowded_out.inc(crowded_out)
                if self._may_warn.take_due():
                    log.warning(
                        "events are leaving the join before their labels; raise join_megabytes"
                    )
            if self._default is not None:
                records = [self._decoder.event(payload).features for payload in payloads]
                self._learn(records, [self._default] * len(records), slots)
        if self._default is not None and self._time_to_sweep.take_due():
            self._relabel(dict.fromkeys(self.join.overdue(deadline).tolist(), self._default))
        for held in self.join.expire_early(deadline):
            reason = f"the label {held.label!r} found no event with the id {held.id!r} in time"
            self._outbox.dead_letter(self._sources[held.source], held.offset, None, reason)
