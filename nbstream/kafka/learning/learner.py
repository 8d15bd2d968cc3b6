"""The active learner, from taking over to its last checkpoint."""

import time
from contextlib import ExitStack, closing

import numpy as np

from nbstream.kafka.checkpoints.format import WAITING, Checkpoint
from nbstream.kafka.checkpoints.store import Writer
from nbstream.kafka.clients.base import Partition
from nbstream.kafka.learning.merge import Merge
from nbstream.kafka.learning.rebuild import rebuild
from nbstream.kafka.learning.trainer import Trainer
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import publish
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes

_NEW_PARTITION_SECONDS = 60


class Learner:
    """`fresh` is the model to start from if Kafka holds no checkpoint."""

    def __init__(
        self, runtime: Runtime, fresh: Classifier, publishes: bool, resources: ExitStack
    ) -> None:
        self._runtime, self._publishes, enter = runtime, publishes, resources.enter_context
        self._writer = enter(closing(Writer(runtime)))
        saved = self._writer.take_over()
        self._outbox = enter(closing(Outbox(runtime)))
        self._consumer = enter(closing(runtime.client.consumer()))
        last = saved or Checkpoint(0, fresh.to_bytes(), {}, np.zeros(0, WAITING), [], 0, 0)
        self.model, self._version = from_bytes(last.model), last.version
        self.model.costs = fresh.costs or self.model.costs
        if self.model._get_params() != fresh._get_params() | {"costs": self.model.costs}:
            log.warning(
                "the checkpoint's model keeps its own options: %r", self.model._get_params()
            )

        self._partitions = self._list_partitions()
        # Partitions no longer read keep their places, which the join refers to.
        self._offsets = last.offsets | {own: last.offsets.get(own, 0) for own in self._partitions}
        self._trainer = Trainer(runtime, self._outbox, self.model, list(self._offsets))
        self._trainer.scored, self._trainer.mistakes = last.scored, last.mistakes
        rebuild(self._trainer.join, last, runtime)
        starts = {own: self._offsets[own] for own in self._partitions}
        self._merge = Merge(self._consumer, starts, runtime.settings.idle_seconds)
        self._saved = (dict(self._merge.offsets), self.model.records) if saved else None
        self._next_checkpoint = 0.0
        runtime.monitor.log_swaps(self.model, is_new=True)
        runtime.monitor.version.set(last.version)
        log.info("learning from checkpoint %d, of %d records", last.version, self.model.records)

    def _list_partitions(self) -> list[Partition]:
        settings = self._runtime.settings
        partitions = []
        for topic in filter(None, (settings.events, settings.labels)):
            partitions += self._consumer.partitions(topic) or [(topic, 0)]
        return partitions

    def serve(self) -> None:
        """Until asked to stop, or until a topic has gained a partition."""
        runtime, time_to_report = self._runtime, Timer(0.25)
        time_to_look = Timer(_NEW_PARTITION_SECONDS)
        while not runtime.stop.is_set():
            if self._writer.is_free() and time.monotonic() >= self._next_checkpoint:
                self._checkpoint()
            self._work()
            if time_to_report.take_due():
                self._report()
            if time_to_look.take_due() and self._list_partitions() != self._partitions:
                break
        self._writer.finish()
        self._checkpoint()
        self._writer.finish()
        self._report()

    def _work(self) -> None:
        runtime, trainer = self._runtime, self._trainer
        for fetched in self._merge.poll(0.1):  # Events come before labels.
            if fetched.partition[0] != runtime.settings.events:
                trainer.process_labels(fetched)
                continue
            for batch, answers in trainer.process_events(fetched):
                if self._publishes:
                    publish(runtime, self._outbox, self.model, self._version, batch, answers)
                runtime.monitor.predicted(batch.source.times)
        trainer.expire(self._merge.watermark())

    def _report(self) -> None:
        monitor, trainer = self._runtime.monitor, self._trainer
        monitor.heartbeat()
        monitor.log_swaps(self.model)
        monitor.lag.set(self._merge.lag())
        monitor.join_events.set(len(trainer.join.numbers))
        monitor.error.set(trainer.mistakes / trainer.scored if trainer.scored else np.nan)

    def _checkpoint(self) -> None:
        progress, trainer = (dict(self._merge.offsets), self.model.records), self._trainer
        if progress == self._saved:
            return
        # First, or a crash could leave an event behind the offsets with no prediction.
        self._outbox.flush()
        began = time.monotonic()
        self._saved, self._version = progress, self._version + 1
        waiting = trainer.join.live()[list(WAITING.names or ())].astype(WAITING)
        early = list(trainer.join.early.values())
        parts = self._offsets | progress[0], waiting, early, trainer.scored, trainer.mistakes
        self._writer.write(Checkpoint(self._version, self.model.to_bytes(), *parts))
        # A large model is saved less often, so that few events wait for a snapshot.
        pause = max(self._runtime.settings.checkpoint_seconds, 100 * (time.monotonic() - began))
        self._next_checkpoint = began + min(pause, 12 * self._runtime.settings.checkpoint_seconds)
