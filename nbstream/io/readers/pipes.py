"""Reading a pipe that may stay silent for ever, without losing what has already come."""

import io
import math
import os
import queue
import threading
import time

_GATHERING = 0.02  # Seconds that an eager read goes on after its first bytes.


class StoppablePipe(io.RawIOBase):
    """Reads like the pipe, but ends once `stop` is set and all that had come has been read.

    A read waits for as many bytes as it was asked for or, if `eager`, for the first few.
    """

    def __init__(self, descriptor: int, stop: threading.Event, eager: bool) -> None:
        self._stop, self._eager, self._ended = stop, eager, False
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(maxsize=16)
        self._held = b""
        threading.Thread(target=self._pump, args=(descriptor,), daemon=True).start()

    def _pump(self, descriptor: int) -> None:
        try:
            while not self._stop.is_set() and (piece := os.read(descriptor, 1 << 16)):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)

    def _next_piece(self) -> bytes:
        """Empty if none came in a moment."""
        try:
            piece = self._pieces.get(timeout=_GATHERING if self._eager else 0.1)
        except queue.Empty:
            self._ended = self._stop.is_set()
            return b""
        if isinstance(piece, OSError):
            raise piece
        self._ended = not piece
        return piece

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        pieces, filled, deadline = [self._held], len(self._held), math.inf
        while not self._ended and not 0 <= size <= filled and time.monotonic() < deadline:
            pieces.append(self._next_piece())
            filled += len(pieces[-1])
            if self._eager and filled:
                deadline = min(deadline, time.monotonic() + _GATHERING)
            if not pieces[-1]:
                pieces.pop()
        data, end = b"".join(pieces), filled if size < 0 else size
        self._held = data[end:]
        return data[:end]
