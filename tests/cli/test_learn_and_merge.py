import json
from pathlib import Path

import pandas as pd
import pytest
from streams import error, mixed

from nbstream import load

pytest.importorskip("dask")
OPTIONS = "--label", "label", "--text", "note", "--categorical", "shop"


def table(rows, seed=0):
    X, y = mixed(rows, seed)
    return X.assign(label=y)


def learn(cli, *arguments, model="m.nbs"):
    done = cli("learn", *arguments, "--model", model, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["plain", "Excel"]
)
def test_a_cut_file_gives_the_counts_of_the_whole(cli, encoding, ending):
    rows = table(3000)
    rows.to_csv("a.csv", index=False, encoding=encoding, lineterminator=ending)
    summary = learn(cli, "a.csv", *OPTIONS, "--textbook", "--task-mb", 0.02)
    assert (summary["records"], summary["labelled"]) == (3000, 3000)
    assert summary["tasks"] > 8
    cli("run", "a.csv", *OPTIONS, "--textbook", "--model", "whole.nbs")
    answers = (load(name).predict_proba_many(rows) for name in ("m.nbs", "whole.nbs"))
    pd.testing.assert_frame_equal(*answers)


def test_a_folder_is_learnt_and_then_added_to(cli):
    for day in range(3):
        Path(f"days/day={day}").mkdir(parents=True)
        table(1000, day).to_parquet(f"days/day={day}/part.parquet")
    table(1000, 3).assign(label=lambda own: own["label"][:900]).to_csv("more.csv", index=False)
    assert learn(cli, "days", *OPTIONS, "--task-mb", 0.01)["tasks"] == 3
    assert "900 of 1,000" in cli("learn", "more.csv", *OPTIONS[:2], "--model", "m.nbs").stdout
    model, (X, y) = load("m.nbs"), mixed(1000, 9)
    assert (model.records, model.label_column) == (3900, "label")
    assert "day" in model.columns
    assert error(model.predict_proba_many(X), y) < 0.06
    assert cli("inspect", "m.nbs", "--report", "m.html").returncode == 0


@pytest.mark.slow
def test_json_lines_are_cut_and_learnt_in_processes(cli):
    table(2000).to_json("a.jsonl", orient="records", lines=True)
    summary = learn(cli, "a.jsonl", *OPTIONS, "--task-mb", 0.15)
    assert (summary["labelled"], summary["tasks"] > 1) == (2000, True)
    Path("a.jsonl").write_text(Path("a.jsonl").read_text() + "{oops\n")
    done = cli("learn", "a.jsonl", *OPTIONS, "--task-mb", 0.15, "--model", "m.nbs")
    assert done.stderr.startswith("nbstream: a.jsonl, line 2001: ")
    assert "Traceback" not in done.stderr


def test_a_cut_inside_a_quoted_cell_loses_nothing(cli):
    rows = table(6000)
    rows.loc[4000, "note"] = "a long letter\n" * 10_000
    rows.to_csv("a.csv", index=False)
    summary = learn(cli, "a.csv", *OPTIONS, "--task-mb", 0.1, "--skip-bad-rows")
    assert (summary["labelled"], summary["skipped"]) == (6000, 0)


def test_a_bad_row_is_named_by_its_line_in_the_whole_file(cli):
    Path("a.csv").write_text("a,label\n" + "x,p\ny,q\n" * 600_000 + "x,p,extra\n")
    arguments = "a.csv", "--label", "label", "--task-mb", 2
    done = cli("learn", *arguments, "--model", "m.nbs")
    assert "a.csv, line 1200002: 3 fields" in done.stderr
    assert not Path("m.nbs").exists()
    assert learn(cli, *arguments, "--skip-bad-rows")["skipped"] == 1


def test_tasks_agree_on_codes_and_on_the_spelling_of_labels(cli):
    for name, code, label in ("a", "02134", "ham"), ("b", "90210", "Spam"), ("c", "90210", "spam"):
        Path(f"{name}.csv").write_text("zip,label\n" + f"{code},{label}\n" * 200)
    arguments = "a.csv", "b.csv", "c.csv", "--label", "label", "--task-mb", 0.001
    assert "differ only in case" in cli("learn", *arguments, "--model", "m.nbs").stderr
    assert learn(cli, *arguments, "--label-case", "fold")["classes"] == ["ham", "Spam"]
    assert load("m.nbs").predict_one({"zip": "90210"}) == "Spam"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv", "--label", "lable"], "did you mean 'label'?"),
        (["a.csv", "b.csv", "--label", "label"], "b.csv has no column 'label'"),
        (["a.csv", "c.csv", "--label", "label"], "which the model knows as 'colour'"),
        (["a.csv", "d.csv", "--label", "label", "--ignore", "zzz"], "has no column 'zzz'"),
        (["-", "--label", "label"], "only `nbstream run`"),
    ],
)
def test_slips_are_refused(cli, arguments, message):
    for name, header in zip(
        "abcd", ["colour,label", "colour,y", "Colour,label", "b,label"], strict=True
    ):
        Path(f"{name}.csv").write_text(f"{header}\nred,p\nblue,q\n")
    done = cli("learn", *arguments, "--model", "m.nbs")
    assert (done.returncode, Path("m.nbs").exists()) == (1, False)
    assert message in done.stderr


@pytest.mark.parametrize("kind", [[], ["--textbook"]])
def test_merging_files(cli, kind):
    for seed, name in enumerate("abc"):
        table(300, seed).to_csv("t.csv", index=False)
        cli("run", "t.csv", *OPTIONS, *kind, "--model", f"{name}.nbs")
    assert "a.nbs exists" in cli("merge", "a.nbs", "b.nbs", "c.nbs").stderr
    assert "named twice" in cli("merge", "all.nbs", "a.nbs", "./a.nbs").stderr
    assert cli("merge", "all.nbs", "a.nbs", "b.nbs").returncode == 0
    assert cli("merge", "all.nbs", "all.nbs", "c.nbs").returncode == 0
    cli("run", "t.csv", "--label", "member", *OPTIONS[2:], *kind, "--model", "other.nbs")
    assert "predicts 'label'" in cli("merge", "all.nbs", "all.nbs", "other.nbs").stderr
    assert [load(name).records for name in ("all.nbs", "a.nbs")] == [900, 300]


@pytest.mark.slow
@pytest.mark.broker
@pytest.mark.parametrize("client", ["kafka-python"])
def test_the_result_starts_a_kafka_learner(cli, deploy):
    table(3000).to_csv("a.csv", index=False)
    learn(cli, "a.csv", *OPTIONS, "--task-mb", 0.1)
    (X, y), expected = mixed(200, seed=1), load("m.nbs")
    records = [json.loads(x.to_json()) for _, x in X.iterrows()]
    expected.learn_many(records, y)
    with deploy(partitions=1) as deployment:
        events = [{"id": f"e{n}", "features": x, "label": y[n]} for n, x in enumerate(records)]
        deployment.put(deployment.settings.events, events)
        deployment.start("learn", "--model", Path("m.nbs").resolve())
        model = deployment.model_after(200)
    assert model.records == 3200
    pd.testing.assert_frame_equal(model.predict_proba_many(X), expected.predict_proba_many(X))
