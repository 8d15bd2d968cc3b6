from functools import partial

import numpy as np
import pandas as pd
import pytest
from streams import error

from nbstream import NaiveBayes, StreamingNB
from nbstream.arrays import flatten

CAP = 2000


def held_bytes(model):
    state = model._engine.state
    arrays = dict(
        flatten(state._replace(encoder=state.encoder._replace(index=state.encoder.index.places)))
    )
    return sum(array.nbytes for array in arrays.values())


def endless(kind, start, rows):
    y = np.random.default_rng(start).integers(2, size=rows)
    records = []
    for i, label in enumerate(y, start):
        fresh = {"id": {"id": f"u{i:05}"}, "token": {"t": f"w{i:05}x"}, "key": {f"k{i:05}": i}}[
            kind
        ]
        word = ["lunch", "prize"][label]
        records.append({"shop": f"s{i % 20}-{label}", **fresh, "t": f"{word} {fresh.get('t', '')}"})
    return records, y


@pytest.mark.parametrize("kind", ["id", "token", "key"])
@pytest.mark.parametrize("make", [partial(StreamingNB, window=200), NaiveBayes])
def test_memory_is_flat_and_useful_values_survive(kind, make):
    model, sizes = make(text=["t"], max_values=CAP), []
    for part in range(400):  # Small parts, to catch the peak before each eviction.
        model.learn_many(*endless(kind, part * 100, 100))
        sizes.append(held_bytes(model))
        assert len(model._engine.state.encoder.vocabulary.live()) <= CAP
    assert max(sizes[200:]) <= 1.1 * max(sizes[:200])
    assert model.predict_one({"t": "prize"}) == model.predict_one({"shop": "s3-1"}) == 1
    assert model.predict_one({"t": "lunch"}) == model.predict_one({"shop": "s3-0"}) == 0


def test_eviction_does_not_depend_on_batch_size():
    X, y = endless("token", 0, 3000)
    whole, pieces = (StreamingNB(text=["t"], max_values=300, window=100) for _ in range(2))
    expected = whole.predict_learn_many(X, y)
    parts = [pieces.predict_learn_many(X[i : i + 37], y[i : i + 37]) for i in range(0, 3000, 37)]
    np.testing.assert_allclose(pd.concat(parts).fillna(0), expected, atol=1e-6)
    assert error(expected[100:], y[100:]) < 0.01
