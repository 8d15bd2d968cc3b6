"""Calling compiled code that takes handles."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

from nbstream._native.jit import _STEP, F, Handle, undispatched

INT, FLOAT = numba.int64, numba.float64  # For `undispatched`.


def outlined(function: F) -> F:
    """A large step that is never inlined. Give it a handle, since each array costs seven words."""
    return cast(F, register_jitable(forceinline=False, **_STEP)(function))


def run(kernel: Callable[..., Any], *states: Handle | tuple[Any, ...]) -> Any:
    """Call a lean kernel that takes only handles. A tuple of arrays is given one for the call."""
    handles = [state if isinstance(state, Handle) else Handle(state) for state in states]
    entry_point = undispatched(kernel, *(handle.type for handle in handles))
    return entry_point(*(handle.address for handle in handles))
