"""The kernel against its slow twin, record by record."""

import numpy as np
import pytest
import twin
from streams import MARKS, mixed

from nbstream import StreamingNB
from nbstream.storage import container

COMPARED = ["model.counts", "model.class_totals", "model.units", "sample.counted"]
COMPARED += ["model.weights", "model.offsets", "model.slopes", "model.biases"]
COMPARED += [f"optimizer.{name}_squares" for name in ("offset", "slope", "bias")]
COMPARED += ["optimizer.covariance", "optimizer.recency_gain", "sample.residual", "drift.usual"]


def stored(model):
    arrays = container.decode(model.to_bytes())[2]
    return {name: a.astype(float if a.dtype.kind == "f" else a.dtype) for name, a in arrays.items()}


@pytest.mark.parametrize("classes", [2, 3, 6])  # Each has its own compiled loops.
def test_each_answer_and_each_update(classes):
    X, y = mixed(400, classes=classes)
    model, compared = StreamingNB(pairs=[("size", "note")], **MARKS), 0
    model.predict_learn_many(X[:300], y[:300])
    rows = [*X[300:].to_dict("records"), {}]
    for x, label, weight in zip(rows, [*y[300:], y[0]], [1, 0.5, 2] * 34, strict=False):
        before = stored(model)
        for_population = model.answer_many([x]).proba[0]
        prompt = list(model.predict_proba_one(x).values())
        model.learn_one(x, label, weight)
        after = stored(model)
        if after["schedule.next_check"] != before["schedule.next_check"]:
            continue  # Bins, features or pairs may have changed too.
        new = len(after["model.counts"]) - len(before["model.counts"])
        before["model.counts"] = np.pad(before["model.counts"], [(0, new), (0, 0), (0, 0)])
        before |= {name: after[name] for name in after if name.startswith("model.entry")}
        scored = twin.learn(before, *twin.row_of(after, -1), model.classes.index(label), weight)

        assert for_population == pytest.approx(scored.proba[twin.POPULATION], abs=1e-5)
        assert prompt == pytest.approx(scored.proba[twin.BLEND if x else 0], abs=1e-5)
        for name in COMPARED:
            np.testing.assert_allclose(after[name], before[name], 1e-4, 2e-5, err_msg=name)
        compared += 1
    assert compared > 90
