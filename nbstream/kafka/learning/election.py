"""Which learner works, while the others stand by."""

import threading
from contextlib import closing, suppress

from nbstream.kafka.runtime import Runtime


class Election:
    """The group's holder of the models topic leads. Safety rests not on this, but on fencing."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._closed = runtime, threading.Event()
        self._polled, self._leads = threading.Event(), False
        self._thread = threading.Thread(target=self._stay_in_group, daemon=True)
        self._thread.start()

    def _stay_in_group(self) -> None:
        client, topic = self._runtime.client, self._runtime.settings.models_topic
        while not self._closed.is_set():
            with (
                suppress(*client.errors),
                closing(client.consumer(f"{topic}-learners", "latest")) as consumer,
            ):
                consumer.subscribe(topic)
                while not self._closed.is_set():
                    consumer.poll(0.25)
                    held = consumer.assignment()
                    consumer.set_paused(held, True)
                    self._leads = (topic, 0) in held
                    self._polled.set()
            self._leads = False
            self._closed.wait(1)

    def is_won(self) -> bool:
        """Waits for news, as a learner that was paused may still believe that it leads."""
        self._polled.clear()
        return self._polled.wait(2) and self._leads

    def close(self) -> None:
        self._closed.set()
        self._thread.join(10)
