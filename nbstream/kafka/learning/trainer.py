"""Predicts events, joins their labels to them, and trains the model on each label once."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.errors import InputError
from nbstream.io.labels import Labels
from nbstream.kafka.checkpoints.format import Checkpoint, EarlyLabel
from nbstream.kafka.checkpoints.journal import DEFERRED, UNKNOWN
from nbstream.kafka.clients.base import Message
from nbstream.kafka.learning.cache import Waiting
from nbstream.kafka.learning.join import EarlyLabels, Join
from nbstream.kafka.learning.merge import Merged
from nbstream.kafka.learning.rebuild import decode_again
from nbstream.kafka.messages.decoding import Decoder, Label, as_bad_message
from nbstream.kafka.messages.hooks import BadMessage, Event, Retry
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import accepted_by
from nbstream.kafka.metrics import Scores
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers

# A step's events are all predicted before its late labels are learnt. A longer one would also
# outgrow the processor's cache.
_STEP = 1000
_MOST_EXPIRING, _MOST_SPELLINGS = 2000, 10_000


class _Example(NamedTuple):
    number: int
    event: Event
    label: Hashable


class Trainer:
    """What the model learns, and in which order, depends only on the order of the messages.

    An event's wait ends just before the first message that is over `label_wait` later. With a
    `default_label`, only the other classes' labels come until the first wait ends. They would
    swamp a warm start, so the events of that time are learnt as their waits end, with whichever
    label they have by then. `join.defer_until` is when that time is over.

    `on_answers` is called with each batch of events and the model's answers to them.
    """

    def __init__(
        self,
        runtime: Runtime,
        decoder: Decoder,
        outbox: Outbox,
        model: Classifier,
        join: Join,
        last: Checkpoint,
        on_answers: Callable[[list[Event], Answers], None],
    ) -> None:
        self._runtime, self._decoder, self._outbox = runtime, decoder, outbox
        self._model, self._join, self._on_answers = model, join, on_answers
        self._events, self._wait = runtime.settings.events, 1000 * runtime.settings.label_wait
        self._labels = runtime.settings.labels
        self.early = EarlyLabels(last.join.early, runtime.settings.join_megabytes * 1e6 / 4)
        self.scores = Scores(join.classes, last.scored, last.mistakes)
        self._spellings = Labels(model.classes, untyped=False)
        self._admissions: dict[object, Hashable] = {}
        default = decoder.check_label(runtime.settings.default_label)
        self._default = None if default is None else self._class_of(default)
        self._examples: list[_Example] = []
        self._scored: list[tuple[int, int, bytes]] = []
        self._time, self._time_to_sweep = join.time, Timer(1)

    def _class_of(self, label: Hashable) -> Hashable:
        """1 and "1" are one class, as in files. A new one counts towards the limit of classes."""
        return self._spellings.classes[self._spellings.place(label)]

    def _admitted(self, label: object, message: Message) -> Hashable:
        """The label's class, or None if it is empty or has been made a dead letter."""
        try:
            return self._admissions[label]
        except (KeyError, TypeError):
            pass
        try:
            checked = self._decoder.check_label(label)
            admitted = None if checked is None else self._class_of(checked)
        except InputError as error:
            self._outbox.dead_letter(message, as_bad_message(error, "bad_label"))
            return None
        if len(self._admissions) < _MOST_SPELLINGS:
            self._admissions[label] = admitted
        return admitted

    def process(self, merged: Merged) -> None:
        """Predict the events, and learn the labels and the ends of waits, in their order."""
        messages, times, stamps, watermark = merged
        deadlines = np.minimum(times, watermark) - self._wait
        has_labels = self._labels in map(attrgetter("topic"), messages)
        start = 0
        while start < len(messages):
            self._expire(deadlines[start])
            end = min(start + _STEP, len(messages))
            due = self._join.oldest(deadlines[end - 1], _MOST_EXPIRING)
            # No event but those in `due` may expire during the step.
            bound = due[-1].time if len(due) == _MOST_EXPIRING else times[start]
            span = slice(start, min(end, int(deadlines.searchsorted(bound, "right"))))
            self._step(messages[span], times[span], stamps[span], deadlines[span], due, has_labels)
            self._join.spill()
            self._runtime.health.heartbeat()
            start, self._time = span.stop, int(times[span.stop - 1])
        deadline = min(max(self._time, self._join.time), watermark) - self._wait
        self._expire(deadline)
        for held in self.early.expire(deadline) if self._time_to_sweep.take_due() else ():
            reason = f"the label {held.label!r} found no event with the id {held.id!r} in time"
            self._outbox.dead_letter(held.message, BadMessage("no_event", reason))

    def _decode(self, message: Message) -> Event | Label | None:
        is_event = message.topic == self._events
        return self._decoder.event(message) if is_event else self._decoder.label(message)

    def _step(
        self,
        messages: list[Message],
        times: Array,
        stamps: Array,
        deadlines: Array,
        due: list[Waiting],
        has_labels: bool,
    ) -> None:
        join = self._join
        decoded = self._outbox.convert_each(
            messages, self._decode if has_labels else self._decoder.event
        )
        events = [item for item in decoded if isinstance(item, Event)]
        events, X = accepted_by(self._model, events, self._outbox)
        ids = [str(event.id) for event in events]
        if len(events) == len(messages):
            kept, event_times = [True] * len(events), times
        else:
            accepted = set(map(id, events))
            is_event = [id(item) in accepted for item in decoded]
            kept = [
                was or isinstance(item, Label) for was, item in zip(is_event, decoded, strict=True)
            ]
            event_times = times[is_event]
        event_times = np.maximum(event_times, join.time)
        if events:
            join.time = int(event_times[-1])
            self._begin_deferring(int(event_times[0]))
        late = [item for item in decoded if isinstance(item, Label)] if has_labels else []
        known = join.find(ids + [str(item.id) for item in late])
        for event in events:
            if event.label is not None:
                event.label = self._admitted(event.label, event.message)
        is_simple = (
            not (late or known or self._runtime.hooks.learn)
            and len(set(ids)) == len(ids)
            and self.early.by_id.keys().isdisjoint(ids)
            and not (due and (self._default is not None or due[0].time < (join.defer_until or 0)))
            and not (events and event_times[0] < (join.defer_until or 0))
        )
        if is_simple and self._learn_inline(events, X, ids, event_times):
            join.first += sum(event.time < deadlines[-1] for event in due)
            return
        rows = []
        if events:
            answers = self._model.answer_many(X, [None] * len(events), 0.0)
            self._on_answers(events, answers)
            rows = self._waiting(events, ids, event_times, answers)
        expired = np.searchsorted([event.time for event in due], deadlines)
        held_from = np.maximum(times, stamps)
        steps = zip(
            decoded, kept, expired.tolist(), deadlines.tolist(), held_from.tolist(), strict=True
        )
        next_row, first = iter(rows).__next__, join.first
        added: list[Waiting] = []  # They enter the join together, unless a label needs one.
        for item, is_kept, count, deadline, time in steps:
            while join.first < first + count:
                self._end_wait(due[join.first - first])
            if item is None or not is_kept:
                continue
            id_, label, message = str(item.id), item.label, item.message
            is_new = known.get(id_, -1) < join.first
            if isinstance(item, Label) and is_new:
                self.early.add(EarlyLabel(id_, label, time, message))
                continue
            at_hand = None
            # An event that comes again is predicted again, but is still one event to learn from.
            if isinstance(item, Event) and (row := next_row()) and is_new:
                known[id_], at_hand = join.end + len(added), item
                added.append(row)
                if id_ in self.early.by_id and self.early.by_id[id_].time >= deadline:
                    held = self.early.pop(id_)
                    label, message = held.label, held.message
            if label is not None and (label := self._admitted(label, message)) is not None:
                if known[id_] >= join.end:
                    join.add(added)
                    added = []
                self._relabel(known[id_], label, at_hand)
        join.add(added)
        self._learn_examples()

    def _begin_deferring(self, time: int) -> None:
        if self._join.defer_until is None:
            self._join.defer_until = 0 if self._default is None else int(time + self._wait)
            if self._join.defer_until:
                log.info("as this is a warm start, learning begins after the first label_wait")

    def _learn_inline(self, events: list[Event], X: object, ids: list[str], times: Array) -> bool:
        """New events and nothing else take one call of the model. False if it refuses them."""
        if not events:
            return True
        labels = [event.label for event in events]
        weights = [0.0 if event.label is None else event.weight for event in events]
        try:
            answers = self._model.answer_many(X, labels, weights)
        except InputError:
            return False
        self._on_answers(events, answers)
        rows = self._waiting(events, ids, times, answers)
        place_of = {
            label: self._join.place_of(label)
            for label in dict.fromkeys(labels)
            if label is not None
        }
        places = [place_of.get(label, UNKNOWN) for label in labels]
        self._join.add(rows, places)
        scores = [
            (row.choice, at, row.proba) for row, at in zip(rows, places, strict=True) if at >= 0
        ]
        self.scores.add(scores)
        self._runtime.metrics.learnt.inc(len(scores))
        return True

    def _waiting(
        self, events: list[Event], ids: list[str], times: Array, answers: Answers
    ) -> list[Waiting]:
        places = [self._join.place_of(label) for label in answers.classes]
        proba = np.zeros((len(events), max(places, default=0) + 1), np.float32)
        proba[:, places] = answers.proba[:, : len(places)]
        choices = np.array([*places, UNKNOWN])[answers.choices].tolist()
        packed = proba.view(f"V{4 * proba.shape[1]}").ravel().tolist()
        messages = [event.message for event in events]
        return list(map(Waiting, ids, messages, times.tolist(), choices, packed))

    def _expire(self, deadline: float) -> None:
        while due := self._join.oldest(deadline, _MOST_EXPIRING):
            for event in due:
                self._end_wait(event)
            self._learn_examples()
            self._runtime.health.heartbeat()

    def _end_wait(self, waiting: Waiting) -> None:
        """Take the first event out of the join, and learn it if it has waited for this."""
        join = self._join
        if self._default is not None or waiting.time < (join.defer_until or 0):
            label, learnt = join.labels_of(join.first)
            if learnt == DEFERRED:
                self._queue(join.first, waiting, join.classes[label], None)
            elif label == UNKNOWN and self._default is not None:
                self._scored.append((waiting.choice, join.place_of(self._default), waiting.proba))
                self._queue(join.first, waiting, self._default, None)
        join.first += 1

    def _relabel(self, number: int, label: Hashable, event: Event | None) -> None:
        """Learn a label, unless it is a repeat. A changed one replaces what was learnt."""
        join = self._join
        place, (before, learnt) = join.place_of(label), join.labels_of(number)
        if place == before:
            return
        waiting = join[number]
        self.scores.retract(waiting.choice, before)
        self._scored.append((waiting.choice, place, waiting.proba))
        if learnt < 0 and waiting.time < (join.defer_until or 0):
            return join.set_labels(number, place, DEFERRED)
        if learnt not in (UNKNOWN, place):
            self._learn_examples()
            if join.labels_of(number)[1] >= 0:  # Unless the model has just refused it.
                if (event := self._event_in(waiting)) is None:
                    return None
                # It has no such class if the weight was 0, or if a hook learnt something else.
                with suppress(InputError):
                    old = self._class_of(join.classes[learnt])
                    self._model.unlearn_one(event.features, old, event.weight)
        is_learnt = learnt == place or self._queue(number, waiting, label, event)
        join.set_labels(number, place, place if is_learnt else UNKNOWN)

    def _event_in(self, waiting: Waiting) -> Event | None:
        if waiting.message is None:
            return None
        try:
            return decode_again(self._runtime, self._decoder, waiting.message)
        except Exception as error:
            self._outbox.dead_letter(waiting.message, as_bad_message(error, "malformed"))
            return None

    def _queue(self, number: int, waiting: Waiting, label: Hashable, event: Event | None) -> bool:
        if event := event or self._event_in(waiting):
            self._examples.append(_Example(number, event, label))
        return event is not None

    def _learn_examples(self) -> None:
        examples, self._examples = self._examples, []
        self.scores.add(self._scored)
        self._scored = []
        try:
            if examples:
                self._learn(examples)
        except Exception:  # A model refuses a whole batch for one record, and is then unchanged.
            for example in examples:
                try:
                    self._learn([example])
                except Exception as error:
                    self._outbox.dead_letter(
                        example.event.message, as_bad_message(error, "refused")
                    )
                    if example.number >= self._join.first:
                        label = self._join.labels_of(example.number)[0]
                        self._join.set_labels(example.number, label, UNKNOWN)

    def _learn(self, examples: list[_Example]) -> None:
        events, labels = [each.event for each in examples], [each.label for each in examples]
        if hook := self._runtime.hooks.learn:
            try:
                hook(self._model, events, labels)
            except Retry as error:
                self._runtime.pause_for(
                    error, self._events, lambda own: hook(own, events, labels), self._model
                )
        else:
            weights = [event.weight for event in events]
            self._model.learn_many([event.features for event in events], labels, weights)
        self._runtime.metrics.learnt.inc(len(examples))
