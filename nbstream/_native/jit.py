"""The decorators that compile functions, and the handles that pass them their state.

A kernel is a compiled function that Python calls. A step is one that only compiled code calls.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.experimental import structref
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_jitable,
    register_model,
    unbox,
)

from nbstream._native.cache import KernelCache
from nbstream._native.linking import KernelCompiler, StepCompiler

F = TypeVar("F", bound=Callable[..., Any])

# No reassociation: a sum must not depend on where a batch happens to end.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_STEP = _OPTIONS | {"_nrt": False, "pipeline_class": StepCompiler}

# Inside kernels an int is an int64, and mixing one with an unsigned number would give a float.
signed = cast(Callable[[Any], int], np.int64)


def inlined(function: F) -> F:
    """A step that is inlined into its caller. It must not allocate: it counts no references."""
    return cast(F, register_jitable(forceinline=True, **_STEP)(function))


def unrolled(function: F) -> F:
    """Like `inlined`, but specialised for each constant argument, so that loops over it unroll."""
    options = _STEP | {"forceinline": True}
    overload(function, options, strict=False, prefer_literal=True)(lambda *arguments: function)
    return function


def called(function: F) -> F:
    """Like `inlined`, for a step that is large or rare enough to be worth a real call."""
    return cast(F, register_jitable(**_STEP)(function))


def by_state(steps: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """Static dispatch: the step for the class of the first argument, chosen while compiling."""

    def chosen(*arguments: Any) -> Any:
        return steps[type(arguments[0])](*arguments)

    def choose(*arguments: Any) -> Callable[..., Any]:
        return steps[arguments[0].instance_class]

    overload(chosen, _STEP | {"forceinline": True}, strict=False)(choose)
    return chosen


def primitive(generator: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic: a step written in LLVM instructions. Callers omit its first argument."""
    return intrinsic(generator)


def _compiled(function: F, **options: bool) -> F:
    common = _OPTIONS | {"no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
    dispatcher = numba.njit(**options, **common)(function)
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """A kernel that may allocate, and that releases the GIL while it runs."""
    return _compiled(function, nogil=True)


def lean_kernel(function: F) -> F:
    """A kernel that releases the GIL and allocates nothing, so it counts no references."""
    return _compiled(function, nogil=True, _nrt=False)


def python_kernel(function: F) -> F:
    """Like `lean_kernel`, but it holds the GIL, so that it can use Python's objects."""
    return _compiled(function, nogil=False, _nrt=False)


def brief_kernel(function: F) -> F:
    """Like `kernel`, but too short to be worth releasing the GIL and waiting to get it back."""
    return _compiled(function, nogil=False)


def _cached_by_identity(function: F) -> F:
    """A numba type is made only once, and hashing a large one costs as much as 500 records."""
    known: dict[tuple[int, ...], tuple[Any, Any]] = {}

    @functools.wraps(function)
    def cached(*arguments: Any) -> Any:
        key = tuple(map(id, arguments))
        if key not in known:
            known[key] = function(*arguments), arguments
        return known[key][0]

    return cast(F, cached)


@_cached_by_identity
def undispatched(function: Callable[..., Any], *types: Any) -> Callable[..., Any]:
    """The kernel's entry point for these types. It skips numba's slow check of the arguments."""
    return cast(Any, function).compile(types)


@structref.register
class _BoxType(numba.types.StructRef):  # type: ignore[misc]
    pass


class _Box(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_proxy(_Box, _BoxType, ["state"])


@brief_kernel
def _boxed(state: Any) -> _Box:
    return _Box(state)


class _Address(numba.types.Type):  # type: ignore[misc]
    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Address({state})")

    @property
    def key(self) -> Any:
        return self.state


register_model(_Address)(models.OpaqueModel)
unbox(_Address)(lambda kind, given, unboxer: NativeValue(unboxer.pyapi.long_as_voidptr(given)))


@_cached_by_identity
def _address_type(box: Any) -> Any:
    return _Address(box.field_dict["state"])


class Handle:
    """A tuple of arrays, unboxed once, so that a call passes one pointer and not each array.

    Compile an `undispatched` kernel for `type`, pass it `address`, and `borrow` the tuple there.
    The arrays stay alive as long as the handle does.
    """

    def __init__(self, state: tuple[Any, ...]) -> None:
        self._box = _boxed(state)
        self.address: int = self._box._meminfo.data
        self.type = _address_type(self._box._type)


@primitive
def borrow(typer: Any, handle: Any) -> Any:
    """A borrowed reference to a handle's tuple, for steps and lean kernels only."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        model = context.data_model_manager[handle.state]
        pointer = builder.bitcast(values[0], model.get_data_type().as_pointer())
        return model.load_from_data_pointer(builder, pointer)

    return handle.state(handle), build
