"""Writing checkpoints to the models topic, which one process at a time may do."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing

from nbstream.errors import KafkaError
from nbstream.kafka.checkpoints.format import Checkpoint, LaterFormatError
from nbstream.kafka.checkpoints.reader import Reader
from nbstream.kafka.clients.base import Outgoing
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime

# kafka-python can wait for ever on a commit that a restarting broker cut short.
_COMMIT_TIMEOUT, _BYTES_A_SECOND = 15, 1e6


class Writer:
    """Holds the one right to write checkpoints. Taking it fences whoever held it before."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._topic = runtime, runtime.settings.models_topic
        self._id = f"{runtime.settings.name}-models-learner"
        self._producer = runtime.client.producer(transactional_id=self._id)
        self.close = self._producer.close
        self._writing: Future[None] | None = None
        self._end = 0  # Where the topic ends, if nobody else has written to it.

    def take_over(self) -> Checkpoint | None:
        """Fence the last writer, and only then read what it committed.

        Raises ModelFileError if there are checkpoints, but none that may be used.
        """
        self._start(self._producer.init_transactions)
        self.finish()
        # Once this has been read back, so has everything that was committed before it.
        self._start(lambda: self._commit([(b"claim", secrets.token_hex(16).encode(), None)]))
        self.finish()
        with closing(Reader(self._runtime, waits_for_writers=True)) as reader:
            latest = reader.latest()
        self._end = self._runtime.watcher.refresh().written[self._topic, 0]
        if reader.damage and (latest is None or isinstance(reader.damage, LaterFormatError)):
            raise type(reader.damage)(
                f"cannot resume from the topic {self._topic}: {reader.damage}"
            )
        if reader.damage:
            log.warning("%s; going back to the one before it", reader.damage)
        return latest

    def may_be_fenced(self) -> bool:
        """Whether someone else has written to the topic, as a restore does. A write will tell."""
        end = self._runtime.watcher.latest.written[self._topic, 0]
        was_passed, self._end = end > self._end, max(end, self._end)
        return was_passed

    def _commit(self, messages: list[Outgoing]) -> None:
        self._end += len(messages) + 1  # The commit marker takes an offset too.
        self._producer.begin()
        self._producer.send(self._topic, messages, partition=0)
        self._producer.commit()

    def _start(self, work: Callable[[], None], size: int = 0) -> None:
        self._deadline = time.monotonic() + _COMMIT_TIMEOUT + size / _BYTES_A_SECOND
        writing = self._writing = Future()

        def attempt() -> None:
            try:
                work()
                writing.set_result(None)
            except Exception as error:
                writing.set_exception(error)

        # A daemon, as a client may wait for a dead broker for ever.
        threading.Thread(target=attempt, daemon=True).start()

    def write(self, checkpoint: Checkpoint, then: Callable[[], None] = lambda: None) -> None:
        """In the background, so that predictions go on meanwhile. `then` follows the commit."""

        def work() -> None:
            self._commit(checkpoint.messages())
            then()

        journal = sum(len(entry or b"") for entry in checkpoint.unsent.values())
        self._start(work, len(checkpoint.model) + journal)

    def is_free(self, seconds: float = 0.0) -> bool:
        """Whether the last write has ended. Raises if it failed, as when this writer is fenced."""
        failure = (
            f"could not commit to the topic {self._topic} with the transactional id {self._id}"
        )
        if self._writing and not wait([self._writing], seconds).done:
            if time.monotonic() > self._deadline:
                raise KafkaError(f"{failure}: the broker did not answer in time")
            return False
        if self._writing and (error := self._writing.exception()):
            raise KafkaError(f"{failure}, perhaps as a restore or a learner took over: {error!r}")
        return True

    def finish(self) -> None:
        """Wait for the last write to end."""
        self._runtime.wait_for(self.is_free, f"commit to {self._topic}")
