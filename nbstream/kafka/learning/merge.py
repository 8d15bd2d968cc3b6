"""Reads several partitions in the order of their timestamps, and says how far time has come.

On a replay one topic would otherwise race ahead, and overflow the join before its labels came.
"""

import bisect
import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbstream.kafka.clients.base import Consumer, Messages, Partition

_MOST_HELD, _MOST_HELD_BYTES = 100_000, 1 << 25
# Transaction markers take offsets too, so a partition can seem to have more for ever.
_LONGEST_HOLD_UP = 5.0


@dataclass
class _PartitionBuffer:
    fetched: int  # The next offset to come from the broker.
    end: int
    held: deque[Messages] = field(default_factory=deque)
    latest: float = -math.inf  # The latest time fetched.
    last_message: float = field(default_factory=time.monotonic)
    paused: bool = False


class Merge:
    def __init__(self, consumer: Consumer, offsets: Mapping[Partition, int], idle: float) -> None:
        self._consumer, self._idle = consumer, idle
        self._buffers = {
            own: _PartitionBuffer(at, consumer.bounds(own)[1]) for own, at in offsets.items()
        }
        self.offsets = dict(offsets)  # Of the next message to be handed out.
        consumer.assign(offsets)

    def lag(self) -> int:
        return sum(max(0, buffer.end - self.offsets[own]) for own, buffer in self._buffers.items())

    def _horizon(self) -> float:
        """Nothing earlier than this is still to be fetched."""
        now = time.monotonic()
        behind = [buffer for buffer in self._buffers.values() if buffer.fetched < buffer.end]
        coming = [
            buffer
            for buffer in behind
            if buffer.paused or now - buffer.last_message < _LONGEST_HOLD_UP
        ]
        return min((buffer.latest for buffer in coming), default=math.inf)

    def watermark(self) -> float:
        """The event time of the slowest partition, leaving out those that have long been quiet."""
        buffers, now = self._buffers.values(), time.monotonic()
        busy = [
            buffer for buffer in buffers if buffer.held or now - buffer.last_message < self._idle
        ]
        times = [buffer.held[0].times[0] if buffer.held else buffer.latest for buffer in busy]
        return min(times) if times else max(buffer.latest for buffer in buffers)

    def poll(self, seconds: float) -> list[Messages]:
        for fetched in map(Messages.not_after_now, self._consumer.poll(seconds)):
            buffer = self._buffers[fetched.partition]
            buffer.held.append(fetched)
            buffer.fetched, buffer.last_message = fetched.offsets[-1] + 1, time.monotonic()
            buffer.latest = max(buffer.latest, max(fetched.times))
            buffer.end = max(buffer.end, self._consumer.known_end(fetched.partition))
        horizon, ready = self._horizon(), []
        for own, buffer in self._buffers.items():
            while buffer.held and buffer.held[0].times[0] <= horizon:
                fetched = buffer.held.popleft()
                if buffer.latest > horizon:
                    cut = max(1, bisect.bisect_right(fetched.times, horizon))
                    if cut < len(fetched.times):
                        buffer.held.appendleft(fetched.part(slice(cut, None)))
                        fetched = fetched.part(slice(cut))
                self.offsets[own] = fetched.offsets[-1] + 1
                ready.append(fetched)
            self._apply_backpressure(own, buffer)
        return ready

    def _apply_backpressure(self, own: Partition, buffer: _PartitionBuffer) -> None:
        count = sum(len(fetched.values) for fetched in buffer.held)
        size = sum(len(each.values) * len(each.values[0] or b"") for each in buffer.held)
        fullness = max(count / _MOST_HELD, size / _MOST_HELD_BYTES)
        if (fullness < 0.5) if buffer.paused else (fullness > 1):
            buffer.paused, buffer.last_message = not buffer.paused, time.monotonic()
            self._consumer.set_paused([own], buffer.paused)
