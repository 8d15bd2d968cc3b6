"""What is worked out in Python while a kernel compiles, and then kept with its machine code."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload


def frozen_table(build: Callable[[], Any]) -> Callable[[int], int]:
    """A step that indexes the array which `build` returns. A warm start never calls `build`."""

    def look_up(at: Any) -> int:
        return int(build()[at])

    def compiled(at: Any) -> Callable[..., Any]:
        table = build()
        return lambda at: np.int64(table[np.uint64(at)])

    overload(look_up, {"_nrt": False, "forceinline": True}, strict=False)(compiled)
    return look_up


def types_of(*values: Any) -> list[Any]:
    """numba's types for these values, as `undispatched` takes them."""
    return [numba.typeof(value) for value in values]
