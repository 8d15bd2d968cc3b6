"""Keeping the newest published model at hand, for predictors and for other programs."""

import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple, Self

from nbstream.errors import ModelFileError
from nbstream.kafka.checkpoints.store import Reader
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime
from nbstream.models.classifier import Classifier
from nbstream.models.loading import from_bytes

_QUIET_SECONDS = 2.0


class Published(NamedTuple):
    """A model from the models topic, and the version that predictions name it by."""

    model: Classifier
    version: int


class Follower:
    """Loads each new model in a background thread. `kafka.follow` makes one.

    `current` is the newest `Published`, or None until there is one. A swap is one assignment
    to it, so read it once for each request and use both of its parts.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.current: Published | None = None
        self._thread = threading.Thread(target=self._keep_following, daemon=True)
        self._thread.start()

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
        self.current = Published(model, version)

    def close(self) -> None:
        """Stop following. `current` stays as it is."""
        self._runtime.stop.set()
        self._thread.join(10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
