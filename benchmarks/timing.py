"""Timing rivals in turn, so that a busy moment on the machine slows them alike."""

import contextlib
import ctypes
import gc
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pyarrow as pa


def timed(work: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def python(*arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def _resident() -> int:
    own, size = psutil.Process(), 0
    for process in own, *own.children():
        with contextlib.suppress(psutil.Error):
            # Until it starts its own program, a child is counted with its parent's memory.
            size += process.memory_info().rss * (
                process == own or process.cmdline() != own.cmdline()
            )
    return size


def extra_memory(work: Callable[[], object]) -> float:
    """The most megabytes that it and its processes added, sampled in a run of its own."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    before = peak = _resident()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not wait([running], 0.002).done:
            peak = max(peak, _resident())
    return (max(peak, _resident()) - before) / 1e6


def race(
    title: str, rivals: dict[str, Callable[[], tuple[float, float]]], repeats: int = 3
) -> None:
    """Each rival returns its seconds for one unit of work, and its error or NaN. Ours is first."""
    trials = np.median([[rival() for rival in rivals.values()] for _ in range(repeats)], axis=0)
    print(f"\n{title:<52}{'µs':>13}{'÷ ours':>9}{'error':>8}{'MB':>7}")
    for name, (seconds, error) in zip(rivals, trials, strict=True):
        shown = "" if np.isnan(error) else f"{error:.3f}"
        print(
            f"  {name:<50}{seconds * 1e6:>13,.2f}{seconds / trials[0, 0]:>9.2f}{shown:>8}"
            f"{extra_memory(rivals[name]):>7.0f}",
            flush=True,
        )


def per(units: int, work: Callable[[], object]) -> Callable[[], tuple[float, float]]:
    """A rival from work that returns its error, or anything that is not a float."""

    def rival() -> tuple[float, float]:
        seconds, result = timed(work)
        return seconds / units, result if isinstance(result, float) else np.nan

    return rival
