"""The three ways to run. Each returns after `stop` is set, or on SIGTERM or Ctrl-C."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from nbstream.kafka.checkpoints.follower import Follower
from nbstream.kafka.clients.topics import ensure_topics
from nbstream.kafka.learning.election import Election
from nbstream.kafka.learning.learner import Learner
from nbstream.kafka.messages.decoding import Hooks
from nbstream.kafka.monitor import log
from nbstream.kafka.predictor import serve
from nbstream.kafka.runtime import Runtime
from nbstream.kafka.settings import Settings
from nbstream.models.classifier import Classifier
from nbstream.signals import stopping_on_signals


@contextmanager
def _short_switch_interval() -> Iterator[None]:
    """A record passes through several threads, and by default each waits 5 ms for the GIL."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@contextmanager
def _started(
    role: str, settings: Settings | None, hooks: Hooks | None, stop: threading.Event | None
) -> Iterator[Runtime]:
    settings = settings or Settings.load()
    runtime = Runtime(role, settings, hooks or Hooks(), stop or threading.Event())
    topics = [settings.events, settings.models_topic, settings.dead_letter_topic]
    topics += [settings.labels] * (role != "predict") + [settings.predictions] * (role != "learn")
    with (
        stopping_on_signals(runtime.stop),
        _short_switch_interval(),
        runtime.monitor.serving(settings),
    ):
        ensure_topics(runtime.client, topics)
        yield runtime


def _lead_or_stand_by(runtime: Runtime, model: Classifier) -> Classifier | None:
    # Compiling in mid-stream would stall it, so a throwaway copy goes first.
    model.clone().learn_many([{"warm": at % 3} for at in range(200)], [at % 2 for at in range(200)])
    monitor, latest = runtime.monitor, None

    def lead_if_elected() -> None:
        nonlocal latest
        monitor.heartbeat()
        if election.is_won():
            with ExitStack() as resources:
                resources.callback(monitor.leader.set, 0)
                learner = Learner(runtime, model, runtime.role == "run", resources)
                monitor.leader.set(1)
                latest = learner.model
                learner.serve()

    with closing(Election(runtime)) as election:
        monitor.ready = True
        log.info("standing by")
        runtime.retry(lead_if_elected)
    return latest


def learn(
    model: Classifier,
    settings: Settings | None = None,
    hooks: Hooks | None = None,
    stop: threading.Event | None = None,
) -> Classifier | None:
    """Learn from events and labels, and publish the model for predictors.

    `model` is where learning starts if Kafka holds no checkpoint, and is not changed. Returns
    the model as it ended, or None if this learner only stood by.
    """
    with _started("learn", settings, hooks, stop) as runtime:
        return _lead_or_stand_by(runtime, model)


def run(
    model: Classifier,
    settings: Settings | None = None,
    hooks: Hooks | None = None,
    stop: threading.Event | None = None,
) -> Classifier | None:
    """`learn`, and send a prediction for each event too."""
    with _started("run", settings, hooks, stop) as runtime:
        return _lead_or_stand_by(runtime, model)


def predict(
    settings: Settings | None = None,
    hooks: Hooks | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Send a prediction for each event, sharing the events with any other predictors."""
    with (
        _started("predict", settings, hooks, stop) as runtime,
        closing(Follower(runtime)) as follower,
    ):
        runtime.retry(lambda: serve(runtime, follower))


def follow(settings: Settings | None = None) -> Follower:
    """Keep the newest published model fresh in the background, without joining any group.

    Only the models topic is read. Raises `NBStreamError` if Kafka cannot be reached at first;
    after that, an outage is waited out with the last model. Close the result, or use `with`.
    """
    settings = settings or Settings.load()
    runtime = Runtime("follow", settings, Hooks(), threading.Event())
    ensure_topics(runtime.client, [settings.models_topic])
    return Follower(runtime)
