"""Which learner works while the others stand by, and the group's record of how far it has read."""

import threading
from contextlib import closing, suppress

from nbstream.errors import NBStreamError
from nbstream.kafka.clients.base import Consumer, Offsets
from nbstream.kafka.runtime import Runtime, Timer

_RENEWAL_SECONDS = 3600  # A broker forgets a group's offsets after some days.


def recorded_offsets(runtime: Runtime) -> Offsets:
    """What `Election.record` last committed. It outlives the models topic."""
    group, partitions = (
        runtime.settings.learners_group,
        runtime.watcher.refresh().partitions(*runtime.inputs),
    )
    with (
        runtime.client.naming(f"cannot use the group {group}"),
        closing(runtime.client.consumer(group)) as consumer,
    ):
        return consumer.committed(partitions)


class Election:
    """The group's holder of the models topic leads. Safety rests not on this, but on fencing."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._closed = runtime, threading.Event()
        self._polled, self._leads = threading.Event(), False
        self._offsets: Offsets = {}
        self._recorded: Offsets = {}
        self._thread = threading.Thread(target=self._stay_in_group, daemon=True)
        self._thread.start()

    def _stay_in_group(self) -> None:
        runtime, group = self._runtime, self._runtime.settings.learners_group
        while not self._closed.is_set():
            try:
                with (
                    runtime.client.naming(f"cannot use the group {group}"),
                    closing(runtime.client.consumer(group)) as consumer,
                ):
                    self._take_part(consumer)
            except NBStreamError as error:
                self._leads = False
                runtime.health.report("election", error)
                self._closed.wait(1)

    def _take_part(self, consumer: Consumer) -> None:
        topic, time_to_renew = self._runtime.settings.models_topic, Timer(_RENEWAL_SECONDS)
        consumer.subscribe(topic)
        is_last = False
        while not is_last:
            if not (is_last := self._closed.is_set()):
                consumer.poll(0.25)
            held, offsets = consumer.assignment(), self._offsets
            consumer.set_paused(held, True)
            self._leads = (topic, 0) in held
            if consumer.has_joined:
                self._runtime.health.resolve("election")
                self._polled.set()
            if (
                self._leads
                and offsets
                and (offsets is not self._recorded or time_to_renew.take_due())
            ):
                self._recorded = offsets
                with suppress(*self._runtime.client.errors):  # The next checkpoint tries again.
                    consumer.commit(offsets)

    def is_won(self) -> bool | None:
        """None if there is no news from the group. A learner that was paused must wait for some."""
        self._polled.clear()
        return self._leads if self._polled.wait(2) else None

    def record(self, offsets: Offsets) -> None:
        """Commit a checkpoint's offsets to the group too, soon. No learner resumes from these.

        They let the usual tools show the lag, and they prove that there has been a checkpoint.
        """
        self._offsets = offsets

    def close(self) -> None:
        """Leave the group, so that another learner takes over at once."""
        self._closed.set()
        self._thread.join(10)
