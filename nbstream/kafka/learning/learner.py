"""The active learner, from taking over to its last checkpoint."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec import structs

from nbstream.errors import ModelFileError
from nbstream.kafka.checkpoints.format import Checkpoint
from nbstream.kafka.checkpoints.writer import Writer
from nbstream.kafka.clients.base import Offsets
from nbstream.kafka.learning.cache import Cache
from nbstream.kafka.learning.election import Election, recorded_offsets
from nbstream.kafka.learning.join import Join
from nbstream.kafka.learning.merge import Merge
from nbstream.kafka.learning.rebuild import update_cache
from nbstream.kafka.learning.trainer import Trainer
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.hooks import Event
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import Responder
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers
from nbstream.models.loading import from_bytes


class Learner:
    """Making one fences the last learner, and resumes from its checkpoint.

    `fresh` is the model to start from if there is none. With a `responder`, predictions are sent.
    Its connections and files are closed with `resources`.
    """

    def __init__(
        self,
        runtime: Runtime,
        decoder: Decoder,
        election: Election,
        fresh: Classifier,
        responder: Responder | None,
        resources: ExitStack,
    ) -> None:
        self._runtime, self._election, self._responder = runtime, election, responder
        enter, metrics = resources.enter_context, runtime.metrics
        self._writer = enter(closing(Writer(runtime)))
        saved = self._writer.take_over()
        self._last = last = saved or self._first_checkpoint(fresh)
        self.model = from_bytes(last.model)
        self.model.costs = fresh.costs or self.model.costs
        self._bounds, offsets_before = runtime.watcher.refresh(), dict(last.offsets)
        self._reconcile(last)
        self._partitions = self._bounds.partitions(*runtime.inputs)
        starts = {own: last.offsets[own] for own in self._partitions}
        self._offsets: Callable[[], Offsets] = lambda: starts
        metrics.gauges["lag"] = self._lag

        cache = enter(closing(Cache(runtime.settings)))
        update_cache(runtime, decoder, cache, last)
        self._join = join = Join(cache, last.join, list(last.offsets))
        self._outbox = enter(closing(Outbox(runtime)))
        self._trainer = Trainer(
            runtime, decoder, self._outbox, self.model, join, last, self._on_answers
        )
        self._merge = enter(closing(Merge(runtime, decoder, starts)))
        self._offsets = self._merge.offsets
        is_current = (
            last.history and last.topic_ids == self._bounds.ids and offsets_before == last.offsets
        )
        self._saved = self._progress() if is_current and last.join.rewind_to is None else None
        self._next_checkpoint = 0.0
        if saved:
            election.record(starts)
        metrics.gauges |= self._trainer.scores.gauges() | {"join_events": lambda: len(join)}
        metrics.log_swaps(self.model, is_new=True)
        metrics.set_version(last.version, last.time)
        log.info("learning from checkpoint %d, of %d records", last.version, self.model.records)

    def _first_checkpoint(self, fresh: Classifier) -> Checkpoint:
        runtime, settings = self._runtime, self._runtime.settings
        was_trimmed = runtime.watcher.refresh().first[settings.models_topic, 0] > 0
        if was_trimmed or recorded_offsets(runtime):
            raise ModelFileError(
                f"the topic {settings.models_topic} has lost its checkpoints. To go on from a "
                "model file, use `nbstream kafka restore FILE`; to start afresh, use a new name"
            )
        first = Checkpoint(fresh.to_bytes(), offsets=runtime.watcher.starts(*runtime.inputs))
        first.join.defer_until = None if fresh.records else 0
        return first

    def log_overridden(self, fresh: Classifier) -> None:
        """Warn if a checkpoint has set aside what the user asked to start from."""
        if not self._last.version:
            return
        if fresh.records:
            log.warning(
                "checkpoint %d overrides the model given (--model); "
                "`nbstream kafka restore FILE` makes a file the live model",
                self._last.version,
            )
        if self.model._get_params() != fresh._get_params() | {"costs": self.model.costs}:
            log.warning(
                "the checkpoint's model keeps its own options: %r", self.model._get_params()
            )

    def _reconcile(self, last: Checkpoint) -> None:
        """Change a checkpoint to suit the topics as they are now, and report what is gone."""
        runtime, bounds, join = self._runtime, self._bounds, last.join
        for topic in runtime.inputs:
            partitions = bounds.partitions(topic)
            went_back = any(
                at > bounds.written.get(own, 0)
                for own, at in last.offsets.items()
                if own[0] == topic
            )
            if went_back or last.topic_ids.get(topic, bounds.ids[topic]) != bounds.ids[topic]:
                runtime.report_recreated(topic)
                last.offsets |= {own: 0 for own in last.offsets if own[0] == topic}
                if topic == runtime.settings.events and join.end > join.first:
                    runtime.report_lost(
                        join.end - join.first, f"events of the join went with the old {topic}"
                    )
                    join.first, join.journal_first, last.unsent = join.end, join.journal_end, {}
            for own in partitions:
                # Partitions no longer read keep their places, which the journal refers to.
                if (gap := bounds.first[own] - last.offsets.setdefault(own, bounds.first[own])) > 0:
                    runtime.report_lost(
                        gap, f"messages of {topic}[{own[1]}] were deleted before they were read"
                    )
                    last.offsets[own] = bounds.first[own]

    def _lag(self) -> float:
        bounds, offsets = self._runtime.watcher.latest, self._offsets()
        partitions = bounds.partitions(*self._runtime.inputs)
        lag = sum(
            max(0, bounds.end[own] - offsets.get(own, bounds.first[own])) for own in partitions
        )
        return lag if lag or bounds.is_fresh() else math.nan

    def _on_answers(self, events: list[Event], answers: Answers) -> None:
        if self._responder:
            self._responder.send(self._outbox, self.model, self._last.version, events, answers)
        self._runtime.metrics.count_predictions([event.message for event in events], answers)

    def serve(self) -> None:
        """Until asked to stop, or until a topic has changed, when another `Learner` must follow."""
        runtime, time_to_look = self._runtime, Timer(0.25)
        while not runtime.stop.is_set():
            if time_to_look.take_due():
                bounds = runtime.watcher.latest
                if bounds.ids != self._bounds.ids:
                    return  # With no checkpoint, as the latest offsets may be the new topic's.
                if bounds.partitions(*runtime.inputs) != self._partitions:
                    break
                self._look_round()
            if self._writer.is_free() and time.monotonic() >= self._next_checkpoint:
                self._checkpoint()
            self._trainer.process(self._merge.poll(0.1))
        self._writer.finish()
        self._checkpoint()
        self._writer.finish()
        runtime.metrics.log_swaps(self.model)

    def _look_round(self) -> None:
        self._runtime.health.heartbeat()
        self._runtime.metrics.log_swaps(self.model)
        if self._writer.is_free():
            if self._writer.may_be_fenced():
                self._saved, self._next_checkpoint = None, 0.0
            elif self._progress() == self._saved and self._lag() == 0:
                self._runtime.made_progress()

    def _progress(self) -> object:
        return self._offsets(), self._join.first, len(self._trainer.early.by_id)

    def _checkpoint(self) -> None:
        runtime, last, scores = self._runtime, self._last, self._trainer.scores
        if (progress := self._progress()) == self._saved:
            return
        # First, or a crash could leave an event behind the offsets with no prediction.
        self._outbox.flush()
        join, unsent = self._join.snapshot(list(self._trainer.early.by_id.values()))
        began, offsets = time.monotonic(), self._offsets()
        new = last.successor(
            self.model,
            runtime.settings,
            scores.recent_error(),
            offsets=last.offsets | offsets,
            topic_ids=self._bounds.ids,
            join=join,
            scored=scores.scored,
            mistakes=scores.mistakes,
            unsent=last.unsent | unsent,
        )
        self._saved, self._last = progress, structs.replace(new, model=b"", unsent={})

        def on_commit() -> None:
            self._election.record(offsets)
            runtime.metrics.set_version(new.version, new.time)
            if new.offsets != last.offsets:
                runtime.made_progress()

        self._writer.write(new, on_commit)
        # A large model is saved less often, so that few events wait for a snapshot.
        pause = max(runtime.settings.checkpoint_seconds, 100 * (time.monotonic() - began))
        self._next_checkpoint = began + min(pause, 12 * runtime.settings.checkpoint_seconds)
