"""Several numbers at once, inside kernels.

numba vectorises long loops but not short ones, and an entry's four counts are a short one.
Positions here are flat offsets into a C-contiguous array of any shape.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from nbstream.jit import inlined, primitive
from nbstream.memory import element

LANES = 4
_INDEX = ir.IntType(32)


class _Quad(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Quad({dtype})")


def _vector(dtype: Any) -> Any:
    return ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.DoubleType(), LANES)


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, quad: _Quad) -> None:
        super().__init__(manager, quad, _vector(quad.dtype))


def _pointer(context: Any, builder: Any, signature: Any, values: Any, dtype: Any) -> Any:
    start = element(context, builder, signature.args, values, LANES)
    return builder.bitcast(start, _vector(dtype).as_pointer())


def _spread(builder: Any, number: Any, kind: Any) -> Any:
    vector = kind(ir.Undefined)
    for place in range(kind.count):
        vector = builder.insert_element(vector, number, _INDEX(place))
    return vector


def _as_quad(context: Any, builder: Any, value: Any, given: Any, dtype: Any) -> Any:
    if isinstance(given, _Quad):
        if given.dtype == dtype:
            return value
        return (builder.fptrunc if dtype == types.float32 else builder.fpext)(value, _vector(dtype))
    return _spread(builder, context.cast(builder, value, given, dtype), _vector(dtype))


@primitive
def count_below(typer: Any, array: Any, number: Any) -> Any:
    """How many of an array's first sixteen float64s are below a number."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 16)
        start = context.make_array(array)(context, builder, values[0]).data
        given = builder.load(builder.bitcast(start, kind.as_pointer()), align=8)
        is_below = builder.fcmp_ordered("<", given, _spread(builder, values[1], kind))
        return builder.zext(
            builder.ctpop(builder.bitcast(is_below, ir.IntType(16))), ir.IntType(64)
        )

    return types.int64(array, types.float64), build


@primitive
def load(typer: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values, array.dtype)
        return builder.load(pointer, align=4)

    return _Quad(array.dtype)(array, at), build


@primitive
def store(typer: Any, array: Any, at: Any, quad: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values, array.dtype)
        builder.store(_as_quad(context, builder, values[2], quad, array.dtype), pointer, align=4)
        return context.get_dummy_value()

    return types.none(array, at, quad), build


def _conversion(dtype: Any) -> Callable[..., Any]:
    def convert(typer: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _as_quad(context, builder, values[0], value, dtype)

        return _Quad(dtype)(value), build

    return primitive(convert)


# A quad at that precision, from another quad or from one number for all four lanes.
single, double = _conversion(types.float32), _conversion(types.float64)


@primitive
def lane(typer: Any, quad: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return quad.dtype(quad, place), build


@inlined
def summed(quad: Any) -> Any:
    return (lane(quad, 0) + lane(quad, 1)) + (lane(quad, 2) + lane(quad, 3))


@primitive
def root(typer: Any, quad: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{LANES}f{quad.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return quad(quad), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """quad ∘ quad, or quad ∘ number, at the precision of the left one."""

    @primitive
    def apply(typer: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _as_quad(context, builder, values[1], right, left.dtype)
            return getattr(builder, instruction)(values[0], other)

        return left(left, right), build

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, _Quad) else None

    overload(operation, strict=False, jit_options={"_nrt": False, "forceinline": True})(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
