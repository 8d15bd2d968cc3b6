"""Whatever is done to a model or to its file, it stays sound or says why not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import MARKS, mixed

from nbstream import ModelFileError, NaiveBayes, StreamingNB, from_bytes
from nbstream.storage import container

VALUES = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=30)
    | st.binary(max_size=30)
)
RECORDS = st.dictionaries(st.sampled_from(["a", "b", "c", "text", 7]), VALUES)
STEPS = st.tuples(
    st.sampled_from(["learn", "flood", "unlearn", "reload"]),
    RECORDS,
    st.sampled_from(["x", "y", 3]),
    st.sampled_from([1.0, 0.0, 1e-9, 0.3, 1e9]),
)
MODELS = {
    "streaming": lambda **options: StreamingNB(window=16, pairs=[("a", "text")], **options),
    "textbook": NaiveBayes,
}


@pytest.mark.parametrize("kind", MODELS)
@given(steps=st.lists(STEPS, max_size=25))
def test_any_sequence_of_calls(kind, steps):
    model = MODELS[kind](text=["text"], max_values=200)
    for turn, (action, x, y, w) in enumerate(steps):
        if action == "learn":
            model.learn_one(x, y, w)
        elif action == "flood":
            model.learn_many([x | {"c": f"{turn}-{i}", "b": i} for i in range(150)], [y, "x"] * 75)
        elif action == "unlearn" and y in model.classes:
            model.unlearn_one(x, y, w)
        elif action == "reload":
            model = from_bytes(model.to_bytes())
        proba, learnt = list(model.predict_proba_one(x).values()), model._engine.state.learnt()
        assert sum(proba) == pytest.approx(1 if model.classes else 0)
        assert all(0 <= p <= 1 for p in proba)
        assert (learnt.tables.counts >= 0).all()
        assert len(learnt.vocabulary.entries) <= 200


@pytest.fixture(scope="module", params=MODELS)
def stored(request):
    model = MODELS[request.param](**MARKS)
    model.learn_many(*mixed(120))
    return container.decode(model.to_bytes())


@settings(max_examples=300)
@given(choice=st.data())
def test_a_damaged_file_with_a_right_checksum_is_refused_or_works(stored, choice):
    kind, facts, arrays = stored
    name = choice.draw(st.sampled_from(sorted(arrays)))
    array, how = (
        arrays[name].copy(),
        choice.draw(st.sampled_from(["value", "value", "cut", "axis", "fact"])),
    )
    if how == "value" and array.size:
        wild = np.array(
            choice.draw(st.sampled_from([-1, 0, 1, 3, 17, 10**6, 2**40, 2**62, -(2**62)]))
        )
        array.flat[choice.draw(st.integers(0, array.size - 1))] = wild.astype(array.dtype)
    elif how == "fact":
        facts = facts | {
            choice.draw(st.sampled_from(sorted(facts))): choice.draw(
                st.sampled_from([None, 3, [], [[1]], {}])
            )
        }
    else:
        array = array[1:] if how == "cut" else array[..., None]
    try:
        model = from_bytes(bytes(container.encode(kind, facts, arrays | {name: array})))
    except ModelFileError:
        return
    with np.errstate(all="ignore"):
        model.learn_many(*ROWS)
        assert len(model.predict_proba_many(ROWS[0])) == 60
        assert len(model.ranking()) >= len(model.selected)


ROWS = mixed(60, seed=1)
