"""Predicts events, joins their labels to them, and teaches the model each label once."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nbstream.arrays import Array
from nbstream.kafka.answering import Arrivals, answered, predicted, sifted
from nbstream.kafka.client import Fetched, Partition
from nbstream.kafka.join import SLOT, UNKNOWN, EarlyLabel, Join
from nbstream.kafka.messages import Event
from nbstream.kafka.monitor import log
from nbstream.kafka.outbox import Outbox
from nbstream.kafka.runtime import Every, Runtime
from nbstream.models.classifier import Classifier
from nbstream.models.engine import Answers


class Teacher:
    def __init__(
        self, runtime: Runtime, outbox: Outbox, model: Classifier, sources: list[Partition]
    ) -> None:
        self.model, self.join = model, Join(runtime.settings.join_megabytes * 1e6)
        self.scored = self.mistakes = 0
        self._runtime, self._outbox, self._sources = runtime, outbox, sources
        self._decoder, self._may_warn = runtime.decoder, Every(60, at_once=True)
        self._time_to_sweep = Every(1)
        self._decoder.know_classes(model.classes)
        default = runtime.settings.default_label
        self._default = None if default is None else self._decoder.class_of(default)

    def _event(self, payload: bytes) -> Event:
        event = self._decoder.event(payload)
        if event.label is not None:
            event.label = self._decoder.class_of(event.label)
        return event

    def take_events(self, fetched: Fetched) -> list[tuple[Arrivals, Answers]]:
        arrivals = Arrivals(*sifted(fetched, fetched.values, self._event, self._outbox))
        ids = [str(event.id) for event in arrivals.events]
        if len(set(ids)) == len(ids) and self.join.numbers.keys().isdisjoint(ids):
            return [self._take_new(arrivals)]
        seen, is_new = set[str](), []
        for id_ in ids:
            is_new.append(id_ not in seen and id_ not in self.join.numbers)
            seen.add(id_)
        new, repeats = (
            arrivals.where([each == wanted for each in is_new]) for wanted in (True, False)
        )
        return [self._take_new(new), self._take_repeats(repeats)]

    def _take_new(self, arrivals: Arrivals) -> tuple[Arrivals, Answers]:
        labels: list[Hashable] = []

        def attempt(arrivals: Arrivals) -> Answers:
            early = self.join.early
            labels[:] = [event.label for event in arrivals.events]
            for at, event in enumerate(arrivals.events if early else ()):
                if held := early.get(str(event.id)):
                    labels[at] = held.label
            weights = [label is not None for label in labels]
            return self.model.answer_many(
                [event.features for event in arrivals.events], labels, weights
            )

        arrivals, answers = answered(self.model, arrivals, attempt, self._outbox)
        source, ids = arrivals.source, [str(event.id) for event in arrivals.events]
        for id_ in ids if self.join.early else ():
            self.join.early.pop(id_, None)
        places = {None: UNKNOWN} | {label: at for at, label in enumerate(answers.classes)}
        slots = np.zeros(len(ids), SLOT)
        slots["offset"], slots["time"] = source.offsets, source.times
        slots["source"], slots["choice"] = self._sources.index(source.partition), answers.choices
        slots["label"] = list(map(places.get, labels))
        self.join.add(ids, source.values, slots)
        self._score(slots["choice"], slots["label"], 1)
        return arrivals, answers

    def _take_repeats(self, arrivals: Arrivals) -> tuple[Arrivals, Answers]:
        """An event that comes again is predicted again, but is still one event to learn from."""
        arrivals, answers = predicted(self.model, arrivals, self._outbox)
        labelled = arrivals.where([event.label is not None for event in arrivals.events])
        self._apply(labelled.source, [(str(event.id), event.label) for event in labelled.events])
        return arrivals, answers

    def take_labels(self, fetched: Fetched) -> None:
        self._apply(*sifted(fetched, fetched.values, self._decoder.label, self._outbox))

    def _apply(self, source: Fetched, labels: list[tuple[str, Hashable]]) -> None:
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
        places = self._teach(
            [x for _, x in changed], [latest[number] for number, _ in changed], slots
        )
        self.join.relabel(numbers, places)

    def _teach(self, records: list[dict[Any, Any]], labels: list[Hashable], slots: Array) -> Array:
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
                if self._may_warn:
                    log.warning(
                        "events are leaving the join before their labels; raise join_megabytes"
                    )
            if self._default is not None:
                records = [self._decoder.event(payload).features for payload in payloads]
                self._teach(records, [self._default] * len(records), slots)
        if self._default is not None and self._time_to_sweep:
            self._relabel(dict.fromkeys(self.join.overdue(deadline).tolist(), self._default))
        for held in self.join.expire_early(deadline):
            reason = f"the label {held.label!r} found no event with the id {held.id!r} in time"
            self._outbox.dead_letter(self._sources[held.source], held.offset, None, reason)
