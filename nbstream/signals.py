"""Ending work between records, not in the middle of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C or SIGTERM sets `stop`, and a second one aborts. Only the main thread hears them."""

    def on_signal(number: int, frame: Any) -> None:
        # Setting it here could deadlock, if the code interrupted is waiting on it.
        threading.Thread(target=stop.set).start()
        signal.signal(number, before[number])

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before: dict[int, Any] = {number: signal.getsignal(number) for number in numbers}
    for number in before:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
