import json
import time
from collections import Counter

import feed_ranker
import numpy as np
import pandas as pd
import pytest
from deployment import Deployment, until
from feed_ranker import Request, rank
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

ITEMS = [{"item_id": f"i{i}", "genres": ["Comedy", "Horror"][i % 2]} for i in range(6)]


def run(*arguments, **options):
    return CliRunner().invoke(
        feed_ranker.app, list(map(str, arguments)), catch_exceptions=False, **options
    )


def ratings(rows, flipped=False):
    rng = np.random.default_rng(0)
    users, items = rng.integers(8, size=rows), rng.integers(6, size=rows)
    table = pd.DataFrame([ITEMS[i] for i in items]).assign(user_id=users)
    return table.assign(label=(users + items + 1 + flipped) % 2)


@pytest.fixture
def model():
    model, table = feed_ranker.new_model(), ratings(1500)
    model.learn_many(table.drop(columns="label"), table["label"])
    return model


def best_genre(model, user, items=ITEMS):
    best = rank(model, Request(1, {"user_id": user}, items), explore=0)["items"][0]
    return next(item["genres"] for item in items if item["item_id"] == best)


def test_each_user_has_their_own_order_even_of_new_items(model):
    unseen = [{**item, "item_id": f"new-{item['item_id']}"} for item in ITEMS]
    for items in ITEMS, unseen:
        assert [best_genre(model, user, items) for user in (0, 1)] == ["Comedy", "Horror"]


def test_old_tastes_fade(model):
    table = ratings(600, flipped=True)
    model.learn_many(table.drop(columns="label"), table["label"])
    assert best_genre(model, 0) == "Horror"


def test_new_items_are_explored_as_often_as_is_logged(model):
    items = [*ITEMS, {"item_id": "a", "genres": "Horror"}, {"item_id": "b", "genres": "Horror"}]
    answers = [rank(model, Request(i, {"user_id": 0}, items), explore=0.2) for i in range(2000)]
    assert answers[7] == rank(model, Request(7, {"user_id": 0}, items), explore=0.2)
    logged = dict(zip(answers[0]["items"], answers[0]["chance_first"], strict=True))
    shown = Counter(answer["items"][0] for answer in answers)
    assert (logged["a"], sum(logged.values())) == pytest.approx((0.1, 1))
    assert {item: shown[item] / 2000 for item in logged} == pytest.approx(logged, abs=0.025)


def test_files_with_no_broker(tmp_path):
    ratings(600).to_csv(tmp_path / "a.csv.gz", index=False)
    run("replay", tmp_path / "a.csv.gz", "--scores", tmp_path / "s", "--model", tmp_path / "m")
    assert roc_auc_score(ratings(600)["label"][200:], np.loadtxt(tmp_path / "s")[200:]) > 0.99
    request = json.dumps({"id": 1, "user": {"user_id": 1}, "items": ITEMS})
    assert json.loads(run("rank", tmp_path / "m", input=request).stdout)["items"][0] in (
        "i1",
        "i3",
        "i5",
    )


def test_movielens(data, tmp_path):
    run("replay", data / "movielens_latest_small.csv.gz", "--scores", tmp_path / "s")
    table = pd.read_csv(data / "movielens_latest_small.csv.gz").assign(
        score=np.loadtxt(tmp_path / "s")
    )
    users = [rows for _, rows in table.groupby("user_id") if rows["label"].nunique() > 1]
    aucs = [roc_auc_score(rows["label"], rows["score"]) for rows in users]
    assert np.average(aucs, weights=list(map(len, users))) >= 0.71


@pytest.mark.broker
def test_on_kafka_where_no_click_by_the_deadline_is_a_negative(broker):
    with Deployment(broker.address, "kafka-python", partitions=1, idle_seconds=1) as deployment:
        own, rows = deployment.settings, ratings(400).to_dict("records")
        requests, earlier = f"{own.name}-requests", int(time.time() * 1000) - 7_200_000
        shown = [
            {"id": i, "user": {"user_id": row["user_id"]}, "item": {k: row[k] for k in ITEMS[0]}}
            for i, row in enumerate(rows)
        ]
        deployment.put(own.events, shown, earlier)
        deployment.put(
            own.labels, [{"id": i} for i, row in enumerate(rows) if row["label"]], earlier + 1000
        )
        deployment.put(own.events, [shown[0] | {"id": "now"}])
        deployment.python(feed_ranker.__file__, "kafka", "learn")
        until(lambda: deployment.model_after(0).records == 400)
        ranker = deployment.python(
            feed_ranker.__file__, "kafka", "rank", "--requests", requests, "--explore", 0
        )
        until(lambda: "of 400 records" in deployment.log(ranker))
        deployment.put(
            requests, [{"id": user, "user": {"user_id": user}, "items": ITEMS} for user in (0, 1)]
        )
        until(lambda: len(deployment.predicted_ids()) == 2)
        assert [int(answer["items"][0][1]) % 2 for answer in deployment.read(own.predictions)] == [
            0,
            1,
        ]
