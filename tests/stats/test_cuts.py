import sys

import numpy as np
import pytest

from nbstream import InputError
from nbstream.stats.cuts import change_points


@pytest.mark.parametrize("search", ["binseg", "bottomup", "window"])
def test_without_ruptures_its_searches_say_so_and_pelt_works(search, monkeypatch):
    monkeypatch.setitem(sys.modules, "ruptures", None)
    curve = np.array([9.0, 8, 9] + [1, 1.1, 0.9] * 3)
    with pytest.raises(InputError, match=rf"'{search}' needs the package ruptures.*3\.13"):
        change_points(curve, search)
    assert change_points(curve) == [3]
