"""How functions are compiled, cached and handed their state."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.runtime.context import NRTContext
from numba.experimental import structref
from numba.extending import intrinsic, overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# No reassociation: a sum must not depend on where a batch happens to end.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

# Inside kernels an int is an int64, and mixing one with an unsigned number would give a float.
signed = cast(Callable[[Any], int], np.int64)


def _fingerprint() -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    package = Path(__file__).parent
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"nbstream.jit" in source:
            digest.update(source)
    return digest.hexdigest()


FINGERPRINT = _fingerprint()


def inlined(function: F) -> F:
    """A step of a kernel. It allocates nothing, so it can skip reference counting."""
    return cast(F, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def called(function: F) -> F:
    """Like `inlined`, for a step that is large or rare enough to be worth a real call."""
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))


def by_state(steps: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """One of these steps, chosen while compiling by the class of its first argument."""

    def chosen(*arguments: Any) -> Any:
        return steps[type(arguments[0])](*arguments)

    def choose(*arguments: Any) -> Callable[..., Any]:
        step = steps[arguments[0].instance_class]
        return lambda *arguments: step(*arguments)

    overload(chosen, strict=False, jit_options={"_nrt": False, "forceinline": True})(choose)
    return chosen


def primitive(generator: Callable[..., Any]) -> Callable[..., Any]:
    """A step written as LLVM instructions. Callers leave out its first argument."""
    return intrinsic(generator)


def _compiled(function: F, **options: bool) -> F:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options, **_OPTIONS)(function)
    # With no writable cache folder, numba raises; compiling in each process still works.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        # numba watches only the kernel's own file, and ours take steps from other files.
        dispatcher._cache._cache_file._source_stamp = FINGERPRINT
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """A compiled function that Python calls, and that lets other threads run meanwhile."""
    return _compiled(function, nogil=True)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, so that its loops need not count references."""
    return _compiled(function, nogil=True, _nrt=False)


def brief_kernel(function: F) -> F:
    """A kernel too short to be worth giving up the GIL and waiting to get it back."""
    return _compiled(function, nogil=False)


def undispatched(function: F, *example: object) -> F:
    """The kernel for arguments like these. Looking at their types costs more than a record."""
    return cast(Any, function).compile(tuple(numba.typeof(value) for value in example))


@structref.register
class _HandleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Handle(structref.StructRefProxy):  # type: ignore[misc]
    """Many arrays passed as one argument; a kernel reads them with `borrow`."""


structref.define_proxy(Handle, _HandleType, ["state"])


@brief_kernel
def hold(state: Any) -> Handle:
    return Handle(state)


@primitive
def borrow(typer: Any, handle: Any) -> Any:
    """A handle's state, for an `inlined` or `called` step only: no reference is counted."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        owner = cgutils.create_struct_proxy(handle)(context, builder, value=values[0]).meminfo
        model = context.data_model_manager[signature.return_type]
        data = NRTContext(context, enabled=True).meminfo_data(builder, owner)
        pointer = builder.bitcast(data, model.get_data_type().as_pointer())
        return model.load_from_data_pointer(builder, pointer)

    return handle.field_dict["state"](handle), build
