"""Keeping a signal from interrupting a change of several arrays that must agree."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at 20 times the cost.
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_RAISING = [
    getattr(_signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(_signal, name)
]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off the handlers of Ctrl-C, SIGTERM and alarms, which may raise, until the block ends."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = _RAISING if is_main else ()
    before = {number: own for number in numbers if callable(own := _signal.getsignal(number))}
    heard: list[tuple[int, Any]] = []
    is_open = True

    def put_off(number: int, frame: Any) -> None:
        # It may be left in place, if another signal raises while the handlers are being swapped.
        if is_open:
            heard.append((number, frame))
        else:
            before[number](number, frame)

    try:
        for number in before:
            _signal.signal(number, put_off)
        yield
    finally:
        is_open = False
        for number, handler in before.items():
            _signal.signal(number, handler)
        for number, frame in heard:
            before[number](number, frame)
