"""Stored models go on reading their columns as they learnt them.

The fixtures stand for users' files. Never write them again: add others for a new format.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from nbstream import NaiveBayes, StreamingNB, load

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_format_1_keeps_its_dates_numerals_and_accents_as_categories():
    model = load(FIXTURES / "columns-format-1.nbs")
    expected = json.loads((FIXTURES / "columns-format-1.json").read_text())
    roles = {"day": "code", "id": "code", "age": "number", "town": "category", "on": "category"}
    assert model.column_roles == roles
    np.testing.assert_allclose(model.answer_many(expected["X"]).proba, expected["proba"])
    model.learn_one({"day": "2027-02-01", "new": "2027-02-01"}, "a")
    assert {"day", "new.hour"} <= set(model.selected)
    assert "day.hour" not in model.selected


@pytest.mark.parametrize(("name", "kind"), [("streaming", StreamingNB), ("textbook", NaiveBayes)])
def test_format_2_opens_whole(name, kind):
    model = load(FIXTURES / f"{name}-format-2.nbs", kind)
    expected = json.loads((FIXTURES / "format-2.json").read_text())
    assert (model.records, model.label_column, model.metadata) == (300, "y", {"owner": "tests"})
    assert model.column_roles == expected[name]["roles"]
    assert model.selected[:20] == expected[name]["selected"]
    found = model.answer_many(expected["X"]).proba
    np.testing.assert_allclose(found, expected[name]["proba"], atol=1e-4)
    model.learn_many(expected["X"], model.classes[:1] * len(expected["X"]))
    assert model.records == 300 + len(expected["X"])
