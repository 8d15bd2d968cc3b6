"""Puts the application on a socket, under uvicorn."""

import gc
import os
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import uvicorn

from nbstream.errors import InputError
from nbstream.serving.access import check_exposure
from nbstream.serving.application import Application
from nbstream.serving.live import Live, ModelFile, log
from nbstream.serving.routes import Route
from nbstream.signals import stopping_on_signals

if TYPE_CHECKING:
    from nbstream.kafka import Settings

_GRACE_SECONDS = 20
# Longer than the minute for which load balancers keep an idle connection, and may reuse it.
_KEEP_ALIVE_SECONDS = 75
# While another thread loads a model, a request waits this long for the GIL, several times over.
_SWITCH_SECONDS = 0.0001


class _Server(uvicorn.Server):
    def __init__(self, application: Application, stop: threading.Event) -> None:
        config = uvicorn.Config(
            application,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._stop = stop

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        address: Any
        family, _, _, _, address = min(found, key=lambda each: each[0])  # IPv4 first.
        check_exposure(address[0], token)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


def serve(
    source: "str | os.PathLike[str] | Settings",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    max_body_bytes: int = 1_000_000,
    routes: Sequence[Route] = (),
    stop: threading.Event | None = None,
) -> None:
    """Answer over HTTP until `stop` is set, or SIGTERM or Ctrl-C comes.

    `source` is a model file, which may be replaced at any time, or the `kafka.Settings` of a
    learner to follow. Port 0 takes any free port, which is logged. `token` defaults to the
    variable NBSTREAM_TOKEN, and a `host` beyond loopback needs one. `routes` are served beside
    `/predict`.
    """
    token = os.environ.get("NBSTREAM_TOKEN") or None if token is None else token
    stop = stop or threading.Event()
    with ExitStack() as resources:
        listener = resources.enter_context(_listen(host, port, token))
        if isinstance(source, str | os.PathLike):
            live = Live(ModelFile(source).poll)
        else:
            from nbstream import kafka

            follower = resources.enter_context(kafka.follow(source))
            live = Live(lambda: (new := follower.current) and (new.model, new.version))
        server = _Server(Application(live, token, max_body_bytes, routes), stop)
        resources.enter_context(live.refreshing())
        resources.enter_context(stopping_on_signals(stop))
        resources.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection of all that numba and River imported would stall every request.
        gc.freeze()
        resources.callback(gc.unfreeze)
        address, port = listener.getsockname()[:2]
        log.info("listening on http://%s:%d", f"[{address}]" if ":" in address else address, port)
        server.run([listener])
