from typing import NamedTuple

import numba
import numpy as np
import pytest

from nbstream._native.jit import called, inlined
from nbstream._native.memory import load_word


@inlined
def element(data, at):
    return data[at]


@called
def word(data, at):
    return load_word(data, at)


@numba.njit
def read_element(data, at):
    return element(data, at)


@numba.njit
def read_word(data, at):
    return word(data, at)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="`make test-bounds` runs it")
@pytest.mark.parametrize(("read", "last"), [(read_element, 15), (read_word, 8)])
def test_the_bounds_check_reaches_into_steps(read, last):
    data = np.zeros(32, np.uint8)[:16]
    assert read(data, last) == 0
    with pytest.raises(IndexError):
        read(data, last + 1)


def test_other_packages_tuples_keep_numbas_calling_convention():
    class Theirs(NamedTuple):
        count: int
        share: float

    model = numba.core.datamodel.default_manager[numba.typeof(Theirs(1, 0.5))]
    assert type(model) is numba.core.datamodel.models.TupleModel
