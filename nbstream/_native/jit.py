"""How functions are compiled, cached and handed their state."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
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

F = TypeVar("F", bound=Callable[..., Any])

# No reassociation: a sum must not depend on where a batch happens to end.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_STEP = _OPTIONS | {"_nrt": False}
_IMPORT = re.compile(rb"^from nbstream\.?([\w.]*) import ([\w, ]*?)(?: as \w+)?\(?$", re.MULTILINE)

# Inside kernels an int is an int64, and mixing one with an unsigned number would give a float.
signed = cast(Callable[[Any], int], np.int64)


def compiled_sources() -> dict[Path, bytes]:
    """Every file that defines a kernel, and all that those import: a constant may come from any."""
    package = Path(__file__).parents[1]
    sources = {path: path.read_bytes() for path in sorted(package.rglob("*.py"))}
    wanted = [path for path, source in sources.items() if b"nbstream._native.jit" in source]
    for path in wanted:  # The list grows as imports are found.
        for module, names in _IMPORT.findall(sources[path]):
            home = package.joinpath(*module.decode().split("."))
            files = home.with_suffix(".py"), *(home / f"{n}.py" for n in names.decode().split(", "))
            wanted += [file for file in files if file in sources and file not in wanted]
    return {path: sources[path] for path in sorted(wanted)}


def _fingerprint() -> str:
    sources = b"".join(compiled_sources().values())
    return hashlib.sha256(str(numba.config.BOUNDSCHECK).encode() + sources).hexdigest()


FINGERPRINT = _fingerprint()


def inlined(function: F) -> F:
    """A step of a kernel. It allocates nothing, so it can skip reference counting."""
    return cast(F, register_jitable(forceinline=True, **_STEP)(function))


def unrolled(function: F) -> F:
    """Like `inlined`, but compiled anew for a constant argument, so that loops over it go."""
    options = _STEP | {"forceinline": True}
    overload(function, options, strict=False, prefer_literal=True)(lambda *arguments: function)
    return function


def called(function: F) -> F:
    """Like `inlined`, for a step that is large or rare enough to be worth a real call."""
    return cast(F, register_jitable(**_STEP)(function))


def by_state(steps: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """One of these steps, chosen while compiling by the class of its first argument."""

    def chosen(*arguments: Any) -> Any:
        return steps[type(arguments[0])](*arguments)

    def choose(*arguments: Any) -> Callable[..., Any]:
        return steps[arguments[0].instance_class]

    overload(chosen, _STEP | {"forceinline": True}, strict=False)(choose)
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


def python_kernel(function: F) -> F:
    """A lean kernel that keeps the GIL, so that it can touch Python's objects."""
    return _compiled(function, nogil=False, _nrt=False)


def brief_kernel(function: F) -> F:
    """A kernel too short to be worth giving up the GIL and waiting to get it back."""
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
    """The kernel for these types. It never checks them, which would cost more than a record."""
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
    """Many arrays as one argument. An `undispatched` kernel takes the `address` to `borrow`."""

    def __init__(self, state: tuple[Any, ...]) -> None:
        self._box = _boxed(state)
        self.address: int = self._box._meminfo.data
        self.type = _address_type(self._box._type)


@primitive
def borrow(typer: Any, handle: Any) -> Any:
    """A handle's state, for steps and lean kernels only: no reference is counted."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        model = context.data_model_manager[handle.state]
        pointer = builder.bitcast(values[0], model.get_data_type().as_pointer())
        return model.load_from_data_pointer(builder, pointer)

    return handle.state(handle), build
