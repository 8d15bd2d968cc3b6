"""State is plain NumPy arrays in named tuples. This grows them and lays them out for saving."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
_AMPLE_ROWS, _CACHE_LINE = 1 << 20, 64


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def zeros(shape: Sequence[int], dtype: Any) -> Array:
    """Like `np.zeros`, but starting on a cache line, so that no small row lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def pooled(length: int, dtype: Any) -> Array:
    """Like `np.empty`, but Arrow's pool keeps freed memory, which NumPy would fault in afresh."""
    import pyarrow as pa

    return np.frombuffer(
        pa.allocate_buffer(max(1, length) * np.dtype(dtype).itemsize), dtype, length
    )


def resized(array: Array, length: int, axis: int = 0) -> Array:
    """A copy that is longer along one axis, padded with zeros."""
    shape = list(array.shape)
    shape[axis] = length
    longer = zeros(shape, array.dtype)
    longer[tuple(map(slice, array.shape))] = array
    return longer


def with_room(array: Array, length: int, enough: float = math.inf) -> Array:
    """The array itself if it has `length` rows, else one with some to spare, up to `enough`."""
    if len(array) >= length:
        return array
    # Spare rows take no memory until written. Arrays that go together must get as many each.
    spare = max(length // 2, min(2 * length, _AMPLE_ROWS))
    return resized(array, int(max(length, min(enough, length + spare))))


def spans(starts: Array, sizes: Array) -> Array:
    """The indices of consecutive ranges, one range after the other."""
    sizes = sizes.astype(np.int64)
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())


def flatten(state: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each array, and each field of a structured one, under a dotted name."""
    if isinstance(state, tuple):
        for name, part in state._asdict().items():  # type: ignore[attr-defined]
            yield from flatten(part, f"{prefix}{name}.")
    elif state.dtype.names:
        for name in state.dtype.names:
            yield prefix + name, state[name]
    else:
        yield prefix[:-1], state


def unflatten(template: Any, arrays: Mapping[str, Array], prefix: str = "") -> Any:
    """Undo `flatten`. The template gives the types; the arrays give the sizes."""
    if isinstance(template, tuple):
        parts = template._asdict().items()  # type: ignore[attr-defined]
        return type(template)(*(unflatten(part, arrays, f"{prefix}{n}.") for n, part in parts))
    shape = arrays[next(flatten(template, prefix))[0]].shape[: template.ndim]
    state = zeros(shape, template.dtype)
    for name, field in flatten(state, prefix):
        if state.ndim != template.ndim or arrays[name].shape != field.shape:
            raise ValueError(f"{name} has the wrong shape")
        np.copyto(field, arrays[name], casting="equiv")
    return state
