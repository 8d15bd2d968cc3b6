"""A predictor: one member of a consumer group, answering with the newest published model."""

import math
import time
from contextlib import closing, suppress

from nbstream.errors import KafkaError
from nbstream.kafka.checkpoints.follower import Follower
from nbstream.kafka.clients.base import Consumer, Message, Offsets, Partition
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import Responder, accepted_by
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer

_COMMIT_SECONDS, _STALL_SECONDS = 1.0, 60.0


class Predictor:
    """Predicts its share of the events, and commits an offset only after the predictions."""

    def __init__(
        self, runtime: Runtime, decoder: Decoder, responder: Responder, follower: Follower
    ) -> None:
        self._runtime, self._decoder = runtime, decoder
        self._responder, self._follower = responder, follower
        self._topic, self._group = runtime.settings.events, f"{runtime.settings.name}-predictors"
        self._topic_id = runtime.watcher.latest.ids[self._topic]
        self._has_begun = False
        self._reached: Offsets = {}  # For each partition in hand, the next offset to be predicted.
        self._committed: Offsets = {}

    def _lag(self) -> float:
        bounds = self._runtime.watcher.latest
        lag = sum(max(0, bounds.end.get(own, 0) - at) for own, at in list(self._reached.items()))
        return lag if lag or (self._reached and bounds.is_fresh()) else math.nan

    def serve(self) -> None:
        """Until asked to stop, or until the topic has been made again."""
        runtime = self._runtime
        with (
            runtime.client.naming(
                f"cannot read the topic {self._topic} in the group {self._group}"
            ),
            closing(runtime.client.consumer(self._group)) as consumer,
            closing(Outbox(runtime)) as outbox,
        ):
            self._begin(consumer)
            runtime.metrics.gauges["lag"] = self._lag
            if self._follower.current is None:
                log.info("waiting for a model on the topic %s", runtime.settings.models_topic)
            while self._follower.current is None:
                runtime.health.heartbeat()
                if runtime.stop.wait(0.05):
                    return
            consumer.subscribe(self._topic)
            try:
                self._consume(consumer, outbox)
            finally:
                runtime.health.ready = False

    def _begin(self, consumer: Consumer) -> None:
        """Give a new group its offsets, so that a later partition is still read from its start."""
        runtime = self._runtime
        bounds = runtime.watcher.refresh()
        partitions = bounds.partitions(self._topic)
        committed = consumer.committed(partitions)
        if bounds.ids[self._topic] != self._topic_id:
            runtime.report_recreated(self._topic)
            starts = dict.fromkeys(partitions, 0)
        else:
            starts = {} if committed or self._has_begun else runtime.watcher.starts(self._topic)
        if starts:
            with suppress(*runtime.client.errors):  # Refused if another predictor has joined first.
                consumer.commit(starts)
        self._topic_id, self._has_begun = bounds.ids[self._topic], True
        self._reached = {own: bounds.first[own] for own in partitions} | committed | starts

    def _consume(self, consumer: Consumer, outbox: Outbox) -> None:
        runtime, time_to_commit = self._runtime, Timer(_COMMIT_SECONDS)
        in_hand, moved = set[Partition](), time.monotonic()
        while not runtime.stop.is_set():
            runs = consumer.poll(1.0)
            runtime.health.heartbeat()
            runtime.health.ready = consumer.has_joined
            is_due = time_to_commit.take_due()
            if consumer.has_joined and (
                is_due or any((run[0].topic, run[0].partition) not in in_hand for run in runs)
            ):
                in_hand = self._follow_assignment(consumer, in_hand)
            for run in runs:
                self._predict(run, outbox)
            if runs or not self._lag() > 0:
                moved = time.monotonic()
            if not is_due:
                continue
            if runtime.watcher.latest.ids[self._topic] != self._topic_id:
                return outbox.flush()
            if time.monotonic() - moved > _STALL_SECONDS:
                raise KafkaError(
                    f"the topic {self._topic} has messages, but the group {self._group} gets none"
                )
            self._commit(consumer, outbox, in_hand)
        self._commit(consumer, outbox, in_hand)

    def _follow_assignment(self, consumer: Consumer, before: set[Partition]) -> set[Partition]:
        assigned, first = set(consumer.assignment()), self._runtime.watcher.latest.first
        gained = sorted(assigned - before)
        starts = {own: first.get(own, 0) for own in gained} | (
            consumer.committed(gained) if gained else {}
        )
        self._reached = {own: at for own, at in self._reached.items() if own in assigned} | starts
        return assigned

    def _advance(self, own: Partition, offset: int) -> None:
        """Offsets that were passed over are transaction markers, unless retention took them."""
        if offset > (reached := self._reached.get(own, offset)):
            watcher = self._runtime.watcher
            # A marker takes one offset, and is too common to ask the broker about.
            bounds = watcher.refresh() if offset > reached + 1 else watcher.latest
            if (lost := min(offset, bounds.first.get(own, 0)) - reached) > 0:
                what = f"messages of {own[0]}[{own[1]}] were deleted before they were predicted"
                self._runtime.report_lost(lost, what)
            self._reached[own] = offset

    def _predict(self, run: list[Message], outbox: Outbox) -> None:
        own, (model, version) = (run[0].topic, run[0].partition), self._follower.wait()
        self._advance(own, run[0].offset)
        events = list(filter(None, outbox.convert_each(run, self._decoder.event)))
        events, X = accepted_by(model, events, outbox)
        if events:
            answers = model.answer_many(X)
            self._responder.send(outbox, model, version, events, answers)
            self._runtime.metrics.count_predictions([event.message for event in events], answers)
        self._reached[own] = run[-1].offset + 1

    def _commit(self, consumer: Consumer, outbox: Outbox, in_hand: set[Partition]) -> None:
        outbox.flush()  # First, so that no committed event lacks its prediction.
        bounds = self._runtime.watcher.latest
        for own in in_hand.intersection(consumer.assignment()):
            if self._reached[own] < (end := bounds.end.get(own, 0)):
                self._advance(own, end if bounds.first[own] == end else consumer.position(own))
        offsets = {own: self._reached[own] for own in in_hand.intersection(consumer.assignment())}
        has_moved = offsets != self._committed
        if offsets and has_moved:
            # If the group is rebalancing, the next owner predicts these events again.
            with suppress(*self._runtime.client.errors):
                consumer.commit(offsets)
                self._committed = offsets
        if consumer.has_joined and (has_moved or not self._lag() > 0):
            self._runtime.made_progress()
