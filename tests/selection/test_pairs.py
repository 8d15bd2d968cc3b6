import numpy as np
import pandas as pd
import pytest
from streams import error, loop

from nbstream import InputError, StreamingNB, from_bytes

GENRES = ["action", "comedy", "drama", "horror"]


def xor(rows, first, second, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).random((rows, 30)) < 0.5).add_prefix("bit")
    return X, X[f"bit{first}"] ^ X[f"bit{second}"]


def tastes(rows):
    rng = np.random.default_rng(0)
    users, genres = rng.integers(20, size=rows), rng.integers(4, size=rows)
    X = pd.DataFrame(
        {"user": users, "age": users * 2.0, "genres": [f"film|{GENRES[g]}" for g in genres]}
    )
    return X, (users + genres) % 2


@pytest.fixture(scope="module")
def recommender():
    model = StreamingNB(categorical=["user"], text=["genres"], pairs=[("user", "genres")])
    model.learn_many(*tastes(3000))
    return model


@pytest.mark.parametrize("seed", range(3))
def test_the_xor_of_two_bits_among_thirty_is_found_unaided(seed):
    X, y = xor(3000, 3, 17, seed)
    model = StreamingNB()
    assert error(model.predict_learn_many(X, y)[500:], y[500:]) < 0.02
    assert model.selected[0] == "bit17×bit3"
    assert error(model.predict_proba_many(X), y) == 0
    assert next(iter(model.explain_one(X.iloc[0].to_dict()))) == "bit17×bit3"


def test_a_pair_that_stops_helping_is_dropped_and_another_found():
    model = StreamingNB(max_pairs=1)
    model.learn_many(*xor(3000, 3, 17))
    model.learn_many(*xor(3000, 4, 5, seed=1))
    assert [name for name in model.ranking()["feature"] if "×" in name] == ["bit4×bit5"]


def test_the_search_is_the_same_for_any_key_order_and_across_a_save():
    X, y = xor(900, 3, 17)
    model = StreamingNB()
    first = model.predict_learn_many(X[:400], y[:400])
    rest = from_bytes(model.to_bytes()).predict_learn_many(X[400:], y[400:])
    whole = loop(StreamingNB(), X[X.columns[::-1]], y)
    np.testing.assert_allclose(pd.concat([first, rest[1:]]), whole.drop(index=400), atol=1e-6)


def test_the_search_can_be_turned_off():
    X, y = xor(2000, 3, 17)
    assert error(StreamingNB(max_pairs=0).predict_learn_many(X, y), y) > 0.4


def test_a_named_pair_with_a_text_gives_each_user_their_own_order(recommender):
    X, y = tastes(500)
    assert error(recommender.predict_proba_many(X), y) == 0
    assert "user×genres" in recommender.selected
    assert sorted(recommender.columns) == ["age", "genres", "user"]
    explanation = recommender.explain_one({"user": 3, "genres": "drama"})
    assert explanation.words["user×genres"] == '"drama" and user = 3'


def test_candidates_get_what_whole_records_get(recommender):
    user, items = {"user": 3, "age": 6.0}, [{"genres": genre} for genre in [*GENRES, "", "new"]]
    items.append({f"key{i}": i for i in range(300)} | {"genres": " ".join(GENRES)})
    before = recommender.to_bytes()
    answers = recommender.answer_candidates(user, items)
    np.testing.assert_allclose(
        answers.proba, recommender.answer_many([user | item for item in items]).proba
    )
    assert recommender.to_bytes() == before
    with pytest.raises(InputError, match="'user' is in both"):
        recommender.answer_candidates(user, [{"user": 4}])


@pytest.mark.parametrize("pairs", [["ab"], [("a", "a")], [("a", "b", "c")], ("a", "b")])
def test_a_bad_pair_is_refused(pairs):
    with pytest.raises(InputError, match="pairs"):
        StreamingNB(pairs=pairs)


def test_nursery(data):
    X = pd.read_csv(data / "nursery.csv.gz")
    y = X.pop("label")
    assert error(StreamingNB().predict_learn_many(X, y), y) <= 0.03
