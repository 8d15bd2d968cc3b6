"""Many bytes at once, inside kernels. Positions are flat offsets into a C-contiguous array."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from nbstream._native.jit import primitive

STRIP = 32  # Bytes.
_WORD, _INT, _STRIP = ir.IntType(64), ir.IntType(32), ir.VectorType(ir.IntType(8), STRIP)


def element(context: Any, builder: Any, kinds: Any, values: Any, span: Any) -> Any:
    """While compiling: a pointer to `span` elements, from an array and a position."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    at = context.cast(builder, values[1], kinds[1], types.intp)
    if config.BOUNDSCHECK and span:
        end = builder.add(at, _WORD(span) if isinstance(span, int) else span)
        for position in at, end:
            cgutils.do_boundscheck(context, builder, position, builder.add(array.nitems, _WORD(1)))
    return builder.gep(array.data, [at])


def _at(context: Any, builder: Any, kinds: Any, values: Any, kind: Any) -> Any:
    start = element(context, builder, kinds, values, context.get_abi_sizeof(kind))
    return builder.bitcast(start, kind.as_pointer())


@primitive
def load_word(typer: Any, data: Any, at: Any) -> Any:
    """Eight bytes as one unsigned integer, the first of them lowest."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_at(context, builder, signature.args, values, _WORD), align=1)

    return types.uint64(data, at), build


@primitive
def store_word(typer: Any, data: Any, at: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _at(context, builder, signature.args, values, _WORD), align=1)

    return types.none(data, at, types.uint64), build


@primitive
def move(typer: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """Copy `size` elements, which may overlap their new place."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ends = (
            element(context, builder, signature.args[i:], values[i:], values[4]) for i in (0, 2)
        )
        cgutils.raw_memmove(builder, *ends, values[4], target.dtype.bitwidth // 8)

    return types.none(target, at, source, start, types.intp), build


@primitive
def copy_lowered(typer: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Copy a strip, making its ASCII letters small. Digits stay, and other bytes are spoilt."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, origin = (_at(context, builder, signature.args[i:], values[i:], _STRIP) for i in (0, 2))
        builder.store(builder.or_(builder.load(origin, align=1), _STRIP([32] * STRIP)), to, align=1)

    return types.none(target, at, source, start), build


@primitive
def bytes_between(typer: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each byte of a strip, set if it is from `low` to `high`, which are constants."""
    if not isinstance(low, types.Literal):
        return None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        strip = builder.load(_at(context, builder, signature.args, values, _STRIP), align=1)
        above = builder.sub(strip, _STRIP([low.literal_value] * STRIP))
        reach = _STRIP([high.literal_value - low.literal_value] * STRIP)
        return builder.zext(builder.bitcast(builder.icmp_unsigned("<=", above, reach), _INT), _WORD)

    return types.int64(data, at, low, high), build


@primitive
def bit_count(typer: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(*values)


@primitive
def lowest_bit(typer: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(*values, cgutils.false_bit)

    return types.int64(types.int64), build


@primitive
def prefetch(typer: Any, array: Any, at: Any) -> Any:
    """Start bringing an element into the cache. It need not exist."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.bitcast(
            element(context, builder, signature.args, values, 0), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [start, _INT(0), _INT(3), _INT(1)])

    return types.none(array, at), build


@primitive
def array_at(typer: Any, address: Any, length: Any, dtype: Any) -> Any:
    """A view of memory that the caller knows to be alive."""
    result = types.Array(dtype.dtype, 1, "C", readonly=True)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, size = context.make_array(result)(context, builder), _WORD(dtype.dtype.bitwidth // 8)
        start = builder.inttoptr(values[0], array.data.type)
        populate_array(array, start, [values[1]], [size], size, meminfo=None)
        return array._getvalue()

    return result(types.intp, types.intp, dtype), build
