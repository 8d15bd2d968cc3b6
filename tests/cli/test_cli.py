import gzip
import io
import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streams import MARKS, NBSTREAM, mixed

from nbstream import StreamingNB, load

X, Y = mixed(600)
TABLE = X.assign(label=Y)
RUN = ["--label", "label", "--text", "note", "--categorical", "shop"]


def write(table, name):
    if ".parquet" in name:
        table.to_parquet(name)
    elif ".jsonl" in name:
        table.to_json(name, orient="records", lines=True)
    else:
        table.to_csv(name, index=False, sep="\t" if ".tsv" in name else ",")
    return name


def summary(done):
    assert done.returncode == 0, done.stderr
    return {key: value for key, value in json.loads(done.stdout).items() if key != "seconds"}


@pytest.mark.parametrize(
    "name", ["a.csv", "a.csv.gz", "a.tsv", "a.jsonl", "a.jsonl.gz", "a.parquet"]
)
def test_every_format_gives_what_python_gives(cli, name):
    found = summary(cli("run", write(TABLE, name), *RUN, "--json", "--output", "p.csv"))
    model = StreamingNB(**MARKS)
    expected = model.predict_learn_many(X, Y)
    written = pd.read_csv("p.csv")
    np.testing.assert_allclose(written[[f"p_{c}" for c in expected]], expected, atol=1e-6)
    scored = Y.duplicated()
    assert found["records"] == 600
    assert found["selected"] == model.selected
    assert found["error"] == pytest.approx((written["prediction"] != Y)[scored].mean())
    given = np.array([expected.at[row, label] for row, label in Y[scored].items()])
    assert found["log_loss"] == pytest.approx(-np.log(given).mean())


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "jsonl", "parquet"])
def test_standard_input(cli, kind):
    name = write(TABLE, f"a.{kind}")
    command = [*NBSTREAM, "run", "-", *RUN, "--json", "--format", kind]
    piped = subprocess.run(command, input=Path(name).read_bytes(), capture_output=True)
    assert summary(piped) == summary(cli("run", name, *RUN, "--json"))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("spelling", [("1", "0"), (1, 0), (True, False), (1.0, 0.0)])
def test_any_spelling_of_the_labels_gives_the_same_metrics(cli, name, spelling):
    def metrics(yes, no):
        table = X.assign(label=np.where(Y == "class0", yes, no))
        found = summary(cli("run", write(table, name), *RUN, "--json"))
        return found["error"], found["log_loss"]

    assert metrics(*spelling) == metrics("spam", "ham")


def test_a_row_with_an_empty_label_is_only_predicted(cli):
    table = TABLE.assign(label=Y.mask(Y.index % 3 == 2))
    found = summary(
        cli("run", write(table, "a.csv"), *RUN, "--json", "--model", "m", "--output", "p")
    )
    assert (found["records"], found["labelled"], load("m").records) == (600, 400, 400)
    assert len(pd.read_csv("p")) == 600


def test_resuming_equals_one_run(cli):
    cli("run", write(TABLE[:250], "a.csv"), *RUN, "--model", "parts")
    cli("run", write(TABLE[250:], "b.jsonl"), "--label", "label", "--model", "parts")
    cli("run", write(TABLE, "c.csv"), *RUN, "--model", "whole")
    pd.testing.assert_frame_equal(
        load("parts").predict_proba_many(X), load("whole").predict_proba_many(X)
    )


def test_predict_and_inspect(cli):
    shown = cli("run", write(TABLE, "a.csv"), *RUN, "--ignore", "member", "--model", "m").stdout
    model = load("m")
    assert "member" not in model.columns
    assert all(word in shown for word in ("600", "Error", "colour"))
    predicted = pd.read_csv(io.StringIO(cli("predict", "m", "a.csv").stdout))
    assert predicted["prediction"].tolist() == model.predict_many(X).tolist()
    assert summary(cli("inspect", "m", "--json"))["selected"] == model.selected
    assert model.selected[0] in cli("inspect", "m").stdout


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"v,label\n1,a\n2,b,extra\n", "line 3"),
        ("a.csv", b"v,label\n1,a\n2\n", "line 3"),
        ("a.csv", b"v,Label\n1,a\n", "did you mean 'Label'"),
        ("a.csv", b"v,label\n", "no records"),
        ("a.csv", b"", "a.csv"),
        ("a.csv", b"v,label\n\xe9,a\n", "--encoding"),
        ("a.csv.gz", gzip.compress(b"v,label\n" + b"1,a\n" * 999, mtime=0)[:-12], "a.csv.gz"),
        ("a.jsonl", b'{"v": 1, "label": "a"}\n{"v": 2, "lab', "line 2"),
        ("a.jsonl", b'{"v": 1, "label": "a"}\n\n[1]\n', "line 3"),
        ("a.jsonl", b'{"v": 1, "label": "a"}\n{"v": 1, "label": ["a"]}', "a label must be"),
        ("a.parquet", b"PAR1 nothing", "a.parquet"),
        ("a.csv", None, "No such file"),
    ],
)
def test_bad_input_gets_one_message_and_spares_the_model(cli, name, content, message):
    StreamingNB().save("m")
    before = Path("m").read_bytes()
    if content is not None:
        Path(name).write_bytes(content)
    done = cli("run", name, "--label", "label", "--model", "m")
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert Path("m").read_bytes() == before


def test_a_file_that_is_not_a_model_is_not_overwritten(cli):
    Path("notes").write_text("precious")
    assert (
        "not an nbstream model"
        in cli("run", write(TABLE, "a.csv"), *RUN, "--model", "notes").stderr
    )
    assert "named twice" in cli("run", "a.csv", *RUN, "--output", "a.csv").stderr
    assert Path("notes").read_text() == "precious"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_what_was_learnt(tmp_path, number):
    command = [*NBSTREAM, "run", "-", *RUN, "--model", tmp_path / "m", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # More than a pipe holds, so the write returns only once the command is reading.
        process.stdin.write(pd.concat([TABLE] * 5).to_csv(index=False).encode() + b"half a ro")
        process.stdin.flush()
        time.sleep(0.5)
        process.send_signal(number)
        assert process.wait(120) == 130
        assert json.load(process.stdout)["records"] == load(tmp_path / "m").records == 3000


def test_only_a_terminal_gets_a_progress_bar(cli):
    assert cli("run", write(TABLE, "a.csv"), *RUN).stderr == ""
    ours, theirs = pty.openpty()
    command = [*NBSTREAM, "run", "a.csv", *RUN, "--json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    )
    assert summary(done)["records"] == 600
    assert b"600 records" in os.read(ours, 1 << 16)


def test_the_demo_shows_the_subset_following_the_signal(cli):
    shown = cli("demo").stdout
    assert "Phishing" in shown
    last = [line.split() for line in shown.splitlines() if line.lstrip().startswith("3,000 after")]
    assert [int(line[-2]) >= 40 and int(line[-1]) <= 10 for line in last] == [True] * 3


def test_sms_spam(cli, data):
    found = summary(
        cli("run", data / "sms_spam.csv.gz", "--label", "label", "--text", "text", "--json")
    )
    assert found["error"] <= 0.014
