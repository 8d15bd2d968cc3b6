"""The daemon. Whatever goes wrong here, the client gets its answer and the mail goes on."""

import asyncio
import contextlib
import errno
import logging
import os
import pwd
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nbstream_spam import protocol, verdicts
from nbstream_spam.filter import ADMINISTRATOR, Filter, judge
from nbstream_spam.message import Message
from nbstream_spam.protocol import Request, RequestError
from nbstream_spam.verdicts import Judgement

log = logging.getLogger(__name__)

_SAVE_CHANGES, _SAVE_SECONDS = 1000, 300
_UNCHECKED = Judgement("unsure", 0.5, 1 - 1e-5, [], "NOT_CHECKED")  # Its score is 0.


class Daemon:
    """Serves `spam_filter`. A client has `timeout` seconds to send, and so has each later step."""

    def __init__(self, spam_filter: Filter, authserv_id: str, max_size: int, timeout: float):
        self.filter, self.authserv_id = spam_filter, authserv_id
        self.max_size, self.timeout = max_size, timeout
        # Apart, so that mail never waits behind reports that are waiting for the disk.
        self._judging, self._writing = ThreadPoolExecutor(4), ThreadPoolExecutor(1)
        self._clients: set[asyncio.Task[object] | None] = set()
        # Without -u, spamc sends the name of the account that runs it.
        self._administrators = {ADMINISTRATOR, "root"}
        with contextlib.suppress(KeyError):
            self._administrators.add(pwd.getpwuid(os.geteuid()).pw_name)

    async def serve(self, path: Path | None, mode: int, port: int | None) -> None:
        """Listen on a Unix socket, a port of loopback or both, until SIGTERM or Ctrl-C."""
        self._warm_up()
        stop, servers = asyncio.Event(), []
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        if port is not None:
            servers.append(await asyncio.start_server(self._talk, "127.0.0.1", port, backlog=1024))
        if path:
            listener = _bound(path, mode)
            servers.append(await asyncio.start_unix_server(self._talk, sock=listener, backlog=1024))
        for server in servers:
            address = server.sockets[0].getsockname()
            log.info(
                "listening on %s",
                address if isinstance(address, str) else f"127.0.0.1:{address[1]}",
            )
        _tell_systemd()
        saving = asyncio.create_task(self._keep_saving())
        await stop.wait()
        saving.cancel()
        for server in servers:
            server.close()
        if path:
            path.unlink(missing_ok=True)
        if clients := [client for client in self._clients if client]:
            await asyncio.wait(clients, timeout=2)
        await asyncio.wrap_future(self._writing.submit(self._save, 1))

    def _warm_up(self) -> None:
        """Load or compile every kernel before listening, so that no message waits for that."""
        model = verdicts.new_model()
        for number in range(600):
            raw = b"Subject: %d\n\nword%d word%d" % (number, number % 2, number % 7)
            message = Message.read(raw, self.authserv_id)
            model.learn_one(message.features, ("ham", "spam")[number % 2])
        model.unlearn_one(message.features, "spam")
        judge(model, message, verdicts.threshold(model, 0.1, 0))
        self.filter.judge(Message.read(b"From: a@example.org\n\nword", self.authserv_id))

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(asyncio.current_task())
        try:
            try:
                async with asyncio.timeout(self.timeout):
                    request = await protocol.read(reader, self.max_size)
                reply = await self._reply(request)
            except RequestError as error:
                log.warning("refused a request: %s", error)
                reply = error.reply
            writer.write(reply)
            writer.close()
            async with asyncio.timeout(self.timeout):
                await writer.wait_closed()
        except OSError as error:
            log.warning("dropped a client: %r", error)
        finally:
            writer.transport.abort()
            self._clients.discard(asyncio.current_task())

    async def _reply(self, request: Request) -> bytes:
        if request.command in ("PING", "SKIP"):
            return protocol.PONG if request.command == "PING" else b""
        user = request.headers.get("user", "")
        user = ADMINISTRATOR if user in self._administrators else user.lower()
        if request.command == "TELL":
            return await self._tell(request, user)
        if request.raw is not None:
            try:
                async with asyncio.timeout(self.timeout):
                    return await asyncio.wrap_future(
                        self._judging.submit(self._check, request, user)
                    )
            except Exception:
                log.exception("let a message through unchecked")
        return protocol.answer(request, _UNCHECKED)

    def _check(self, request: Request, user: str) -> bytes:
        message = Message.read(request.raw or b"", self.authserv_id)
        return protocol.answer(request, self.filter.judge(message, user))

    async def _tell(self, request: Request, user: str) -> bytes:
        label, raw = request.label(), request.raw
        if raw is None or not raw.strip():
            raise RequestError(protocol.EX_DATAERR, "The message is empty or over the size limit")

        def report() -> int:
            return self.filter.report([Message.read(raw, self.authserv_id)], label, user)

        try:
            return protocol.told(
                label, bool(await asyncio.wrap_future(self._writing.submit(report)))
            )
        except Exception:
            log.exception("could not record a report")
            raise RequestError(protocol.EX_TEMPFAIL, "The report was not recorded") from None

    async def _keep_saving(self) -> None:
        """Also takes in what `learn` has taught meanwhile, before a message has to wait for it."""
        last = time.monotonic()
        while True:
            await asyncio.sleep(1)
            if is_due := time.monotonic() - last > _SAVE_SECONDS:
                last = time.monotonic()
            saved = self._writing.submit(self._save, 1 if is_due else _SAVE_CHANGES)
            if not await asyncio.wrap_future(saved):
                await asyncio.sleep(60)

    def _save(self, least_changes: int) -> bool:
        store = self.filter.store
        try:
            store.current()
            if store.unsaved >= least_changes:
                store.save()
        except Exception:
            log.exception("could not save the model; its reports stay in the journal")
            return False
        return True


def _bound(path: Path, mode: int) -> socket.socket:
    """A killed daemon's socket is taken over, and a live one's is not."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
    except OSError as error:
        raise OSError(f"cannot listen on {path}: {error.strerror or error}") from None
    path.chmod(mode)
    return listener


def _tell_systemd() -> None:
    """With `Type=notify`, the mail server is started only once the filter is ready."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
