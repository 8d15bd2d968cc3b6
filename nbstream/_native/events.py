"""Hearing of it when numba starts to compile."""

from collections.abc import Callable
from typing import Any

from numba.core import event


def on_compiling(module: str, callback: Callable[[], None]) -> None:
    """Call back once, when a kernel of this module is first compiled and not read from a cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        has_called = False

        def on_start(self, started: Any) -> None:
            if not self.has_called and started.data["dispatcher"].py_func.__module__ == module:
                self.has_called = True
                callback()

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Listener())
