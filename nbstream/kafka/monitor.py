"""Liveness and readiness, and the server that shows them and the metrics."""

import logging
import math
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

log = logging.getLogger("nbstream.kafka")
_REPEAT_SECONDS = 60


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


class Health:
    """What is keeping the process from making progress. Each source has at most one problem."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.ready = settings, False
        self._problems: dict[str, tuple[str, float]] = {}
        self.last_heartbeat = math.inf  # Compiling the kernels at the start is not a hang.

    def heartbeat(self) -> None:
        """Note that the main loop is turning."""
        self.last_heartbeat = time.monotonic()

    def report(self, source: str, problem: object) -> None:
        """Log a problem, once a minute while it stays the same, and fail the health checks."""
        text, now = self._settings.without_secrets(problem), time.monotonic()
        before, logged = self._problems.get(source, ("", 0.0))
        if text != before or now - logged > _REPEAT_SECONDS:
            log.error("%s", text)
            self._problems[source] = text, now

    def resolve(self, source: str) -> None:
        """That source's problem, if it had one, is over."""
        if self._problems.pop(source, None) and not self._problems:
            log.info("making progress again")

    @property
    def problem(self) -> str | None:
        """All the current problems in one line, or None."""
        return "; ".join(text for text, _ in list(self._problems.values())) or None


@contextmanager
def serving(settings: Settings, health: Health, registry: Any) -> Iterator[None]:
    """Serve /healthz, /readyz and the registry's metrics, if there is a `metrics_port`."""
    host, port = settings.metrics_host, settings.metrics_port
    if port is None:
        yield
        return

    def application(request: dict[str, Any], respond: Any) -> Any:
        is_well = health.problem is None
        checks = {"/healthz": is_well, "/readyz": is_well and health.ready}
        if request["PATH_INFO"] not in checks:
            return prometheus.make_wsgi_app(registry)(request, respond)
        status = "200 OK" if checks[request["PATH_INFO"]] else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [status.encode()]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, application, Server, _Quiet)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
