"""Keeping the newest published model at hand, for predictors and for other programs."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, Self

from nbstream.errors import ModelFileError
from nbstream.kafka.checkpoints.format import Checkpoint
from nbstream.kafka.checkpoints.reader import Reader
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes


class Published(NamedTuple):
    """A model from the models topic, and the version that predictions name it by."""

    model: Classifier
    version: int


class Follower:
    """Loads each new model in a background thread. `kafka.follow` makes one.

    `current` is the newest `Published`, or None until there is one. A swap is one assignment
    to it, so read it once for each request and use both of its parts. `published_at` is when
    that model was written, in Unix seconds, or 0 if that is not known.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.current: Published | None = None
        self.published_at = 0.0
        self._thread = threading.Thread(target=self._keep_following, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        """Why a newer model could not be read just now, or None if all is well."""
        return self._runtime.health.problem

    def wait(self, seconds: float | None = None) -> Published:
        """`current`, once there is one. Raises TimeoutError if there is none after `seconds`."""
        began, topic = time.monotonic(), self._runtime.settings.models_topic
        while self.current is None:
            is_late = seconds is not None and time.monotonic() - began > seconds
            if is_late or self._runtime.stop.wait(0.02):
                raise TimeoutError(f"no model has been read from the topic {topic}")
        return self.current

    def _keep_following(self) -> None:
        try:
            with suppress(*self._runtime.client.errors):
                self._runtime.retry(self._follow, "models")
        finally:
            self._runtime.stop.set()  # Better no predictor than one whose model silently ages.

    def _follow(self) -> None:
        runtime = self._runtime
        with ExitStack() as resources:
            reader = resources.enter_context(closing(Reader(runtime)))
            if runtime.role == "follow":  # A predictor has a watcher running already.
                resources.enter_context(runtime.watching())
            checkpoint = reader.latest()
            while not runtime.stop.is_set():
                damage, reader.damage = reader.damage, None
                try:
                    if checkpoint:
                        self._adopt(checkpoint)
                except ModelFileError as error:
                    damage = error
                if damage:
                    log.warning("keeping the current model: %s", damage)
                if runtime.watcher.latest.ids[reader.topic] != reader.bounds.ids[reader.topic]:
                    return runtime.report_recreated(reader.topic)
                checkpoint = reader.poll(0.2)
                runtime.made_progress("models")

    def _adopt(self, checkpoint: Checkpoint) -> None:
        model, metrics = from_bytes(checkpoint.model), self._runtime.metrics
        model.answer_many([{}])  # Loads the kernels, and does the work that a first answer needs.
        metrics.log_swaps(model, is_new=self.current is None)
        self.current, self.published_at = Published(model, checkpoint.version), checkpoint.time
        metrics.set_version(checkpoint.version, checkpoint.time)
        log.info("swapped to model %d, of %d records", checkpoint.version, model.records)

    def close(self) -> None:
        """Stop following. `current` stays as it is."""
        self._runtime.stop.set()
        self._thread.join(10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
