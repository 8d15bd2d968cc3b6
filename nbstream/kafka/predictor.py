"""A predictor: one member of a consumer group, answering with the newest published model."""

from contextlib import closing, suppress

from nbstream.kafka.checkpoints.follower import Follower
from nbstream.kafka.messages.outbox import Outbox
from nbstream.kafka.messages.predictions import EventBatch, convert_each, predict_batch, publish
from nbstream.kafka.runtime import Runtime, Timer

_COMMIT_SECONDS = 1.0


def serve(runtime: Runtime, follower: Follower) -> None:
    settings, monitor = runtime.settings, runtime.monitor
    while follower.current is None:
        monitor.heartbeat()
        if runtime.stop.wait(0.05):
            return
    group, time_to_commit = f"{settings.name}-predictors", Timer(_COMMIT_SECONDS)
    with closing(Outbox(runtime)) as outbox, closing(runtime.client.consumer(group)) as consumer:
        consumer.subscribe(settings.events)
        monitor.ready, reached = True, {}
        while True:
            is_last = runtime.stop.is_set()
            for fetched in () if is_last else consumer.poll(1.0):
                model, version = follower.current
                batch = EventBatch(
                    *convert_each(fetched, fetched.values, runtime.decoder.event, outbox)
                )
                publish(runtime, outbox, model, version, *predict_batch(model, batch, outbox))
                monitor.predicted(fetched.times)
                reached[fetched.partition] = fetched.offsets[-1] + 1
            if is_last or time_to_commit.take_due():
                monitor.heartbeat()
                outbox.flush()  # First, so that no committed event lacks its prediction.
                # If the group is rebalancing, the next owner predicts these events again.
                with suppress(*runtime.client.errors):
                    consumer.commit()
                    held = reached.keys() & consumer.assignment()
                    monitor.lag.set(
                        sum(max(0, consumer.known_end(own) - reached[own]) for own in held)
                    )
            if is_last:
                return
