import copy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streams import MARKS, error, mixed

from nbstream import InputError, NaiveBayes, StreamingNB, from_bytes, load
from nbstream.encoding.vocabulary import BIN, CATEGORY, PAIRED
from nbstream.models import merging

ROOT = Path(__file__).parents[2]


def fitted(X, y, **options):
    model = StreamingNB(**options)
    model.learn_many(X, y)
    return model


def merged(X, y, parts, **options):
    """As saved and loaded, which also checks that its arrays fit one another."""
    first, *rest = (fitted(X.iloc[part], y.iloc[part], **options) for part in parts)
    return from_bytes(first.merge(*rest).to_bytes())


def log_loss(model, X, y):
    proba = model.predict_proba_many(X)
    return -np.log(proba.to_numpy()[np.arange(len(y)), proba.columns.get_indexer(y)]).mean()


def counted(model, kind):
    """Each class's lasting count of the entries of one kind, in records."""
    learnt = model._engine.state.learnt()
    counts = learnt.tables.counts[learnt.vocabulary.entries["kind"] == kind, :, 0]
    return pd.Series(counts.sum(0, dtype=float) / learnt.tables.unit[0], model.classes)


@pytest.mark.parametrize("order", ["as it came", "by class", "by size"])
def test_merged_shards_do_as_well_as_one_learner(order):
    (X, y), test = mixed(24_000), mixed(8000, seed=1)
    keys = {"as it came": y.index, "by class": y, "by size": X["size"].fillna(0)}[order]
    parts = np.array_split(np.argsort(keys.to_numpy(), kind="stable"), 6)
    model = merged(X, y, parts, **MARKS, window=1000)
    assert log_loss(model, *test) < 1.05 * log_loss(fitted(X, y, **MARKS, window=1000), *test)
    assert model.records == 24_000
    assert {"colour", "size", "member", "shop"} <= set(model.selected)


def test_features_are_selected_although_no_shard_could_tell():
    X, y = mixed(6000)
    noise = pd.DataFrame(np.random.default_rng(0).choice([*"pqr"], (6000, 40))).add_prefix("junk")
    X = pd.concat([X[["colour", "size"]], noise], axis=1)
    selected = merged(X, y, y.groupby(y).indices.values()).selected
    assert set(selected[:2]) == {"colour", "size"}
    assert len(selected) < 8


def test_every_count_arrives_once_whatever_the_bins():
    X, y = mixed(9000)
    options = {**MARKS, "window": 200, "max_pairs": 0, "pairs": [("size", "colour")]}
    parts = np.array_split(X["size"].fillna(0).argsort().to_numpy(), 3)
    shards = [fitted(X.iloc[part], y.iloc[part], **options) for part in parts]
    model = StreamingNB(**options).merge(*shards)
    for kind in BIN, CATEGORY, PAIRED:
        expected = pd.concat([counted(shard, kind) for shard in shards], axis=1).sum(axis=1)
        assert counted(model, kind).to_dict() == pytest.approx(expected.to_dict(), rel=2e-3)


def test_a_pair_of_numbers_survives_new_bins():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(22_000, 2)), columns=["a", "b"])
    y = X["a"] * X["b"] > 0
    parts = map(np.sort, np.array_split(X["a"][:20_000].argsort().to_numpy(), 4))
    model = merged(X, y, parts, pairs=[("a", "b")], window=500)
    assert error(model.predict_proba_many(X[20_000:]), y[20_000:]) < 0.06


def test_found_pairs_stay_within_max_pairs():
    X = pd.DataFrame(np.random.default_rng(0).choice(["p", "q"], (3000, 6)), columns=[*"abcdef"])
    shards = [fitted(X, X[a] == X[b], max_pairs=2) for a, b in ("ab", "cd", "ef")]
    assert all(len(shard._engine.state.encoder.pairs) for shard in shards)
    assert 0 < len(shards[0].merge(*shards[1:])._engine.state.encoder.pairs) <= 2


def test_shards_with_different_columns_each_keep_theirs():
    X, y = mixed(6000)
    model = fitted(X[["colour"]][:3000], y[:3000]).merge(fitted(X[["size"]][3000:], y[3000:]))
    assert model.predict_one({"colour": "colour1"}) == "class1"
    assert [model.predict_one({"size": size}) for size in (-1, 3)] == ["class0", "class2"]


def test_the_sample_follows_the_shards_sizes():
    big, small = (fitted([{"a": "x"}] * n, ["p", "q"] * (n // 2), window=200) for n in (9000, 1000))
    small.learn_many([{"b": 1.5}] * 1000, ["p", "q"] * 500)
    sample = small.merge(big)._engine.state.sample
    assert (sample.live()["numbers"] > 0).mean() == pytest.approx(2 / 11, abs=0.05)


def test_shards_past_the_cap_keep_the_common_values():
    (X, y), test = mixed(8000), mixed(2000, seed=1)
    X["id"] = [f"{n:x}id"[::-1] for n in np.random.default_rng(0).integers(2**40, size=8000)]
    model = merged(X, y, np.array_split(np.arange(8000), 4), **MARKS, max_values=1000)
    assert len(model._engine.state.encoder.vocabulary.live()) <= 1000
    assert log_loss(model, *test) < 1.1 * log_loss(fitted(X, y, **MARKS, max_values=1000), *test)


def test_it_goes_on_learning_as_its_saved_copy_does():
    X, y = mixed(9000)
    model = fitted(X[:2000], y[:2000], **MARKS).merge(fitted(X[2000:4000], y[2000:4000], **MARKS))
    loaded = from_bytes(model.to_bytes())
    answers = model.predict_learn_many(X[4000:], y[4000:])
    loaded.learn_many(X[4000:], y[4000:])
    pd.testing.assert_frame_equal(loaded.predict_proba_many(X), model.predict_proba_many(X))
    assert error(answers[:500], y[4000:4500]) < 0.06


def test_empty_tiny_and_identical_models():
    model = fitted([{"a": "x", "n": 1}], ["p"])
    before = model.to_bytes()
    assert model.merge(StreamingNB()).to_bytes() == before
    model.merge(model, fitted([{}], ["q"]), fitted([{"a": "y", "n": 2}] * 2, ["q"] * 2))
    model = from_bytes(StreamingNB(selection=None).merge(model).to_bytes())
    assert (model.records, model.classes, model.predict_one({"a": "x"})) == (5, ["p", "q"], "p")


def test_a_format_1_model_merges():
    old = load(ROOT / "tests/fixtures/streaming-format-1.nbs")
    model = from_bytes(copy.deepcopy(old).merge(old).to_bytes())
    assert model.records == 2 * old.records
    # Its bins' counts are estimates, and a few are lower than its own sample shows.
    assert counted(model, BIN).sum() == pytest.approx(2 * counted(old, BIN).sum(), rel=0.01)


def test_a_column_that_became_text_in_one_shard_is_text():
    notes = [{"note": f"{word} offer number {n}"} for n in range(100) for word in ("free", "work")]
    model = fitted(notes[:6], ["spam", "ham"] * 3).merge(fitted(notes, ["spam", "ham"] * 100))
    assert (model.column_roles, model.predict_one({"note": "free"})) == ({"note": "text"}, "spam")


def test_a_shard_too_small_to_show_word_counts_joins_one_that_did():
    words = [{f"w{n}": 1, f"v{n}": 2, "ab"[n % 2]: 1} for n in range(300)]
    model = fitted(words[:1], [0]).merge(fitted(words, [0, 1] * 150))
    assert (model.records, from_bytes(model.to_bytes()).predict_one({"b": 1})) == (301, 1)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: StreamingNB(text=["t"]), "only one has 't' in text"),
        (lambda: StreamingNB(time={"t": "%d"}), "only one has .'t', '%d'. in time"),
        (lambda: StreamingNB(pairs=[("b", "a")]), "only one has .'a', 'b'. in pairs"),
        (lambda: fitted([{"zip": "02134"}], ["q"]), "'zip' has the role number in one and code"),
        (lambda: fitted([{"zip": ["a"]}], ["q"]), "'zip' has the role number in one and tags"),
        (lambda: fitted([{"a": 1}], ["q"], counts=True), "only one reads word counts"),
        (NaiveBayes, "one is a StreamingNB and another a NaiveBayes"),
        (dict, "not a dict"),
    ],
)
def test_models_that_read_records_differently_are_refused_by_name(other, message):
    model = fitted([{"zip": 90210.5}], ["p"])
    before = model.to_bytes()
    with pytest.raises(InputError, match=message):
        model.merge(other())
    assert model.to_bytes() == before


def test_a_merge_is_all_or_nothing_and_leaves_the_other_alone(monkeypatch):
    ours, theirs = fitted(*mixed(500, classes=2), **MARKS), fitted(*mixed(500), **MARKS)
    before = ours.to_bytes(), theirs.to_bytes()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(merging, "refit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ours.merge(theirs)
    assert (ours.to_bytes(), theirs.to_bytes()) == before
    assert ours.merge(theirs).records == 1000
    assert theirs.to_bytes() == before[1]


@pytest.mark.slow
def test_eight_shards_are_within_three_percent_on_the_real_streams(data, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from merging import accuracy_table

    means = accuracy_table(data, ["consecutive", "random"]).loc["geometric mean"]
    assert (means < 1.03).all(), means
