"""Filling the join again from a checkpoint, which says where its events are on their topic."""

from contextlib import closing

import numpy as np

from nbstream.kafka.checkpoints.format import WAITING, Checkpoint
from nbstream.kafka.clients.base import Messages
from nbstream.kafka.learning.join import SLOT, Join
from nbstream.kafka.messages.predictions import convert_each
from nbstream.kafka.monitor import log
from nbstream.kafka.runtime import Runtime


def rebuild(join: Join, checkpoint: Checkpoint, runtime: Runtime) -> None:
    join.early = {label.id: label for label in checkpoint.early}
    waiting, sources = checkpoint.waiting, list(checkpoint.offsets)
    if not len(waiting):
        return
    slots, payloads, ids = np.zeros(len(waiting), SLOT), [b""] * len(waiting), [""] * len(waiting)
    for name in WAITING.names or ():
        slots[name] = waiting[name]
    places = {
        sources[at]: np.flatnonzero(waiting["source"] == at) for at in np.unique(waiting["source"])
    }
    offsets = {partition: waiting["offset"][own] for partition, own in places.items()}

    with closing(runtime.client.consumer()) as consumer:
        bounds = {partition: consumer.bounds(partition) for partition in places}
        unread = {own for own, (first, end) in bounds.items() if first <= offsets[own][-1] < end}
        consumer.assign({own: max(bounds[own][0], int(offsets[own][0])) for own in unread})

        def is_read(seconds: float) -> bool:
            for fetched in map(Messages.not_after_now, consumer.poll(seconds) if unread else ()):
                wanted = offsets[fetched.partition]
                if fetched.partition in unread and fetched.offsets[-1] >= wanted[-1]:
                    unread.remove(fetched.partition)
                    consumer.set_paused([fetched.partition], True)
                source, events = convert_each(fetched, fetched.values, runtime.decoder.event, None)
                found = wanted.searchsorted(source.offsets).clip(max=len(wanted) - 1)
                for at in np.flatnonzero(wanted[found] == source.offsets).tolist():
                    place = places[fetched.partition][found[at]]
                    ids[place], payloads[place] = str(events[at].id), source.values[at]
                    slots["time"][place] = source.times[at]
            return not unread

        runtime.wait_for(is_read)
    # By id, in case a changed hook now gives two events the same one.
    kept = sorted({id_: place for place, id_ in enumerate(ids) if id_}.values())
    if len(kept) < len(ids):
        log.warning("%d events of the join are no longer on their topic", len(ids) - len(kept))
    join.add([ids[at] for at in kept], [payloads[at] for at in kept], slots[kept])
