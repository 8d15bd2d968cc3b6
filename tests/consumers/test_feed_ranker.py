import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import feed_ranker
import numpy as np
import pandas as pd
import pytest
import urllib3
from deployment import Deployment, until
from feed_simulator import Ranker, World, play
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import nbstream
from nbstream_feed import cli, effects, history
from nbstream_feed.late_clicks import settled
from nbstream_feed.messages import Impression, Request
from nbstream_feed.model import learn, new_model
from nbstream_feed.position_bias import PositionBias
from nbstream_feed.ranking import rank

ITEMS = [{"item_id": f"i{i}", "genres": ["Comedy", "Horror"][i % 2]} for i in range(6)]


def run(*arguments, **options):
    return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False, **options)


def ratings(rows, flipped=False):
    rng = np.random.default_rng(0)
    users, items = rng.integers(8, size=rows), rng.integers(6, size=rows)
    table = pd.DataFrame([ITEMS[i] for i in items]).assign(user_id=users)
    return table.assign(label=(users + items + 1 + flipped) % 2)


def teach(model, table):
    rows = table.drop(columns="label").to_dict("records")
    shown = [Impression(0, {"user_id": row.pop("user_id")}, row) for row in rows]
    learn(model, shown, table["label"].tolist())
    return model


@pytest.fixture
def model():
    return teach(new_model(), ratings(1500))


def order(model, user, items=ITEMS):
    return rank(model, Request(1, {"user_id": user}, items), explore=0)["items"]


def best_genre(model, user, items=ITEMS):
    return {item["item_id"]: item["genres"] for item in items}[order(model, user, items)[0]]


def test_each_user_has_their_own_order_even_of_new_items(model):
    unseen = [{**item, "item_id": f"new-{item['item_id']}"} for item in ITEMS]
    for items in ITEMS, unseen:
        assert [best_genre(model, user, items) for user in (0, 1)] == ["Comedy", "Horror"]


def test_genres_may_be_a_list_and_in_any_case_or_width(model):
    teach(model, ratings(50).assign(genres="Drama"))
    listed = [item | {"genres": [item["genres"], "ＤＲＡＭＡ"]} for item in ITEMS]
    joined = [item | {"genres": f"{item['genres']}|Drama"} for item in ITEMS]
    first, second = (rank(model, Request(1, {"user_id": 0}, each), 0) for each in (listed, joined))
    assert first == second


def test_two_replays_into_one_model_both_count(tmp_path):
    ratings(3000).to_csv(tmp_path / "a.csv", index=False)
    command = [Path(sys.executable).with_name("nbstream-feed"), "replay", "a.csv", "--model", "m"]
    replays = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    assert [replay.wait() for replay in replays] == [0, 0]
    assert nbstream.load(tmp_path / "m").records == 6000


def test_old_tastes_fade(model):
    assert best_genre(teach(model, ratings(600, flipped=True)), 0) == "Horror"


def test_people_who_liked_this_liked_that():
    """Items have no attributes and are equally liked, and no user has seen the two offered."""
    rng = np.random.default_rng(0)
    rows = [(user, item) for user in range(100) for item in rng.permutation(20)[:12].tolist()]
    rows += [(user, item) for user in (100, 101) for item in range(2, 10)]
    table = pd.DataFrame(rows, columns=["user_id", "item_id"]).eval(
        "label = (user_id + item_id) % 2"
    )
    model = nbstream.from_bytes(teach(new_model(), table).to_bytes())
    for user, liked in (100, 1), (101, 0):
        answer = rank(model, Request(1, {"user_id": user}, [{"item_id": 0}, {"item_id": "1"}]), 0)
        assert int(answer["items"][0]) == liked
        assert answer["scores"][0] > 0.8 > 0.2 > answer["scores"][1]


def test_history_stays_within_its_limits(monkeypatch):
    monkeypatch.setattr(history, "_MOST_USER_BYTES", 20_000)
    metadata = {}
    known = history.History(metadata)
    for at in range(effects.MOST_ITEMS + 600):
        known.learn({"user_id": "steady" if at % 2 else at}, {"item_id": at}, 1, 1.0)
    kept = metadata["history"]
    assert len(kept["numbers"]) * effects.ITEM.itemsize == len(kept["items"]) < 15e6
    assert sum(map(len, kept["users"].values())) == kept["user_bytes"] <= 20_000
    assert len(kept["users"]["steady"]) == len(effects.NEW_OWN) + 512 * effects.SEEN.itemsize
    assert known._items["likes"].max() == 1  # A row that is used again starts afresh.


def test_a_model_carries_on_exactly_after_a_save(model):
    request, loaded = Request(1, {"user_id": 1}, ITEMS), nbstream.from_bytes(model.to_bytes())
    first, second = (rank(teach(each, ratings(50, True)), request, 0) for each in (model, loaded))
    assert first == second


def test_a_model_of_format_1_ranks_and_goes_on_learning():
    model = nbstream.load(Path(__file__).parents[1] / "fixtures" / "feed-format-1.nbs")
    assert [best_genre(model, user) for user in (0, 1)] == ["Comedy", "Horror"]
    assert best_genre(teach(model, ratings(1500, flipped=True)), 0) == "Horror"


@pytest.mark.parametrize("explore", [0.4, 1])
def test_every_item_gets_every_position_as_often_as_is_logged(model, explore):
    answers = [rank(model, Request(i, {"user_id": 0}, ITEMS), explore) for i in range(2000)]
    assert answers[7] == rank(model, Request(7, {"user_id": 0}, ITEMS), explore)
    shown = Counter(
        (item, position, propensity)
        for answer in answers
        for position, (item, propensity) in enumerate(
            zip(answer["items"], answer["propensities"], strict=True)
        )
    )
    assert len(shown) == 36
    assert [count / 2000 for count in shown.values()] == pytest.approx(
        [propensity for _, _, propensity in shown], abs=0.035
    )
    first = {item: propensity for item, position, propensity in shown if position == 0}
    for answer in answers:
        assert dict(zip(answer["items"], answer["chance_first"], strict=True)) == first


def test_a_new_item_is_tried_before_one_known_to_be_a_little_better():
    rng, items = np.random.default_rng(0), ["known", "poor"] * 2000
    labels = rng.random(4000) < [0.3, 0.2] * 2000
    model = teach(
        new_model(), pd.DataFrame({"user_id": None, "item_id": items, "label": labels * 1})
    )
    request = Request(1, {"user_id": "new"}, [{"item_id": "known"}, {"item_id": "new"}])
    assert rank(model, request, explore=0)["items"][0] == "known"
    assert rank(model, request, explore=1e-9)["items"][0] == "new"


@pytest.mark.parametrize("exponent", [0.0, 1.5])
def test_position_bias_is_measured_and_allowed_for(exponent):
    """The log's usual order is the worst, and its first item has half the rate of its last."""
    rng, rates, shown, clicks = np.random.default_rng(0), [0.2, 0.25, 0.3, 0.4], [], []
    for user in range(6000):
        for slot, item in enumerate(
            rng.permutation(4).tolist() if rng.random() < 0.2 else range(4)
        ):
            propensity = 0.05 + 0.8 * (slot == item)
            shown.append(
                Impression(0, {"user_id": user}, {"item_id": item}, 0, slot + 1, propensity)
            )
            clicks.append(int(rng.random() < rates[item] * (slot + 1) ** -exponent))
    model = new_model()
    for at in range(0, len(shown), 1000):
        learn(model, shown[at : at + 1000], clicks[at : at + 1000])
    measured = PositionBias(model.metadata).examination()[:4]
    assert measured == pytest.approx(np.arange(1, 5) ** -exponent, rel=0.25)
    found = order(model, "new", [{"item_id": item} for item in range(4)])
    assert (found[0], found[-1]) == (3, 0)


def test_a_click_waits_for_the_deadline_of_its_time():
    metadata, shown = {}, [Impression(id_, {}, {"item_id": id_}) for id_ in range(4)]
    assert settled(metadata, [(3, shown[3], 1), (1, shown[1], 1)]) == ([], [])
    assert settled(metadata, [(0, shown[0], 0), (2, shown[2], 0)]) == (shown[:3], [0, 1, 0])
    assert settled(metadata, [(3, shown[0], 0)]) == ([shown[0], shown[3]], [0, 1])


def test_late_clicks_and_new_items_leave_under_half_the_regret_of_chance():
    ours, chance = (
        play(World(users=10), ranker, 3000).regret
        for ranker in (Ranker(), Ranker(explore=1, learns=False))
    )
    assert ours < 0.5 * chance


def test_every_format_gives_the_same_scores(tmp_path):
    table = ratings(600)
    table.assign(unused="1,234").to_csv(tmp_path / "a.csv.gz", index=False, sep=";")
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    found = []
    for name in "a.csv.gz", "a.parquet", "a.jsonl":
        run("replay", tmp_path / name, "--scores", tmp_path / "s")
        found.append(np.loadtxt(tmp_path / "s").tolist())
    assert found[0] == found[1] == found[2]
    assert roc_auc_score(table["label"][200:], found[0][200:]) > 0.99


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,item_id,genres,label\n1,2,a,1", "no column 'user_id'"),
        ("user_id,item_id,genres,label,Position\n1,2,a,1,1", "not 'Position'"),
        ("user_id,item_id,genres,label\n1,2,a,1\n1,2,a,4", "line 3: the label"),
        ("user_id,item_id,genres,label,position\n1,2,a,1,0", r"line 2: .*>= 1.*position"),
    ],
)
def test_a_bad_file_is_told_where(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(nbstream.InputError, match=cause):
        run("replay", tmp_path / "a.csv")


def test_a_page_sees_no_label_from_its_first_row_on(tmp_path):
    table = ratings(600)
    pages = table["user_id"] * 100 + table.groupby("user_id").cumcount() // 10
    found = []
    for labels in table["label"].where(table.index < 300, 0), table["label"]:
        table.assign(label=labels).to_csv(tmp_path / "a.csv", index=False)
        said = run("replay", tmp_path / "a.csv", "--page", 10, "--scores", tmp_path / "s").stdout
        found.append(np.loadtxt(tmp_path / "s"))
    began_by_then = pages.isin(pages[:301])
    assert (found[0] == found[1])[began_by_then].all()
    assert (found[0] != found[1])[~began_by_then].mean() > 0.9
    mixed = [g for _, g in table.assign(p=found[1]).groupby(pages) if g["label"].nunique() > 1]
    auc = np.average(
        [roc_auc_score(g["label"], g["p"]) for g in mixed], weights=list(map(len, mixed))
    )
    assert f"AUC within a page: {auc:.4f}" in said


def test_a_bad_request_gets_an_error_line_and_the_rest_are_answered(model, tmp_path):
    model.save(tmp_path / "m")
    good = {"id": "r", "user": {"user_id": 1}, "items": ITEMS}
    odd = [good | {"items": items} for items in ([], [{}], 7, [{"item_id": 1, "user_id": 2}])]
    lines = [b"{", b'"\xff"', b"[" * 9999, *(json.dumps(each).encode() for each in [*odd, good])]
    said = run("rank", tmp_path / "m", input=b"\n".join(lines)).stdout
    answers = list(map(json.loads, said.splitlines()))
    assert [each["id"] for each in answers] == [None] * 3 + ["r"] * 5
    assert ["error" in each for each in answers] == [True] * 3 + [False, True, True, True, False]
    assert answers[4]["error"] == "line 5: items[0] has no item_id"
    assert answers[-1]["items"][0] in ("i1", "i3", "i5")


def test_over_http(model, tmp_path):
    model.save(tmp_path / "m")
    command = [sys.executable, feed_ranker.__file__, "serve", tmp_path / "m", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(filter(None, (re.search("http://.*", line) for line in server.stderr)))[0]
            request = {"id": 1, "user": {"user_id": 1}, "items": ITEMS}
            answer = urllib3.request("POST", f"{url}/rank", json=request).json()
            refusal = urllib3.request("POST", f"{url}/rank", json=request | {"items": [{}]})
        finally:
            server.terminate()
    assert answer.pop("model_version")
    assert answer == rank(model, Request(**request), cli.EXPLORE)
    assert (refusal.status, server.returncode) == (422, 0)


@pytest.mark.slow
def test_movielens(data, tmp_path):
    def aucs(*arguments):
        return list(map(float, re.findall(r"0\.\d+", run("replay", *arguments).stdout)))

    whole, untitled = data / "movielens_latest_small.csv.gz", tmp_path / "a.csv"
    pd.read_csv(whole).drop(columns="title").to_csv(untitled, index=False)
    assert aucs(whole)[0] >= 0.71
    ours, baseline = aucs(untitled, "--page", 20)
    assert (ours >= 0.665, round(baseline, 3)) == (True, 0.636)


@pytest.mark.broker
def test_on_kafka_where_no_click_by_the_deadline_is_a_negative(broker):
    with Deployment(broker.address, "kafka-python", partitions=1, idle_seconds=1) as deployment:
        own, rows = deployment.settings, ratings(400).to_dict("records")
        requests, earlier = f"{own.name}-requests", int(time.time() * 1000) - 7_200_000
        shown = [
            {"id": i, "user": {"user_id": row["user_id"]}, "item": {k: row[k] for k in ITEMS[0]}}
            | {"position": 1 + i % 2, "propensity": 0.5}
            for i, row in enumerate(rows)
        ]
        deployment.put(own.events, shown, earlier)
        deployment.put(
            own.labels, [{"id": i} for i, row in enumerate(rows) if row["label"]], earlier + 1000
        )
        deployment.put(own.events, [shown[0] | {"id": "now"}])
        deployment.python(feed_ranker.__file__, "kafka", "learn")
        until(lambda: deployment.model_after(0).records == 400)
        assert PositionBias(deployment.model_after(0).metadata).examination()[1] > 0.8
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
