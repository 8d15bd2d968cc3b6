"""Reading ahead in several partitions, within a bound of memory for each."""

import time
from dataclasses import dataclass, field

from nbstream.errors import KafkaError
from nbstream.kafka.clients.base import Message, Offsets, Partition
from nbstream.kafka.runtime import Runtime

_MOST_HELD, _MOST_HELD_BYTES = 30_000, 1 << 25
_FEWEST_HELD = 8  # However large they are, since the merge looks a few messages ahead.
_STALL_SECONDS = 30


@dataclass
class Buffer:
    """The messages of one partition that have been fetched, but not yet taken."""

    fetched: int  # The next offset to come from the broker.
    messages: list[Message] = field(default_factory=list)
    paused: bool = False
    waited: float = 0.0  # Seconds of polling in vain, while the broker had more.

    @property
    def offset(self) -> int:
        """That of the next message to be taken."""
        head = self.messages[:1]  # In one step, as the metrics' thread asks too.
        return head[0].offset if head else self.fetched


class Buffers:
    """A consumer, and a `Buffer` in `of` for each partition. Callers delete what they take."""

    def __init__(self, runtime: Runtime, offsets: Offsets) -> None:
        self._runtime, self._consumer = runtime, runtime.client.consumer()
        self.close = self._consumer.close
        self.of = {own: Buffer(offset) for own, offset in offsets.items()}
        self._failure = f"cannot read the topics {', '.join(sorted({own[0] for own in offsets}))}"
        self._consumer.assign(offsets)

    def fill(self, seconds: float, ends: Offsets) -> list[tuple[Partition, list[Message]]]:
        """Poll once, and give what came. Raises if a partition short of its end has stalled."""
        with self._runtime.client.naming(self._failure):
            for own, buffer in self.of.items():
                self._apply_backpressure(own, buffer)
            began = time.monotonic()
            runs = [((run[0].topic, run[0].partition), run) for run in self._consumer.poll(seconds)]
            for own, run in runs:
                buffer = self.of[own]
                if run[0].offset < buffer.fetched:
                    raise KafkaError(f"the offsets of {own[0]}[{own[1]}] have gone back")
                buffer.messages += run
                buffer.fetched, buffer.waited = run[-1].offset + 1, 0.0
            waited = 0.0 if runs else min(time.monotonic() - began, 2 * seconds)
            for own, buffer in self.of.items():
                if buffer.fetched < ends.get(own, 0) and not buffer.paused:
                    self._pass_markers(own, buffer, waited)
        return runs

    def _pass_markers(self, own: Partition, buffer: Buffer, waited: float) -> None:
        """Transaction markers and aborted messages take offsets, but are never polled."""
        buffer.waited += waited
        if (position := self._consumer.position(own)) > buffer.fetched:
            buffer.fetched, buffer.waited = position, 0.0
        if buffer.waited > _STALL_SECONDS:
            raise KafkaError(f"{own[0]}[{own[1]}] has messages, but the broker sends none")

    def _apply_backpressure(self, own: Partition, buffer: Buffer) -> None:
        count = len(buffer.messages)
        sample = buffer.messages[:: count // 8 + 1]
        size = count * sum(len(each.value or b"") for each in sample) / max(1, len(sample))
        fullness = max(count / _MOST_HELD, size / _MOST_HELD_BYTES) * (count > _FEWEST_HELD)
        if (fullness < 0.5) if buffer.paused else (fullness > 1):
            buffer.paused = not buffer.paused
            self._consumer.set_paused([own], buffer.paused)
