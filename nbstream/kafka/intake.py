"""Reads several partitions in the order of their timestamps, and says how far time has come.

On a replay one topic would otherwise race ahead, and overflow the join before its labels came.
"""

import bisect
import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbstream.kafka.client import Consumer, Fetched, Partition

_MOST_HELD, _MOST_HELD_BYTES = 100_000, 1 << 25
# Transaction markers take offsets too, so a partition can seem to have more for ever.
_LONGEST_HOLD_UP = 5.0


@dataclass
class _Lane:
    fetched: int  # The next offset to come from the broker.
    end: int
    held: deque[Fetched] = field(default_factory=deque)
    latest: float = -math.inf  # The latest time fetched.
    heard: float = field(default_factory=time.monotonic)
    paused: bool = False


class Intake:
    def __init__(self, consumer: Consumer, offsets: Mapping[Partition, int], idle: float) -> None:
        self._consumer, self._idle = consumer, idle
        self._lanes = {own: _Lane(at, consumer.bounds(own)[1]) for own, at in offsets.items()}
        self.offsets = dict(offsets)  # Of the next message to be handed out.
        consumer.assign(offsets)

    def lag(self) -> int:
        return sum(max(0, lane.end - self.offsets[own]) for own, lane in self._lanes.items())

    def _horizon(self) -> float:
        """Nothing earlier than this is still to be fetched."""
        now = time.monotonic()
        behind = [lane for lane in self._lanes.values() if lane.fetched < lane.end]
        coming = [lane for lane in behind if lane.paused or now - lane.heard < _LONGEST_HOLD_UP]
        return min((lane.latest for lane in coming), default=math.inf)

    def watermark(self) -> float:
        """The event time of the slowest partition, leaving out those that have long been quiet."""
        lanes, now = self._lanes.values(), time.monotonic()
        busy = [lane for lane in lanes if lane.held or now - lane.heard < self._idle]
        times = [lane.held[0].times[0] if lane.held else lane.latest for lane in busy]
        return min(times) if times else max(lane.latest for lane in lanes)

    def poll(self, seconds: float) -> list[Fetched]:
        for fetched in map(Fetched.not_after_now, self._consumer.poll(seconds)):
            lane = self._lanes[fetched.partition]
            lane.held.append(fetched)
            lane.fetched, lane.heard = fetched.offsets[-1] + 1, time.monotonic()
            lane.latest = max(lane.latest, max(fetched.times))
            lane.end = max(lane.end, self._consumer.known_end(fetched.partition))
        horizon, ready = self._horizon(), []
        for own, lane in self._lanes.items():
            while lane.held and lane.held[0].times[0] <= horizon:
                fetched = lane.held.popleft()
                if lane.latest > horizon:
                    cut = max(1, bisect.bisect_right(fetched.times, horizon))
                    if cut < len(fetched.times):
                        lane.held.appendleft(fetched.part(slice(cut, None)))
                        fetched = fetched.part(slice(cut))
                self.offsets[own] = fetched.offsets[-1] + 1
                ready.append(fetched)
            self._pace(own, lane)
        return ready

    def _pace(self, own: Partition, lane: _Lane) -> None:
        count = sum(len(fetched.values) for fetched in lane.held)
        size = sum(len(each.values) * len(each.values[0] or b"") for each in lane.held)
        fullness = max(count / _MOST_HELD, size / _MOST_HELD_BYTES)
        if (fullness < 0.5) if lane.paused else (fullness > 1):
            lane.paused, lane.heard = not lane.paused, time.monotonic()
            self._consumer.set_paused([own], lane.paused)
