"""Writing checkpoints to the models topic, and finding the latest one there."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing

from nbstream.errors import KafkaError, ModelFileError
from nbstream.kafka.checkpoints.format import MANIFEST_KEY, Checkpoint, LaterFormatError
from nbstream.kafka.clients.base import Consumer
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime

_CLAIM_KEY = b"claim"
_FIRST_REACH = 16
# kafka-python can wait for ever on a commit that a restarting broker cut short.
_COMMIT_TIMEOUT, _BYTES_A_SECOND = 15, 1e6


class Reader:
    """Follows the topic from near its end, since much that is superseded may come before."""

    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer, self._partition = consumer, (topic, 0)
        self._first, self._end = consumer.bounds(self._partition)
        self._reach = _FIRST_REACH // 4
        self.claim: bytes | None = None
        self.damage: ModelFileError | None = None
        self.rewind()

    def rewind(self) -> bool:
        """Read again from further back. Returns False if there is no further."""
        if self._reach >= max(_FIRST_REACH, self._end - self._first):
            return False
        self._reach *= 4
        self._consumer.assign({self._partition: max(self._first, self._end - self._reach)})
        self._chunks: dict[bytes, bytes] = {}
        self.claim = self.damage = None
        self.last_message = time.monotonic()
        return True

    def poll(self, seconds: float) -> Checkpoint | None:
        """The latest whole checkpoint among the messages that come."""
        complete = []
        for fetched in self._consumer.poll(seconds):
            self.last_message = time.monotonic()
            for key, value in zip(fetched.keys, fetched.values, strict=True):
                if key == MANIFEST_KEY:
                    complete.append((value or b"", self._chunks))
                    self._chunks = {}
                elif key == _CLAIM_KEY:
                    self.claim = value
                else:
                    self._chunks[key] = value
        damage = None
        for described, chunks in reversed(complete):
            try:
                checkpoint = Checkpoint.assemble(described, chunks)
            except ModelFileError as error:
                self.damage = damage = damage or error
            else:
                self.damage = damage
                return checkpoint
        return None


class Writer:
    """Holds the one right to write checkpoints. Taking it fences whoever held it before."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._topic = runtime, runtime.settings.models_topic
        self._producer = runtime.client.producer(transactional_id=f"{self._topic}-learner")
        self.close = self._producer.close
        self._writing: Future[None] | None = None

    def take_over(self) -> Checkpoint | None:
        """Fence the last learner, and only then read what it committed."""
        self._start(self._producer.init_transactions)
        self.finish()
        # Once this comes back, so has everything committed before it.
        claim = secrets.token_hex(16).encode()
        self._start(lambda: self._commit([(_CLAIM_KEY, claim)]))
        self.finish()
        with closing(self._runtime.client.consumer()) as consumer:
            reader, latest = Reader(consumer, self._topic), None

            def is_read(seconds: float) -> bool:
                nonlocal latest
                latest = reader.poll(seconds) or latest
                if reader.claim != claim and time.monotonic() - reader.last_message > 30:
                    raise KafkaError(f"the claim on {self._topic} never came back")
                return reader.claim == claim and (latest is not None or not reader.rewind())

            self._runtime.wait_for(is_read)
        if reader.damage and (latest is None or isinstance(reader.damage, LaterFormatError)):
            raise ModelFileError(f"cannot resume from the topic {self._topic}: {reader.damage}")
        if reader.damage:
            log.warning("%s; going back to the one before it", reader.damage)
        return latest

    def _commit(self, messages: list[tuple[bytes, bytes]]) -> None:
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

    def write(self, checkpoint: Checkpoint) -> None:
        """In the background, so that predictions go on meanwhile."""

        def work() -> None:
            self._commit(checkpoint.messages())
            self._runtime.monitor.version.set(checkpoint.version)

        self._start(work, len(checkpoint.model) + checkpoint.waiting.nbytes)

    def is_free(self, seconds: float = 0.0) -> bool:
        """Whether the last write has ended. Raises if it failed, as when this learner is fenced."""
        if self._writing and not wait([self._writing], seconds).done:
            if time.monotonic() > self._deadline:
                raise KafkaError("could not commit: the broker did not answer in time")
            return False
        if self._writing and (error := self._writing.exception()):
            raise KafkaError(f"could not commit, perhaps as another learner took over: {error!r}")
        return True

    def finish(self) -> None:
        self._runtime.wait_for(self.is_free)
