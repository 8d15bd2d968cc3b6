"""Reading a pipe that may stay silent for ever, without losing what has already come."""

import contextlib
import io
import os
import queue
import threading
from typing import Any


class StoppablePipe(io.RawIOBase):
    """Reads like the pipe, but once `stop` is set it ends at the last whole line received."""

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._stop = stop
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(maxsize=16)
        self._held = bytearray()
        self._ended = False
        threading.Thread(target=self._pump, args=(descriptor,), daemon=True).start()

    def _pump(self, descriptor: int) -> None:
        try:
            while not self._stop.is_set() and (piece := os.read(descriptor, 1 << 16)):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Nothing is handed out until its line has ended, so a stop never leaves half a row.
        while not self._ended and self._held.find(b"\n", len(buffer)) < 0:
            piece: bytes | OSError | None = None
            with contextlib.suppress(queue.Empty):
                piece = self._pieces.get(timeout=0.1)
            if isinstance(piece, OSError):
                raise piece
            if piece:
                self._held += piece
            elif self._stop.is_set():
                self._ended = True
                del self._held[self._held.rfind(b"\n") + 1 :]
            elif piece is not None:
                self._ended = True
        size = min(len(buffer), len(self._held))
        buffer[:size] = self._held[:size]
        del self._held[:size]
        return size
