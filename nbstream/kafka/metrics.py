"""Prometheus metrics. A role exports only those that it knows."""

import math
import struct
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily

from nbstream.io.json_keys import json_key
from nbstream.kafka.clients.base import Message
from nbstream.kafka.messages.hooks import CAUSES
from nbstream.kafka.monitor import Health, log
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers

RECENT = 1000  # How many labels, or predictions, the recent figures are taken from.
_LATENCY_SAMPLING = 64
_LATENCY_BUCKETS = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 60
_GAUGES = {
    "lag": "Messages not yet processed, or NaN if that is not known",
    "healthy": "0 while the process cannot make progress",
    "leader": "1 if this is the learner at work",
    "model_version": "The latest checkpoint written or loaded",
    "model_age_seconds": "Since that checkpoint was written",
    "active_features": "Features in the active subset",
    "join_events": "Events that can still be labelled",
    "running_error": "Share of all labels that proved a prediction wrong",
    "recent_error": "Share of recent labels that proved a prediction wrong",
    "recent_log_loss": "Log-loss of the predictions that were labelled recently",
    "recent_recall": "Share of a class's recent labels that had been predicted",
    "labelled_share": "A class's share of recent labels",
    "predicted_share": "A class's share of recent predictions",
}
Gauge = Callable[[], float | dict[Hashable, float] | None]


def _shares(classes: Sequence[Hashable], seen: list[Hashable]) -> dict[Hashable, float]:
    counts = Counter(seen)
    return {label: counts[label] / len(seen) for label in classes} if seen else {}


class Scores:
    """How the learner's predictions fared, once their labels came.

    A score is (the class predicted, the label, the probabilities as float32), in which a class
    is a place in `classes`. The totals outlive a restart, and the recent scores do not.
    """

    def __init__(self, classes: list[Hashable], scored: int, mistakes: int) -> None:
        self.scored, self.mistakes, self._classes = scored, mistakes, classes
        self._recent: deque[tuple[int, int, bytes]] = deque(maxlen=RECENT)

    def add(self, scores: list[tuple[int, int, bytes]]) -> None:
        """Count them, except where there was no prediction."""
        scores = [score for score in scores if score[0] >= 0]
        self.scored += len(scores)
        self.mistakes += sum(choice != label for choice, label, _ in scores)
        self._recent.extend(scores)

    def retract(self, choice: int, label: int) -> None:
        """Take a label that has been corrected out of the totals."""
        if choice >= 0 and label >= 0:
            self.scored, self.mistakes = self.scored - 1, self.mistakes - (choice != label)

    def recent_error(self) -> float | None:
        """None until a prediction has been labelled."""
        wrong = [choice != label for choice, label, _ in list(self._recent)]
        return sum(wrong) / len(wrong) if wrong else None

    def _log_loss(self) -> float | None:
        given = [
            struct.unpack_from("f", proba, 4 * label)[0] if 4 * label < len(proba) else 0.0
            for _, label, proba in list(self._recent)
            if proba  # They are not kept in Kafka, so a rebuilt join has none.
        ]
        return -sum(math.log(max(p, 1e-15)) for p in given) / len(given) if given else None

    def _recall(self) -> dict[Hashable, float]:
        recent = list(self._recent)
        right = Counter(label for choice, label, _ in recent if choice == label)
        counts = Counter(label for _, label, _ in recent)
        return {self._classes[label]: right[label] / count for label, count in counts.items()}

    def gauges(self) -> dict[str, Gauge]:
        """For `Metrics.gauges`."""
        return {
            "running_error": lambda: self.mistakes / self.scored if self.scored else None,
            "recent_error": self.recent_error,
            "recent_log_loss": self._log_loss,
            "recent_recall": self._recall,
            "labelled_share": lambda: _shares(
                self._classes, [self._classes[label] for _, label, _ in list(self._recent)]
            ),
        }


class Metrics:
    """Counters are attributes. A gauge is a function in `gauges`, called when it is scraped.

    So a gauge is right even while the main loop is stuck. One that gives None is left out.
    """

    def __init__(self, is_learner: bool, health: Health) -> None:
        self._health = health
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)

        def counter(
            name: str, help: str, *labels: str, is_known: bool = True
        ) -> prometheus.Counter:
            registry = self.registry if is_known else None
            return prometheus.Counter(name, help, labels, "nbstream", registry=registry)

        self.events = counter("events", "Events predicted")
        self.learnt = counter("labels_learnt", "Default ones included", is_known=is_learner)
        self.swaps = counter("swaps", "Changes of the active subset")
        self.skipped = counter("skipped", "Tombstones, deletions and messages that a hook skipped")
        self.dead_letters = counter("dead_letters", "Messages set aside")
        self.causes = counter("dead_letters_by_reason", "Messages set aside", "reason")
        self.lost = counter("messages_lost", "Gone from their topic when they were needed")
        self.recreated = counter("topics_recreated", "Times that a topic was found made again")
        for cause in CAUSES:  # So that the first of each shows as an increase.
            self.causes.labels(cause)
        self._latency = prometheus.Histogram(
            "nbstream_latency_seconds",
            "From a sampled event to its prediction",
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self._classes: list[Hashable] = []
        self._predicted: deque[Hashable] = deque(maxlen=RECENT)
        self._last_swap = 0
        self.clear_gauges()
        self.registry.register(self)

    def clear_gauges(self) -> None:
        """Forget all that came from a model or a join."""
        self._predicted.clear()
        self.gauges: dict[str, Gauge] = {
            "healthy": lambda: self._health.problem is None,
            "lag": lambda: math.nan,
            "predicted_share": lambda: _shares(self._classes, list(self._predicted)),
        }

    def collect(self) -> Iterator[Any]:
        """The gauges, as a registry asks for them."""
        for name, gauge in list(self.gauges.items()):
            if isinstance(value := gauge(), dict):
                family = GaugeMetricFamily(f"nbstream_{name}", _GAUGES[name], labels=["class"])
                for label, figure in value.items():
                    family.add_metric([json_key(label)], figure)
                yield family
            elif value is not None:
                yield GaugeMetricFamily(f"nbstream_{name}", _GAUGES[name], value)

    def count_predictions(self, messages: list[Message], answers: Answers) -> None:
        """Note the answers to these events."""
        self.events.inc(len(messages))
        now, self._classes = time.time(), answers.classes
        self._predicted.extend(
            self._classes[at] for at in answers.choices[-RECENT:].tolist() if at >= 0
        )
        for message in messages[::_LATENCY_SAMPLING]:
            self._latency.observe(max(0.0, now - message.timestamp / 1000))

    def set_version(self, version: int, written: float) -> None:
        """Note the checkpoint in use, and when it was written, if that is known."""
        self.gauges["model_version"] = lambda: version
        self.gauges["model_age_seconds"] = lambda: time.time() - written if written else None

    def log_swaps(self, model: Classifier, is_new: bool = False) -> None:
        """Log the swaps since the last look, unless the model has only just been opened."""
        active = model.active_count
        self.gauges["active_features"] = lambda: active
        for swap in model.swaps:
            if not is_new and swap.record > self._last_swap:
                self.swaps.inc()
                log.info(
                    "swap at record %d (%s): added %d %r, removed %d %r",
                    *(swap.record, swap.reason, swap.added_count, list(swap.added[:5])),
                    *(swap.removed_count, list(swap.removed[:5])),
                )
        self._last_swap = model.records
