"""Merges the partitions by event time, and says how far time has surely come.

The order depends on the messages alone, as long as they are on the broker when their turn comes.
It is that of a merge which always takes the earliest of the partitions' next messages, and so
needs no state but the offsets. A tie goes to events before labels, and then to the first partition.
"""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.kafka.clients.base import Message, Offsets, Partition
from nbstream.kafka.clients.watcher import Bounds
from nbstream.kafka.learning.buffers import Buffers
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.hooks import Retry
from nbstream.kafka.runtime import Runtime

_LOOKAHEAD = 3  # A timestamp is judged by this many that follow it in its partition.
_CLOCK_SKEW_MS = 60_000
_CONFIRMATION_SECONDS = 2.0  # How long a lone leap in time waits for a message to follow it.


class Merged(NamedTuple):
    """Messages in order, with their times in milliseconds."""

    messages: list[Message]
    times: Array  # These never fall, and no wild timestamp is among them.
    stamps: Array  # As each message gave its time, but never later than now.
    watermark: float  # No message that is still to come is earlier than this.


@dataclass
class _Progress:
    """What the merge knows of one partition."""

    backlog_end: int  # Messages before this offset were there at the start.
    stamps: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # Of those buffered.
    latest: float = -math.inf  # The time of the last message taken.
    last_stamp: int = 0
    last_fetch: float = -math.inf
    last_arrival: float = -math.inf  # When a message last came that was not of the backlog.


def credible_times(stamps: Array, is_labels: bool) -> Array:
    """One partition's times, with any that is later than most of the next three put back.

    Such an event takes the time of its successors, so that it waits no less for its label. Such
    a label follows its predecessor at once, so that it holds up no other.
    """
    if len(stamps) < 2 or (stamps[1:] >= stamps[:-1]).all():
        return stamps
    padded = np.concatenate([stamps[1:], np.full(_LOOKAHEAD, stamps[-1])])
    ahead = np.sort(np.lib.stride_tricks.sliding_window_view(padded, _LOOKAHEAD))
    return np.where(stamps > ahead[:, 1], 0 if is_labels else ahead[:, 0], stamps)


class Merge:
    """`offsets` says where to begin in each partition, and must list those of events first."""

    def __init__(self, runtime: Runtime, decoder: Decoder, offsets: Offsets) -> None:
        self._runtime, self._decoder, self._settings = runtime, decoder, runtime.settings
        self._buffers, bounds = Buffers(runtime, offsets), runtime.watcher.latest
        self.close, self._began_ms = self._buffers.close, bounds.asked_ms
        self._progress = {own: _Progress(bounds.end[own]) for own in offsets}
        self._time: int | None = None  # That of the last message taken.
        self._time_moved, self._took_some = time.monotonic(), False

    def offsets(self) -> Offsets:
        """Those of the next messages to be handed out."""
        return {own: buffer.offset for own, buffer in self._buffers.of.items()}

    def poll(self, seconds: float) -> Merged:
        """The messages whose turn has come. Waits no longer than `seconds` for some."""
        if any(buffer.messages for buffer in self._buffers.of.values()):
            seconds = 0.0 if self._took_some else min(seconds, 0.01)
        for own, run in self._buffers.fill(seconds, self._runtime.watcher.latest.end):
            self._note_arrival(own, run)
        bounds, now = self._runtime.watcher.latest, int(time.time() * 1000)
        # After a pause or an outage, any partition may have messages that are not known of yet.
        due = self._due(bounds, now) if bounds.is_fresh() else {}
        messages: list[Message] = []
        times, stamps = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for own, its_times in due.items():
            buffer, progress, count = self._buffers.of[own], self._progress[own], len(its_times)
            messages += buffer.messages[:count]
            del buffer.messages[:count]
            times.append(its_times)
            stamps.append(np.minimum(progress.stamps[:count], now))
            progress.stamps, progress.latest = progress.stamps[count:], int(its_times[-1])
        all_times, all_stamps = np.concatenate(times), np.concatenate(stamps)
        if len(due) > 1:
            order = all_times.argsort(kind="stable")
            messages = list(map(messages.__getitem__, order.tolist()))
            all_times, all_stamps = all_times[order], all_stamps[order]
        self._took_some = bool(messages)
        if messages and all_times[-1] > (self._time or 0):
            self._time, self._time_moved = int(all_times[-1]), time.monotonic()
        return Merged(
            messages, all_times, all_stamps, self._watermark(bounds, all_times.max(initial=0))
        )

    def _note_arrival(self, own: Partition, run: list[Message]) -> None:
        progress, now, idle = self._progress[own], time.monotonic(), self._settings.idle_seconds
        if self._decoder.has_time_field(own[0]):
            stamps = [self._time_field(message, progress) for message in run]
        else:
            stamps = [message.timestamp for message in run]
        progress.stamps, progress.last_fetch = np.concatenate([progress.stamps, stamps]), now
        if run[-1].offset < progress.backlog_end:
            return
        everyone = self._progress.values()
        is_old = stamps[-1] < self._began_ms - 1000 * idle
        # Old messages after a silence begin a replay, and the other partitions' may follow.
        begins_replay = is_old and all(now - each.last_arrival > idle for each in everyone)
        for each in everyone if begins_replay else [progress]:
            each.last_arrival = now

    def _time_field(self, message: Message, progress: _Progress) -> int:
        try:
            stamp = self._decoder.time(message)
        except Retry as error:
            stamp = self._runtime.pause_for(error, message.topic, self._decoder.time, message)
        progress.last_stamp = stamp or progress.last_stamp
        return progress.last_stamp

    def _due(self, bounds: Bounds, now: int) -> dict[Partition, Array]:
        """For each partition, the times of its messages that no unread message can precede."""
        heads = [int(each.stamps[0]) for each in self._progress.values() if len(each.stamps)]
        # Where time would be if it had kept pace with the clock.
        expected = min([now, *heads]) if self._time is None else self._time
        expected = min(now, expected + int(1000 * (time.monotonic() - self._time_moved)))
        ready, horizon = {}, (math.inf, 0)
        for rank, (own, progress) in enumerate(self._progress.items()):
            stamps, has_unread = (
                progress.stamps,
                self._buffers.of[own].fetched < bounds.end.get(own, 0),
            )
            if not len(stamps) and not has_unread:
                continue
            times = np.minimum(credible_times(stamps, own[0] != self._settings.events), now)
            if has_unread:
                times = np.maximum.accumulate(times[:-_LOOKAHEAD])
                horizon = min(horizon, (times[-1] if len(times) else -math.inf, rank))
            else:
                if stamps[-1] > now + _CLOCK_SKEW_MS:
                    times[-1] = expected
                times = np.maximum.accumulate(times)
                before = max(expected, times[-2]) if len(times) > 1 else expected
                is_leap = times[-1] - before > 500 * self._settings.label_wait
                if is_leap and time.monotonic() - progress.last_fetch < _CONFIRMATION_SECONDS:
                    times, horizon = times[:-1], min(horizon, (times[-1], rank))
            ready[own] = rank, times
        due = {
            own: times[: times.searchsorted(horizon[0], "right" if rank <= horizon[1] else "left")]
            for own, (rank, times) in ready.items()
        }
        return {own: times for own, times in due.items() if len(times)}

    def _watermark(self, bounds: Bounds, taken: int) -> float:
        """`taken` is the time of the messages just taken, which preceded all that are known of."""
        idle = self._settings.idle_seconds
        limits = [math.inf]
        for own, progress in self._progress.items():
            buffer = self._buffers.of[own]
            if buffer.messages or buffer.fetched < bounds.end.get(own, 0):
                limits.append(max(progress.latest, taken))
                continue
            is_in_transaction = buffer.fetched < bounds.written.get(own, 0)
            is_idle = bounds.asked - progress.last_arrival >= idle and not is_in_transaction
            # An idle partition's next message cannot be much older than the broker's last word.
            limits.append(max(progress.latest, bounds.asked_ms - 1000 * idle if is_idle else 0))
        return min(limits)
