"""The quick ways of reading records and text agree with the general ones."""

import re
import sys
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import MARKS, mixed, taught

from nbstream import InputError, NaiveBayes, StreamingNB

NAMES = (
    st.text(max_size=40)
    | st.integers(-(2**63), 2**64 - 1)
    | st.text("ab", min_size=250, max_size=260)
)
VALUES = st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.binary()


@given(st.dictionaries(NAMES, VALUES, max_size=8), st.booleans())
def test_a_dict_any_other_mapping_and_a_frame_teach_the_same(x, marked):
    def model_from(teach):
        model = StreamingNB(categorical=list(x) * marked)
        teach(model)
        return model.to_bytes()

    class Other(dict):
        pass

    frame = pd.DataFrame([list(x.values())], columns=pd.Index(list(x), dtype=object), dtype=object)
    expected = model_from(lambda model: model.learn_one(Other(x), 1))
    assert model_from(lambda model: model.learn_one(x, 1)) == expected
    assert model_from(lambda model: model.learn_many([x], [1])) == expected
    assert model_from(lambda model: model.learn_many(frame, [1])) == expected


def test_no_reference_is_leaked_or_lost():
    held = name, value, label = ["".join(["k", str(i)]) for i in range(3)]
    x, model = {name: value, "id": 10**12, "v": 0.5}, StreamingNB(categorical=["id"])
    taught(model, [(x, label), (x, "other")])
    before, blocks = list(map(sys.getrefcount, [*held, x])), sys.getallocatedblocks()
    for _ in range(5000):
        model.predict_proba_one(x)
    assert list(map(sys.getrefcount, [*held, x])) == before
    assert sys.getallocatedblocks() - blocks < 1000


def test_a_wide_dict_is_read_for_its_active_keys_alone():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(600, 200))).astype(str)
    model = StreamingNB()
    model.learn_many(X, X[0] + X[1])
    unread = next(name for name in X if name not in model.selected)
    x = X.iloc[0].to_dict()
    for odd in {}, {0: np.str_(x[0])}, {unread: object()}:
        assert model.predict_proba_one(x | odd) == model.predict_proba_one(
            {k: x[k] for k in model.selected if k in x}
        )
    del x[1]
    assert model.predict_proba_one(x) == model.predict_proba_one(x | {1: None})


@given(st.text("aZ09 !$.\n@[`{/:" + "x" * 30, max_size=200))
def test_ascii_text_splits_as_a_pattern_would(text):
    model = taught(NaiveBayes(text=["t"]), [({"t": text}, "a")])
    expected = {f"t:{word[:64]}" for word in re.findall(r"[a-z0-9]+|[!$]", text.lower())}
    assert set(model.selected) == expected


@pytest.mark.parametrize("kind", [StreamingNB, NaiveBayes])
@pytest.mark.parametrize("words", [["a", "b", "7"], ["prize", "Café", "0800", "免费", "x" * 70]])
def test_text_listed_on_the_second_thread_teaches_the_same(kind, words):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words, 6000)) + f" n{row}" for row in range(250)]
    X, y = pd.DataFrame({"t": texts, "c": "same"}), rng.integers(2, size=len(texts))
    whole, singly = kind(text=["t"]), kind(text=["t"])
    whole.learn_many(X, y)
    taught(singly, zip(X.to_dict("records"), y.tolist(), strict=True))
    assert whole.to_bytes() == singly.to_bytes()


@pytest.mark.parametrize("codes", [pa.int8(), pa.uint16(), pa.int32(), pa.int64()])
@pytest.mark.parametrize("levels", [["a", None, "a long level", ""], [1.5, 2, None, -7]])
def test_a_coded_column_is_its_values(codes, levels):
    column = pa.DictionaryArray.from_arrays(pa.array([0, 3, None, 1, 2] * 30, codes), levels)[3:]
    models = StreamingNB(), StreamingNB()
    for model, cells in zip(models, [column, pa.array(column.to_pylist())], strict=True):
        model.learn_many(pa.table({"v": cells}), np.arange(len(cells)) % 2)
    assert models[0].to_bytes() == models[1].to_bytes()


def test_a_code_with_no_category_is_refused():
    column = pa.DictionaryArray.from_arrays([0, 9, 1], ["a", "b"], safe=False)
    with pytest.raises(InputError, match="'v' has a code"):
        StreamingNB().learn_many(pa.table({"v": column}), [0, 1, 0])


def test_columns_in_pieces_that_do_not_line_up():
    rng = np.random.default_rng(0)
    codes = rng.integers(50, size=200_000)
    words = pa.array([f"word{code}" for code in codes])
    whole = pa.table({"word": words, "coded": words.dictionary_encode(), "number": codes / 7})
    cuts = [0, 90_000, 90_000, 130_001], [0, 7, 150_000], [0, 90_000]
    pieces = [
        pa.chunked_array([cells.chunk(0)[a:b] for a, b in zip(own, [*own[1:], None], strict=True)])
        for cells, own in zip(whole.columns, cuts, strict=True)
    ]
    models = StreamingNB(), StreamingNB()
    for model, X in zip(models, [whole, pa.table(pieces, whole.column_names)], strict=True):
        model.learn_many(X, codes % 3)
    assert models[0].to_bytes() == models[1].to_bytes()


def test_a_prepared_batch_is_for_its_own_model_alone():
    X, y = mixed(200)
    plain, early = StreamingNB(**MARKS), StreamingNB(**MARKS)
    plain.learn_many(X, y)
    ready = early.prepare_many(X)
    early.learn_many(ready, y)
    assert early.to_bytes() == plain.to_bytes()
    with pytest.raises(InputError, match="another model"):
        plain.learn_many(ready, y)


@pytest.mark.parametrize("classes", [2, 3, 5, 6, 9, 12])
def test_every_class_gets_its_own_evidence_however_many_there_are(classes):
    y = np.arange(100 * classes) % classes
    X, model = pd.DataFrame({"word": y.astype(str), "number": y}), StreamingNB()
    model.learn_many(X.sample(frac=1, random_state=0), pd.Series(y).sample(frac=1, random_state=0))
    assert np.diag(model.predict_proba_many(X[:classes])[range(classes)]).min() > 0.9


def test_a_discarded_model_is_freed_at_once():
    model = StreamingNB()
    model.learn_many(*mixed(50))
    engine = weakref.ref(model._engine)
    del model
    assert engine() is None
