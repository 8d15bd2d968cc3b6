"""All that touches numba's and CPython's internals: compiling, SIMD, raw memory, the C API."""
