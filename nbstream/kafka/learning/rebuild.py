"""Bringing the local cache up to a checkpoint, whose journal says where the events are."""

import bisect
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from operator import attrgetter

import numpy as np

from nbstream.errors import ModelFileError
from nbstream.kafka.checkpoints.format import Checkpoint
from nbstream.kafka.checkpoints.journal import Entry
from nbstream.kafka.checkpoints.reader import Reader
from nbstream.kafka.clients.base import Message, Offsets, Partition
from nbstream.kafka.learning.buffers import Buffers
from nbstream.kafka.learning.cache import Cache, Waiting
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.hooks import BadMessage, Event, Retry
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Interrupted, Runtime


def decode_again(runtime: Runtime, decoder: Decoder, message: Message) -> Event | None:
    """The event in a message that has been read before. Raises whatever is wrong with it now."""

    def attempt(message: Message) -> Event | None:
        try:
            return decoder.event(message)
        except BadMessage as error:
            # The hook took this message once, so a failure to connect is not the message's fault.
            if isinstance(error.__cause__, OSError):
                raise Retry(str(error)) from None
            raise

    try:
        return attempt(message)
    except Retry as error:
        return runtime.pause_for(error, message.topic, attempt, message)


def update_cache(runtime: Runtime, decoder: Decoder, cache: Cache, checkpoint: Checkpoint) -> None:
    """Read only what the cache lacks. Events that cannot be had are reported, and left out."""
    state = checkpoint.join
    cache.keep_only(state.journal_first, state.journal_end)
    if cache.holds(state):
        return
    journal = _journal(runtime, checkpoint)
    cache.keep_only(state.journal_first, state.journal_end)
    start = state.journal_first
    for serial, content, _ in cache.entries(start):
        start += serial == start and content == journal[serial]
    cache.keep_only(state.journal_first, start)
    missing = {serial: content for serial, content in journal.items() if serial >= start}
    sources, lost, latest = list(checkpoint.offsets), 0, 0
    log.info("rebuilding the join of %d events in %s", state.end - state.first, cache.path)
    with closing(_read(runtime, sources, list(missing.values()))) as read:
        for (serial, content), (entry, messages) in zip(missing.items(), read, strict=True):
            events, now = [], int(time.time() * 1000)
            rows = zip(
                messages,
                entry.events["time"].tolist(),
                entry.events["choice"].tolist(),
                strict=True,
            )
            for number, (message, stamp, choice) in enumerate(rows, entry.first):
                try:
                    event = decode_again(runtime, decoder, message) if message else None
                except Exception as error:
                    event = None
                    if not lost:
                        log.error(
                            "an event of the join cannot be read again: %s",
                            runtime.settings.without_secrets(error),
                        )
                lost += event is None and number >= state.first
                if event:  # Format 1 did not keep the times.
                    latest = max(latest, stamp or min(event.message.timestamp, now))
                id_ = str(event.id) if event else ""
                events.append(
                    Waiting(id_, message if event else None, max(latest, stamp), choice, b"")
                )
            cache.append(serial, entry.first, content, events)
    state.time = max(state.time, latest)
    if lost:
        what = f"events of the join are no longer to be had from {runtime.settings.events}"
        runtime.report_lost(lost, what)


def _journal(runtime: Runtime, checkpoint: Checkpoint) -> dict[int, bytes]:
    """The entries in order. If one is lost, the join is made to begin after it."""
    state = checkpoint.join
    serials, found = range(state.journal_first, state.journal_end), checkpoint.unsent
    if not found:
        with closing(Reader(runtime)) as reader:
            found = reader.journal(serials)
    sound: dict[int, bytes] = {}
    first = state.end
    for serial in reversed(serials):
        try:
            first = Entry.decode(content := found.get(serial) or b"").first
        except ModelFileError:
            topic = runtime.settings.models_topic
            runtime.report_lost(first - state.first, f"events of the join are missing from {topic}")
            state.first, state.journal_first = first, serial + 1
            break
        sound[serial] = content
    return dict(reversed(sound.items()))


def _read(
    runtime: Runtime, sources: list[Partition], journal: list[bytes]
) -> Generator[tuple[Entry, list[Message | None]], None, None]:
    """Each entry with its events' messages, or None for those that retention has deleted."""
    bounds, starts = runtime.watcher.refresh(), Offsets()
    for events in (Entry.decode(content).events for content in journal):
        for source, at in zip(*np.unique(events["source"], return_index=True), strict=True):
            if (own := sources[source]) in bounds.end and own not in starts:
                starts[own] = min(
                    max(int(events["offset"][at]), bounds.first[own]), bounds.end[own]
                )
    with closing(Buffers(runtime, starts)) as buffers:
        for entry in map(Entry.decode, journal):
            wanted = list(
                zip(entry.events["source"].tolist(), entry.events["offset"].tolist(), strict=True)
            )
            found: dict[tuple[int, int], Message] = {}
            for source, last in dict(wanted).items():
                if (own := sources[source]) in starts:
                    offsets = {offset for place, offset in wanted if place == source}
                    for message in _up_to(runtime, buffers, own, min(last + 1, bounds.end[own])):
                        if message.offset in offsets:
                            found[source, message.offset] = message
            yield entry, list(map(found.get, wanted))


def _up_to(runtime: Runtime, buffers: Buffers, own: Partition, end: int) -> Iterator[Message]:
    buffer = buffers.of[own]
    while buffer.offset < end:
        runtime.health.heartbeat()
        if runtime.stop.is_set():
            raise Interrupted
        if not buffer.messages:
            buffers.fill(0.1, {own: end})
        count = bisect.bisect_left(buffer.messages, end, key=attrgetter("offset"))
        yield from buffer.messages[:count]
        del buffer.messages[:count]
