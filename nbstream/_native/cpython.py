"""Python's own C API, for kernels that hold the GIL. There, an object is its address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from nbstream._native.jit import inlined, primitive

_WORD = ir.IntType(64)
_C_TYPES = {
    "p": cgutils.voidptr_t,
    "n": _WORD,
    "i": ir.IntType(32),
    "d": ir.DoubleType(),
    "v": ir.VoidType(),
    "*": _WORD.as_pointer(),
}
_TYPE_AT = object.__basicsize__ - 8  # An object's header ends with its type.


class _Object(types.Type):  # type: ignore[misc]
    pass


register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda kind, given, unboxer: NativeValue(given))
OBJECT = _Object("PyObject")  # The type of an argument that a kernel takes as it is.


@primitive
def address_of(typer: Any, given: Any) -> Any:
    return types.intp(OBJECT), lambda context, builder, _, values: builder.ptrtoint(*values, _WORD)


@primitive
def type_of(typer: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(builder.add(*values, _WORD(_TYPE_AT)), _C_TYPES["*"]))

    return types.intp(types.intp), build


def _constant(name: str) -> Callable[[], int]:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.get_python_api(builder).get_c_object(name), _WORD)

    return primitive(lambda typer: (types.intp(), build))


def _function(name: str, returns: str, takes: str) -> Callable[..., Any]:
    """The letters are those of _C_TYPES. What it writes to each * is returned after its result."""
    results = [types.float64 if returns == "d" else types.intp, *[types.intp] * takes.count("*")]
    result = types.Tuple(results) if "*" in takes else results[0]
    given = types.Tuple([types.float64 if letter == "d" else types.intp for letter in takes])

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments, written = cgutils.unpack_tuple(builder, values[0]), []
        for at, letter in enumerate(takes):
            if letter == "p":
                arguments[at] = builder.inttoptr(arguments[at], _C_TYPES["p"])
            elif letter == "*":
                arguments[at] = cgutils.alloca_once_value(builder, arguments[at])
                written.append(arguments[at])
        kind = ir.FunctionType(_C_TYPES[returns], [_C_TYPES[letter] for letter in takes])
        found = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
        if returns in "pi":
            found = (builder.ptrtoint if returns == "p" else builder.sext)(found, _WORD)
        if written:
            return context.make_tuple(builder, result, [found, *map(builder.load, written)])
        return _WORD(0) if returns == "v" else found

    call = primitive(lambda typer, arguments: (result(given), build))
    return inlined(lambda *arguments: call(arguments))


none, true = _constant("_Py_NoneStruct"), _constant("_Py_TrueStruct")
bool_type, int_type = _constant("PyBool_Type"), _constant("PyLong_Type")
float_type, dict_type = _constant("PyFloat_Type"), _constant("PyDict_Type")
str_type, bytes_type = _constant("PyUnicode_Type"), _constant("PyBytes_Type")

is_subtype = _function("PyType_IsSubtype", "i", "pp")
list_item = _function("PyList_GetItem", "p", "pn")
get_item = _function("PyDict_GetItem", "p", "pp")
list_size = _function("PyList_Size", "n", "p")
next_item = _function("PyDict_Next", "i", "p***")
set_item = _function("PyDict_SetItem", "i", "ppp")
set_size = _function("PySet_Size", "n", "p")
set_contains = _function("PySet_Contains", "i", "pp")
utf8_of = _function("PyUnicode_AsUTF8AndSize", "p", "p*")
bytes_of = _function("PyBytes_AsStringAndSize", "i", "p**")
float_of = _function("PyFloat_AsDouble", "d", "p")
int_of = _function("PyLong_AsLongLongAndOverflow", "n", "p*")
new_float = _function("PyFloat_FromDouble", "p", "d")
new_str = _function("PyObject_Str", "p", "p")
release = _function("Py_DecRef", "v", "p")
clear_error = _function("PyErr_Clear", "v", "")
