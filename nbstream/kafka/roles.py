"""The three ways to run. Each returns after `stop` is set, or on SIGTERM or Ctrl-C."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from nbstream.kafka.checkpoints.follower import Follower
from nbstream.kafka.clients.topics import ensure_topics
from nbstream.kafka.learning.election import Election
from nbstream.kafka.learning.learner import Learner
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.hooks import Hooks
from nbstream.kafka.messages.predictions import Responder
from nbstream.kafka.monitor import log, serving
from nbstream.kafka.predictor import Predictor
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
) -> Iterator[tuple[Runtime, Decoder]]:
    settings, hooks = settings or Settings.load(), hooks or Hooks()
    runtime, decoder = (
        Runtime(role, settings, hooks, stop or threading.Event()),
        Decoder(settings, hooks),
    )
    topics = [*runtime.watcher.topics, settings.dead_letter_topic]
    with (
        stopping_on_signals(runtime.stop),
        _short_switch_interval(),
        serving(settings, runtime.health, runtime.metrics.registry),
    ):
        ensure_topics(runtime.client, topics + [settings.predictions] * (role != "learn"))
        with runtime.watching():
            yield runtime, decoder


def _lead_or_stand_by(runtime: Runtime, decoder: Decoder, model: Classifier) -> Classifier | None:
    responder = Responder(runtime) if runtime.role == "run" else None
    # Compiling in mid-stream would stall it, so a throwaway copy goes first.
    model.clone().learn_many([{"warm": at % 3} for at in range(200)], [at % 2 for at in range(200)])
    health, metrics = runtime.health, runtime.metrics
    latest, is_leading, is_standing_by = None, False, False
    metrics.gauges["leader"] = lambda: is_leading

    def lead_if_elected() -> None:
        nonlocal latest, is_leading, is_standing_by
        health.heartbeat()
        if (is_won := election.is_won()) is None:
            return
        if not is_won and not is_standing_by:
            log.info("standing by")
            metrics.clear_gauges()
            metrics.gauges["leader"] = lambda: is_leading
            runtime.made_progress()
        health.ready = is_standing_by = not is_won
        if is_won:
            try:
                with ExitStack() as resources:
                    learner = Learner(runtime, decoder, election, model, responder, resources)
                    if latest is None:
                        learner.log_overridden(model)
                    latest, is_leading, health.ready = learner.model, True, True
                    learner.serve()
            finally:
                is_leading = health.ready = False

    with closing(Election(runtime)) as election:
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
    with _started("learn", settings, hooks, stop) as (runtime, decoder):
        return _lead_or_stand_by(runtime, decoder, model)


def run(
    model: Classifier,
    settings: Settings | None = None,
    hooks: Hooks | None = None,
    stop: threading.Event | None = None,
) -> Classifier | None:
    """`learn`, and send a prediction for each event too."""
    with _started("run", settings, hooks, stop) as (runtime, decoder):
        return _lead_or_stand_by(runtime, decoder, model)


def predict(
    settings: Settings | None = None,
    hooks: Hooks | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Send a prediction for each event, sharing the events with any other predictors."""
    with (
        _started("predict", settings, hooks, stop) as (runtime, decoder),
        closing(Follower(runtime)) as follower,
    ):
        runtime.retry(Predictor(runtime, decoder, Responder(runtime), follower).serve)


def follow(settings: Settings | None = None) -> Follower:
    """Keep the newest published model fresh in the background, without joining any group.

    Only the models topic is read. Raises `NBStreamError` if Kafka cannot be reached at first;
    after that, an outage is waited out with the last model. Close the result, or use `with`.
    """
    settings = settings or Settings.load()
    runtime = Runtime("follow", settings, Hooks(), threading.Event())
    ensure_topics(runtime.client, [settings.models_topic])
    return Follower(runtime)
