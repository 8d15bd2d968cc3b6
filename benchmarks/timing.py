"""Timing rivals in turn, so that a busy moment on the machine slows them alike."""

import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np


def timed(work: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def python(*arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def race(
    title: str, rivals: dict[str, Callable[[], tuple[float, float]]], repeats: int = 3
) -> None:
    """Each rival returns its seconds for one unit of work, and its error or NaN. Ours is first."""
    trials = np.median([[rival() for rival in rivals.values()] for _ in range(repeats)], axis=0)
    print(f"\n{title:<52}{'µs':>13}{'÷ ours':>9}{'error':>8}")
    for name, (seconds, error) in zip(rivals, trials, strict=True):
        shown = "" if np.isnan(error) else f"{error:.3f}"
        print(
            f"  {name:<50}{seconds * 1e6:>13,.2f}{seconds / trials[0, 0]:>9.2f}{shown:>8}",
            flush=True,
        )


def per(units: int, work: Callable[[], object]) -> Callable[[], tuple[float, float]]:
    """A rival from work that returns its error, or anything that is not a float."""

    def rival() -> tuple[float, float]:
        seconds, result = timed(work)
        return seconds / units, result if isinstance(result, float) else np.nan

    return rival
