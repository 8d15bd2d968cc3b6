"""A predictor: one member of a consumer group, answering with the newest published model."""

import threading
import time
from contextlib import closing, suppress

from nbstream.errors import ModelFileError
from nbstream.kafka.checkpoints.store import Reader
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import EventBatch, convert_each, predict_batch, publish
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime, Timer
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes

_COMMIT_SECONDS, _QUIET_SECONDS = 1.0, 2.0


class Follower:
    """Loads models in its own thread. A swap is one assignment to `current`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.current: tuple[Classifier, int] | None = None
        self._thread = threading.Thread(target=self._keep_following, daemon=True)
        self._thread.start()

    def _keep_following(self) -> None:
        try:
            with suppress(*self._runtime.client.errors):
                self._runtime.retry(self._follow)
        finally:
            self._runtime.stop.set()  # Better no predictor than one whose model silently ages.

    def _follow(self) -> None:
        runtime = self._runtime
        with closing(runtime.client.consumer()) as consumer:
            reader, has_one = Reader(consumer, runtime.settings.models_topic), False
            while not runtime.stop.is_set():
                try:
                    if checkpoint := reader.poll(0.2):
                        self._adopt(from_bytes(checkpoint.model), checkpoint.version)
                        has_one = True
                    if reader.damage and has_one:
                        damage, reader.damage = reader.damage, None
                        raise damage
                except ModelFileError as error:
                    log.warning("keeping the current model: %s", error)
                if not has_one and time.monotonic() - reader.last_message > _QUIET_SECONDS:
                    reader.rewind()

    def _adopt(self, model: Classifier, version: int) -> None:
        model.answer_many([{}])  # Loads the kernels, and does the work that a first answer needs.
        self._runtime.monitor.log_swaps(model)
        self._runtime.monitor.version.set(version)
        log.info("swapped to model %d, of %d records", version, model.records)
        self.current = model, version

    def close(self) -> None:
        self._runtime.stop.set()
        self._thread.join(10)


def serve(runtime: Runtime, follower: Follower) -> None:
    settings, monitor = runtime.settings, runtime.monitor
    while follower.current is None:
        monitor.heartbeat()
        if runtime.stop.wait(0.05):
            return
    group, time_to_commit = f"{settings.name}-predictors", Timer(_COMMIT_SECONDS)
    with closing(Outbox(runtime)) as outbox, closing(runtime.client.consumer(group)) as consumer:
        consumer.subscribe(settings.events)
        monitor.ready, reached = True, {}
        while True:
            is_last = runtime.stop.is_set()
            for fetched in () if is_last else consumer.poll(1.0):
                model, version = follower.current
                batch = EventBatch(
                    *convert_each(fetched, fetched.values, runtime.decoder.event, outbox)
                )
                publish(runtime, outbox, model, version, *predict_batch(model, batch, outbox))
                monitor.predicted(fetched.times)
                reached[fetched.partition] = fetched.offsets[-1] + 1
            if is_last or time_to_commit.take_due():
                monitor.heartbeat()
                outbox.flush()  # First, so that no committed event lacks its prediction.
                # If the group is rebalancing, the next owner predicts these events again.
                with suppress(*runtime.client.errors):
                    consumer.commit()
                    held = reached.keys() & consumer.assignment()
                    monitor.lag.set(
                        sum(max(0, consumer.known_end(own) - reached[own]) for own in held)
                    )
            if is_last:
                return
