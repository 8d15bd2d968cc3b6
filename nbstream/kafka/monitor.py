"""Prometheus metrics, liveness and readiness."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import prometheus_client as prometheus
from prometheus_client.exposition import ThreadingWSGIServer

from nbstream.errors import InputError
from nbstream.kafka.settings import Settings
from nbstream.models.classifier import Classifier

log = logging.getLogger("nbstream.kafka")
_LONGEST_SILENCE = 120.0
_LATENCY_SAMPLING = 64
_LATENCY_BUCKETS = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 60


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


class Monitor:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        own: dict[str, Any] = {"namespace": "nbstream", "registry": self.registry}
        counter, gauge = prometheus.Counter, prometheus.Gauge
        self.events = counter("events", "Events predicted", **own)
        self.learnt = counter("labels_learnt", "Labels learnt, default ones included", **own)
        self.dead_letters = counter("dead_letters", "Messages set aside", **own)
        self.swaps = counter("swaps", "Changes of the active subset", **own)
        self.crowded_out = counter("events_crowded_out", "Left the join early, unlabelled", **own)
        self.lag = gauge("lag", "Messages not yet read", **own)
        self.error = gauge("running_error", "Share of labels that proved a prediction wrong", **own)
        self.active = gauge("active_features", "Features in the active subset", **own)
        self.version = gauge("model_version", "The latest checkpoint written or loaded", **own)
        self.join_events = gauge("join_events", "Events that can still be labelled", **own)
        self.leader = gauge("leader", "1 if this is the learner at work", **own)
        self._latency = prometheus.Histogram(
            "latency_seconds",
            "From a sampled event to its prediction",
            buckets=_LATENCY_BUCKETS,
            **own,
        )
        self.ready = False
        self._last_swap: int | None = None
        self.heartbeat()

    def heartbeat(self) -> None:
        self._last_heartbeat = time.monotonic()

    def predicted(self, times: list[int]) -> None:
        self.events.inc(len(times))
        now = time.time()
        for stamp in times[::_LATENCY_SAMPLING]:
            self._latency.observe(now - stamp / 1000)

    def log_swaps(self, model: Classifier, is_new: bool = False) -> None:
        """Log the swaps since the last look, unless the model has only just been opened."""
        self.active.set(model.active_count)
        for swap in model.swaps:
            if not is_new and self._last_swap is not None and swap.record > self._last_swap:
                self.swaps.inc()
                log.info(
                    "swap at record %d (%s): added %d %r, removed %d %r",
                    *(swap.record, swap.reason, swap.added_count, list(swap.added[:5])),
                    *(swap.removed_count, list(swap.removed[:5])),
                )
        self._last_swap = model.records

    def _application(self, request: dict[str, Any], respond: Any) -> Any:
        checks = {
            "/healthz": time.monotonic() - self._last_heartbeat < _LONGEST_SILENCE,
            "/readyz": self.ready,
        }
        if request["PATH_INFO"] not in checks:
            return prometheus.make_wsgi_app(self.registry)(request, respond)
        status = "200 OK" if checks[request["PATH_INFO"]] else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [status.encode()]

    @contextmanager
    def serving(self, settings: Settings) -> Iterator[None]:
        host, port = settings.metrics_host, settings.metrics_port
        if port is None:
            yield
            return

        class Server(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            server = make_server(host, port, self._application, Server, _Quiet)
        except OSError as error:
            raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        with server:
            try:
                yield
            finally:
                server.shutdown()
