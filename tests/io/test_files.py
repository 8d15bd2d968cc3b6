"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import io
import json
import resource
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streams import MARKS, NBSTREAM, mixed

from nbstream import InputError, StreamingNB, load

X, Y = mixed(200)
TABLE = X.assign(size=X["size"] * 1000, label=Y).round(3)
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
RUN = ["--label", "label", "--text", "note", "--categorical", "shop"]


@pytest.fixture
def outcome(cli):
    def run(content, *options, name="a.csv", roles=RUN):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        done = cli("run", name, *roles, "--json", *options)
        if done.returncode:
            return done.stderr
        return {key: json.loads(done.stdout)[key] for key in ("records", "log_loss", "selected")}

    return run


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "all quoted": TABLE.to_csv(index=False, sep=";", quoting=csv.QUOTE_ALL),
    "quoted line breaks": TABLE.assign(note=TABLE["note"].str.replace(" ", "\r\n")).to_csv(
        index=False
    ),
    "blank rows": f"\n\n{HEADER}\n\n,,,,,,,,,\n  \n{BODY}\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "an index": TABLE.to_csv(),
    "padding": CLEAN.replace("\n", ",,\n"),
    "a 200 kB field": CLEAN.replace(" word", "." * 200_000 + " word", 1),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_result(outcome, name):
    assert outcome(SAME[name]) == outcome(CLEAN)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_numbers_that_were_exported_as_strings(outcome, name):
    strings = pd.read_csv(io.StringIO(CLEAN), dtype=str)
    content = strings.to_json(orient="records", lines=name == "a.jsonl")
    assert outcome(content, name=name) == outcome(CLEAN)


def with_size(style):
    return TABLE.assign(size=TABLE["size"].map(style.format, "ignore")).to_csv(index=False)


SETTLED = {
    "--decimal": (TABLE.to_csv(index=False, sep=";", decimal=","), ","),
    "--thousands": (with_size("{:,}"), ","),
    "--skip-lines": (f"Customers, by shop\n\n{CLEAN}", "2"),
    "--encoding": (CLEAN.encode("utf-16"), "utf-16"),
    "--label-case": (CLEAN[:3000] + CLEAN[3000:].replace("class1", "Class1 "), "fold"),
    "--format": (TABLE.to_json(orient="records", lines=True), "jsonl"),
}


@pytest.mark.parametrize("option", SETTLED)
def test_a_message_names_the_option_that_settles_it(outcome, option):
    content, value = SETTLED[option]
    assert option in outcome(content)
    assert outcome(content, option, value) == outcome(CLEAN)


@pytest.mark.parametrize("style", ["${}", "{}%", "{} €", "({:.0f})", "EUR {}"])
def test_numbers_with_units_do_not_quietly_become_categories(outcome, style):
    assert "in 'size' is not a plain number" in outcome(with_size(style).replace("(-", "("))


def test_a_row_of_units_is_not_learnt(outcome):
    rows, roles = "".join(f"{i},{i % 7},{i % 2}\n" for i in range(30)), RUN[:2]
    assert "line 2: it looks like a row of units" in outcome(
        f"v,w,label\nkg,m,\n{rows}", roles=roles
    )
    skipped = outcome(f"v,w,label\nkg,m,\n{rows}", "--skip-bad-rows", roles=roles)
    assert skipped == outcome(f"v,w,label\n{rows}", roles=roles)


def test_a_byte_that_is_not_utf8_is_noticed_far_into_a_file(outcome):
    assert "--encoding" in outcome(b"v,label\n" + b"x,a\n" * 1_100_000 + b"\xe9,b\n", roles=RUN[:2])


def test_a_marked_zip_code_keeps_its_zero(outcome):
    outcome(
        "zip,label\n" + "01234,a\n1234,b\n" * 9,
        "--model",
        "m",
        roles=["--label", "label", "--categorical", "zip"],
    )
    assert [load("m").predict_one({"zip": code}) for code in ("01234", "1234")] == ["a", "b"]


def test_a_respelled_column_is_not_taken_for_a_missing_one(cli, outcome):
    outcome(CLEAN, "--model", "m")
    Path("b.csv").write_text(CLEAN.replace("size", "Size"))
    assert "knows as 'size'" in cli("predict", "m", "b.csv").stderr


@pytest.mark.parametrize("name", ["b.csv", "b.jsonl"])
def test_decomposed_accents_are_the_same_category(cli, outcome, name):
    outcome("town,label\n" + "Liège,a\n서울,b\n" * 9, "--model", "m", roles=RUN[:2])
    asked = pd.DataFrame({"town": ["Liège", "서울"]})["town"].str.normalize("NFD").to_frame()
    Path(name).write_text(
        asked.to_csv(index=False)
        if name == "b.csv"
        else asked.to_json(orient="records", lines=True)
    )
    answers = pd.read_csv(io.StringIO(cli("predict", "m", name).stdout))
    assert answers.iloc[:, 0].tolist() == ["a", "b"]


def test_values_written_another_way_than_in_learning_get_a_note(cli, outcome):
    outcome(CLEAN, "--model", "m")
    Path("b.csv").write_text(CLEAN.replace(",colour", ",Colour").replace("\ncolour", "\nColour"))
    assert "none of the first values of colour," in cli("predict", "m", "b.csv").stderr
    assert "none of" not in cli("predict", "m", "a.csv").stderr


def test_a_late_word_or_a_late_start_changes_no_earlier_row(outcome):
    start = "v,w,label\n" + "".join(f"{i % 90},,{i % 90 > 40}\n" for i in range(1_000_000))
    outcome(start, "--output", "short.csv", roles=RUN[:2])
    assert (
        outcome(start + "many,3,True\n", "--output", "long.csv", roles=RUN[:2])["records"]
        == 1_000_001
    )
    assert Path("long.csv").read_bytes().startswith(Path("short.csv").read_bytes())


@pytest.mark.parametrize("before", [0, 3, 400_000])
@pytest.mark.parametrize("bad", ["1,a,extra", "1", '"two\nlines"'])
def test_a_ragged_row_gives_its_line_in_the_file(outcome, before, bad):
    start = "\nv,label\n" + '"x\ny",a\n\n' * before
    line = start.count("\n") + 1
    assert f"a.csv, line {line}: " in outcome(f"{start}{bad}\n2,b\n", roles=RUN[:2])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'v,label\n"x\ny",a\n1\n2,b\n3,b,c\n4,a\n5\n'),
        ("a.jsonl", '\n{"v": 1, "label": "a"}\n{\n[]\n{"label": "b"}\n3\n{"label": "a"}\n'),
    ],
)
def test_bad_rows_are_skipped_and_counted_if_asked(cli, name, content):
    Path(name).write_text(content)
    done = cli("run", name, "--label", "label", "--skip-bad-rows", "--json", "--output", "p.csv")
    assert (json.loads(done.stdout)["records"], json.loads(done.stdout)["skipped"]) == (3, 3)
    assert "Skipped 3" in done.stderr
    assert pd.read_csv("p.csv")["line"].tolist() == [2, 5, 7]


def test_unmarked_dates_and_ids_do_no_harm(outcome):
    X, y = mixed(5000)
    times = pd.date_range("2026-01-01", periods=len(y), freq="37min")
    extras = {"at": times, "said": times.strftime("%a %d %b %Y at %H:%M"), "row": range(len(y))}
    extras |= {"uid": [f"u{i:x}" for i in range(len(y))], "epoch": times.astype("int64")}
    plain, cluttered = (
        outcome(each.assign(label=y).to_csv(index=False)) for each in (X, X.assign(**extras))
    )
    assert cluttered["log_loss"] < 1.1 * plain["log_loss"]


def test_the_real_semicolon_file(cli, data):
    files = ("bank_original.csv", "y"), ("bank.csv.gz", "label")
    found = [
        json.loads(cli("run", data / name, "--label", label, "--json").stdout)
        for name, label in files
    ]
    assert found[0]["log_loss"] == found[1]["log_loss"]


TOO_MUCH = {
    "over 1,000 different": (
        "a.csv",
        lambda: "v,label\n" + "".join(f"x,{i / 100}\n" for i in range(500_000)),
    ),
    "the row is over 4 MB": ("a.csv", lambda: f"v,label\n{'x' * 20_000_000},a\n"),
    "over 4 MB long": ("a.jsonl", lambda: f'{{"v": "{"x" * 20_000_000}"}}'),
    "raise max_values": (
        "a.jsonl",
        lambda: json.dumps({"label": 1} | dict.fromkeys(range(100_000), 1)),
    ),
    "too deep": ("a.jsonl", lambda: '{"v": ' + "[" * 1_000_000),
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_past_a_limit_the_refusal_is_clear_under_a_cap_on_memory_and_time(
    tmp_path, outcome, message
):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    name, content = TOO_MUCH[message]
    (tmp_path / name).write_text(content())
    done = subprocess.run(
        [*NBSTREAM, "run", tmp_path / name, "--label", "label"],
        capture_output=True,
        text=True,
        preexec_fn=cap,
    )
    assert done.returncode == 1
    assert message in done.stderr


def test_the_same_limits_hold_in_python():
    model = StreamingNB(max_values=200, **MARKS)
    huge = {"note": "x" * (17 << 20)}
    for learn in (
        lambda x: model.learn_one(x, 0),
        lambda x: model.learn_many(pd.DataFrame([x]), [0]),
    ):
        with pytest.raises(InputError, match="'note' is over 16 MB"):
            learn(huge)
        with pytest.raises(InputError, match="raise max_values"):
            learn(dict.fromkeys(range(50), 1))
    with pytest.raises(InputError, match="over 1,000"):
        model.learn_many([{}] * 1001, range(1001))
    assert model.classes == []


def test_users_text_stays_text_in_csv_and_on_the_terminal(cli):
    nasty = ["=cmd()", "@x\x1b[31m[bold]"]
    pd.DataFrame({"=col\x1b]0;": nasty * 20, "label": nasty * 20}).to_csv("a.csv", index=False)
    shown = (
        cli("run", "a.csv", "--label", "label", "--model", "m").stdout + cli("inspect", "m").stdout
    )
    assert "\x1b" not in shown + cli("run", "a.csv", "--label", "zzz").stderr
    assert "[bold]" in shown
    cells = [
        cell
        for row in csv.reader(io.StringIO(cli("predict", "m", "a.csv", "--explain").stdout))
        for cell in row
    ]
    assert "'=cmd()" in cells
    assert not any(cell.startswith(("=", "@")) or "\x1b" in cell for cell in cells)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("delay", [1, 30, 500])
def test_delay_is_the_loop_with_late_labels(cli, monkeypatch, name, delay):
    monkeypatch.setattr(
        "nbstream.io.readers.Block.spans",
        lambda self, _: (slice(at, at + 23) for at in range(0, 200, 23)),
    )
    Path(name).write_text(CLEAN if name == "a.csv" else TABLE.to_json(orient="records", lines=True))
    cli("run", name, *RUN, "--delay", delay, "--output", "p.csv", "--model", "m")
    model, rows, expected = StreamingNB(**MARKS), TABLE.drop(columns="label").to_dict("records"), []
    for at, x in enumerate(rows):
        expected.append(model.predict_proba_one(x).get(Y[0], 0))
        if at >= delay:
            model.learn_one(rows[at - delay], Y[at - delay])
    np.testing.assert_allclose(pd.read_csv("p.csv")[f"p_{Y[0]}"], expected, atol=1e-6)
    assert load("m").records == 200
