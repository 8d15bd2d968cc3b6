"""The same rows give the same model, however they are delivered."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import MARKS, loop, mixed

from nbstream import StreamingNB, load

X, Y = mixed(1500)
Y[900:] = Y[900:].replace({"class0": "late", "class1": "class0"})


def fresh():
    return StreamingNB(window=200, **MARKS)


@pytest.fixture(scope="module")
def expected():
    model = fresh()
    proba = loop(model, X, Y)
    assert len(model.swaps) > 3
    return model, proba


def assert_same(model, parts, expected):
    proba = pd.concat([pd.DataFrame(np.asarray(part)) for part in parts]).fillna(0.0)
    np.testing.assert_allclose(proba, expected[1], atol=1e-6)
    assert model.classes == expected[0].classes
    assert model.selected == expected[0].selected
    assert [swap[:6] for swap in model.swaps] == [swap[:6] for swap in expected[0].swaps]


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(X)), max_size=12))
def test_any_batch_sizes(expected, cuts):
    model, bounds = fresh(), sorted([0, *cuts, len(X)])
    parts = [model.predict_learn_many(X[a:b], Y[a:b]) for a, b in zip(bounds, bounds[1:])]  # noqa: B905, RUF007
    assert_same(model, parts, expected)


@pytest.mark.parametrize(
    ("convert", "labels", "answer"),
    [
        (pl.from_pandas, pl.from_pandas, pl.DataFrame),
        (pa.table, pa.array, pa.Table),
        (
            lambda X: pa.concat_tables(
                [pa.table(X[:700]), pa.table(X[700:].reset_index(drop=True))]
            ),
            list,
            pa.Table,
        ),
        (lambda X: pa.table(X).to_batches()[0], np.array, pa.Table),
        (lambda X: X.astype(object), pd.Series, pd.DataFrame),
        (lambda X: X.convert_dtypes(), pd.Categorical, pd.DataFrame),
        (lambda X: X.astype({"colour": "category", "shop": float}), list, pd.DataFrame),
        (lambda X: X.to_dict("records"), list, pd.DataFrame),
    ],
)
def test_any_kind_of_frame(expected, convert, labels, answer):
    model = fresh()
    proba = model.predict_learn_many(convert(X), labels(Y))
    assert isinstance(proba, answer)
    assert_same(model, [proba], expected)
    best = [expected[0].predict_one(x) for x in X.to_dict("records")]
    assert np.asarray(model.predict_many(convert(X))).tolist() == best


def test_any_order_of_keys(expected):
    shuffle = random.Random(0).sample
    rows = [dict(shuffle(list(x.items()), len(x))) for x in X.to_dict("records")]
    model = fresh()
    assert_same(model, [loop(model, rows, Y)], expected)


@pytest.mark.parametrize("stop", [0, 1, 77, 930])
@pytest.mark.parametrize("way", ["file", "pickle", "deepcopy"])
def test_a_copy_made_in_mid_stream_carries_on(expected, tmp_path, stop, way):
    model = fresh()
    before = model.predict_learn_many(X[:stop], Y[:stop])
    if way == "file":
        model.save(tmp_path / "m")
        model = load(tmp_path / "m")
    else:
        model = pickle.loads(pickle.dumps(model)) if way == "pickle" else copy.deepcopy(model)
    after = model.predict_learn_many(X[stop:], Y[stop:])
    # Until its next label, a copy cannot know that labels are prompt, so is more cautious.
    assert_same(model, [before, expected[1][stop : stop + 1], after[1:]], expected)
    assert model.to_bytes() == expected[0].to_bytes()


def test_a_prediction_sees_neither_its_own_label_nor_a_later_row(expected):
    changed_x, changed_y = pd.concat([X[:601], mixed(899, seed=1)[0]]), Y.copy()
    changed_y[600:] = "class2" if Y[600] != "class2" else "class1"
    proba = fresh().predict_learn_many(changed_x, changed_y)
    np.testing.assert_array_equal(proba[:601], expected[1].iloc[:601, :3])


def test_answers_keep_the_callers_index():
    model, frame = fresh(), X[10:20]
    assert model.predict_learn_many(frame, Y[10:20]).index.equals(frame.index)
    assert model.predict_many(frame).index.equals(frame.index)
