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

from nbstream._native.jit import inlined, primitive
from nbstream._native.memory import element

LANES = 4
_INDEX = ir.IntType(32)


class _Quad(types.Type):  # type: ignore[misc]
    """One quad, or `span` of them side by side. Beside those, one quad stands for that many."""

    def __init__(self, dtype: Any, span: int = 1) -> None:
        self.dtype, self.span = dtype, span
        super().__init__(f"Quad({dtype}, {span})")

    def vector(self) -> Any:
        number = ir.FloatType() if self.dtype == types.float32 else ir.DoubleType()
        return ir.VectorType(number, LANES * self.span)


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, quad: _Quad) -> None:
        super().__init__(manager, quad, quad.vector())


def _pointer(context: Any, builder: Any, signature: Any, values: Any, quad: _Quad) -> Any:
    start = element(context, builder, signature.args, values, LANES * quad.span)
    return builder.bitcast(start, quad.vector().as_pointer())


def _repeated(builder: Any, vector: Any, lanes: int) -> Any:
    places = ir.VectorType(_INDEX, lanes)([at % vector.type.count for at in range(lanes)])
    return builder.shuffle_vector(vector, vector, places)


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    alone = builder.insert_element(ir.VectorType(number.type, 1)(ir.Undefined), number, _INDEX(0))
    return _repeated(builder, alone, lanes)


def _as_quad(context: Any, builder: Any, value: Any, given: Any, quad: _Quad) -> Any:
    if not isinstance(given, _Quad):
        return _spread(builder, context.cast(builder, value, given, quad.dtype), LANES * quad.span)
    value = _repeated(builder, value, LANES * quad.span)
    if given.dtype == quad.dtype:
        return value
    return (builder.fptrunc if quad.dtype == types.float32 else builder.fpext)(value, quad.vector())


@primitive
def count_below(typer: Any, array: Any, number: Any) -> Any:
    """How many of an array's first sixteen float64s are below a number."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 16)
        start = context.make_array(array)(context, builder, values[0]).data
        given = builder.load(builder.bitcast(start, kind.as_pointer()), align=8)
        is_below = builder.fcmp_ordered("<", given, _spread(builder, values[1], kind.count))
        return builder.zext(
            builder.ctpop(builder.bitcast(is_below, ir.IntType(16))), ir.IntType(64)
        )

    return types.int64(array, types.float64), build


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = _pointer(context, builder, signature, values, signature.return_type)
    return builder.load(pointer, align=4)


@primitive
def load_several(typer: Any, array: Any, at: Any, span: Any) -> Any:
    """`span` must be a constant."""
    if not isinstance(span, types.Literal):
        return None
    return _Quad(array.dtype, span.literal_value)(array, at, span), _load


@primitive
def load(typer: Any, array: Any, at: Any) -> Any:
    return _Quad(array.dtype)(array, at), _load


@primitive
def store(typer: Any, array: Any, at: Any, given: Any) -> Any:
    quad = _Quad(array.dtype, getattr(given, "span", 1))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values, quad)
        builder.store(_as_quad(context, builder, values[2], given, quad), pointer, align=4)

    return types.none(array, at, given), build


def _conversion(dtype: Any) -> Callable[..., Any]:
    def convert(typer: Any, value: Any) -> Any:
        quad = _Quad(dtype, getattr(value, "span", 1))

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _as_quad(context, builder, values[0], value, quad)

        return quad(value), build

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
def packed(typer: Any, first: Any, second: Any) -> Any:
    """Two quads as one, each with its halves added: half the lanes, for the same two sums."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = values[0].type.count

        def picked(*own: int) -> Any:
            places = [start + at for start in range(0, lanes, LANES) for at in own]
            return builder.shuffle_vector(*values, ir.VectorType(_INDEX, lanes)(places))

        return builder.fadd(picked(0, 1, lanes, lanes + 1), picked(2, 3, lanes + 2, lanes + 3))

    return first(first, second), build


@primitive
def root(typer: Any, quad: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{LANES}f{quad.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return quad(quad), build


@primitive
def zero_unless_above(typer: Any, quad: Any, floor: Any) -> Any:
    """With 0 in place of each number that is not above the same lane of the quad `floor`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_above = builder.fcmp_ordered(
            ">", values[0], _as_quad(context, builder, values[1], floor, quad)
        )
        return builder.select(is_above, values[0], values[0].type(None))

    return quad(quad, floor), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """quad ∘ quad, or quad ∘ number, at the precision and span of the left one."""

    @primitive
    def apply(typer: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _as_quad(context, builder, values[1], right, left)
            return getattr(builder, instruction)(values[0], other)

        return left(left, right), build

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, _Quad) else None

    overload(operation, strict=False, jit_options={"_nrt": False, "forceinline": True})(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
