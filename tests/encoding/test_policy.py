"""A record means the same to a model whichever way it comes, and each column keeps its role."""

import datetime
import decimal
import io
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from streams import error, taught

from nbstream import (
    InputError,
    NaiveBayes,
    StreamingNB,
    from_bytes,
    load,
    read_records,
    select_features,
)
from nbstream.inputs import parsing
from nbstream.inputs.values import format_number, is_decomposed


@pytest.fixture(params=[StreamingNB, NaiveBayes])
def kind(request):
    return request.param


def span(text):
    return np.frombuffer(text.encode(), np.uint8), 0, len(text.encode())


@given(st.floats(allow_nan=False), st.sampled_from(["{:.15g}", "{:+.3e}", "{!r}", "{:.2f}"]))
def test_numerals_are_read_as_python_reads_them(number, style):
    text = style.format(number)
    if 1e-290 < abs(number) < 1e290:
        assert parsing.read_number(*span(text)) == pytest.approx(float(text), rel=1e-15)


@pytest.mark.parametrize("text", ["", "-", ".", "1.2.3", "1e", "e5", "1e+", "0x10", "1 2", "1,5"])
def test_what_is_no_numeral(text):
    assert math.isnan(parsing.read_number(*span(text)))


@given(st.integers(-(10**14), 10**14), st.integers(0, 4))
def test_numbers_are_written_as_python_writes_them(whole, places):
    data, number = np.zeros(64, np.uint8), whole / 10**places
    assert data[: parsing.write_number(data, 0, number)].tobytes().decode() == format_number(number)
    assert parsing.read_number(*span(format_number(number))) == number


@given(st.text("aé\u0301\u036f\u0370\u1161\u3099が서"))
def test_decomposed_text_is_noticed_alike(text):
    assert parsing.any_combining_marks(*span(text + " ")) == is_decomposed(text)


@given(
    st.datetimes(datetime.datetime(1000, 1, 1), datetime.datetime(2999, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M+05:30", "%Y%m%dT%H%M%S", "%Y/%m/%d %H"]
    ),
)
def test_a_time_gives_its_parts(time, format):
    model = taught(NaiveBayes(), [({"ts": time.strftime(format)}, "a")])
    parts = time.hour, f"{time:%a}", time.day, f"{time:%b}", time.year
    names = [f"ts.{name}" for name in ("hour", "weekday", "day", "month", "year")]
    words = {name: f"{name} = {part}" for name, part in zip(names, parts, strict=True)}
    assert model.explain_one({"ts": time}).words == words
    assert model.column_roles == {"ts": "time"}


@pytest.mark.parametrize(
    "text", ["2027-13-01", "2027-01-04x", "2027-01", "12:30", "2027-01-04 3:00 PM"]
)
def test_what_is_no_time(text):
    assert taught(NaiveBayes(), [({"v": text}, "a")]).selected == ["v"]


def nights(rows=6000):
    seconds = np.random.default_rng(0).integers(86400 * 365, size=rows)
    times = pd.Series(pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s"))
    return times, (times.dt.hour < 6) | (times.dt.hour >= 22) | (times.dt.day_of_week > 4)


def test_night_or_weekend():
    times, y = nights()
    model = StreamingNB()
    assert error(model.predict_learn_many(times.to_frame("ts"), y), y) < 0.03
    assert {"ts.hour", "ts.weekday"} <= set(model.selected[:3])


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata", "Europe/London"])
@pytest.mark.parametrize("options", [{}, {"categorical": ["ts"]}])
def test_times_in_a_frame_are_those_in_dicts(zone, options):
    times, y = nights(50)
    times = times + pd.to_timedelta(np.arange(50) % 2 * 250, "ms")
    X = (times.dt.tz_localize("UTC").dt.tz_convert(zone)).mask(times.index == 3).to_frame("ts")
    models = NaiveBayes(**options), NaiveBayes(**options)
    models[0].learn_many(X, y)
    models[1].learn_many(X.to_dict("records"), y)
    assert models[0].to_bytes() == models[1].to_bytes()


@pytest.mark.parametrize("format", ["%d/%m/%Y %H:%M", "%b %d, %Y %I:%M %p", None])
def test_another_spelling_needs_its_format(cli, format):
    times, y = nights(300)
    pd.DataFrame({"ts": times, "y": y}).to_csv("iso.csv", index=False)
    other = times.dt.strftime(format) if format else times.dt.as_unit("ms").astype("int64")
    pd.DataFrame({"ts": other, "y": y}).to_csv("other.csv", index=False)
    if format:
        assert f"--time 'ts={format}'" in cli("run", "other.csv", "--label", "y").stderr
        with pytest.warns(UserWarning, match="time={'ts': "):
            StreamingNB().learn_many(other.to_frame("ts"), y)
    cli("run", "iso.csv", "--label", "y", "--model", "iso")
    option = f"ts={format}" if format else "ts"
    cli("run", "other.csv", "--label", "y", "--model", "other", "--time", option)
    expected = cli("predict", "iso", "iso.csv").stdout
    assert cli("predict", "other", "other.csv").stdout == expected != ""
    assert cli("predict", "other", "iso.csv").stdout == expected
    assert cli("predict", "iso", "other.csv", "--time", option).stdout == expected
    with pytest.raises(InputError, match="'soon' in 'ts' is not a time"):
        load("other").predict_one({"ts": "soon"})


def events(rows=400):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows).tolist()
    return [
        {
            "user": {
                "age": int(30 + 20 * c + rng.integers(25)),
                "home": {"zip": f"0{c}13{at % 4}"},
            },
            "tags": [f"Tag {tag}" for tag in rng.integers(4, size=at % 4) + 2 * c],
            "items": [{"sku": f"s{sku + c}", "n": 1} for sku in range(at % 3)],
            "at": f"2027-01-0{1 + at % 7}T{at % 12 + 6 * c:02}:00:00Z",
        }
        for at, c in enumerate(y)
    ], y


FORMS = {
    "pandas": pd.DataFrame,
    "flattened by pandas": pd.json_normalize,
    "polars": pl.DataFrame,
    "Arrow": pa.Table.from_pylist,
    "Arrow in pandas": lambda X: pa.Table.from_pylist(X).to_pandas(types_mapper=pd.ArrowDtype),
    "NumPy lists": lambda X: pa.Table.from_pylist(X).to_pandas(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dropped", [None, "items"])
def test_nested_records_are_the_same_in_any_form(kind, form, dropped):
    X, y = events()
    X = [{name: value for name, value in x.items() if name != dropped} for x in X]
    singly, whole = taught(kind(), zip(X, y, strict=True)), kind()
    whole.learn_many(FORMS[form](X), y)
    assert whole.column_roles == singly.column_roles
    found = whole.predict_proba_many(FORMS[form](X))
    np.testing.assert_allclose(np.asarray(found), singly.predict_proba_many(X), atol=1e-6)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_nested_files_and_their_options(cli, name):
    X, y = events()
    rows = [x | {"meta": {"y": label, "leak": label}} for x, label in zip(X, y, strict=True)]
    if name == "a.parquet":
        parquet.write_table(pa.Table.from_pylist(rows), name)
    else:
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    options = "--label meta.y --ignore meta --ignore at.year --pair tags,at.hour --model m"
    done = cli("run", name, *options.split())
    assert done.returncode == 0, done.stderr
    model = StreamingNB(ignore=["meta", "at.year"], pairs=[("tags", "at.hour")])
    model.learn_many(rows, y)
    roles = {"user.age": "number", "user.home.zip": "code", "items.sku": "tags", "at": "time"}
    assert roles.items() <= load("m").column_roles.items()
    features = set(load("m").ranking()["feature"])
    assert {"tags:Tag 0", "tags×at.hour"} <= features
    assert not {"at.year", "meta.leak"} & features
    found = pd.read_csv(io.StringIO(cli("predict", "m", name).stdout))
    np.testing.assert_allclose(found["p_1"], model.predict_proba_many(X)[1], atol=1e-6)


def test_a_list_is_a_set_of_tags(kind):
    model = taught(kind(), [({"t": ["red", 7]}, "a"), ({"t": ["New York"]}, "b")], 20)
    assert set(model.selected) == {"t:red", "t:7", "t:New York"}
    same = ["red"], "red", {"red"}, ("red", "red", None, "unseen"), [[" red"]], np.array(["red"])
    answers = [model.predict_proba_many([{"t": tags}])["a"][0] for tags in same]
    assert answers == [answers[0]] * 6 > [0.8]
    assert model.explain_one({"t": 7.0}).words == {"t:7": "t has 7"}


def test_limits_on_nesting(kind):
    endless = {}
    endless["a"] = endless
    for x, message in (
        (endless, "nested over 16 deep"),
        ({"t": list(range(10_001))}, "'t' is a list of over 10,000"),
        ({"a": dict.fromkeys(range(30_000), "v")}, "raise max_values"),
        ({"a.b": 1, "a": {"b": 2}}, "two features are named 'a.b'"),
    ):
        for model, label in (kind(), 0), (taught(kind(), [({"v": "p"}, 0)]), 1):
            before = model.to_bytes()
            with pytest.raises(InputError, match=message):
                model.learn_one(x, label)
            assert model.to_bytes() == before


def test_a_wide_record_is_searched_for_its_active_parts():
    rng = np.random.default_rng(0)
    X = [
        {f"k{j}": {"v": "pq"[bit]} for j, bit in enumerate(row)}
        for row in rng.integers(2, size=(600, 200))
    ]
    model = StreamingNB()
    model.learn_many(X, [x["k0"]["v"] for x in X])
    assert model.active_count < 50
    assert [model.predict_one(x) for x in X[:20]] == [x["k0"]["v"] for x in X[:20]]


PEOPLE = [({"age": 70 + at, "zip": "90210", "on": True, "town": "Liège"}, "old") for at in range(9)]
PEOPLE += [
    ({"age": 20 + at, "zip": "02134", "on": False, "town": "Oslo"}, "young") for at in range(9)
]


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ({"age": 75}, {"age": "75"}),
        ({"age": 75.5}, {"age": " 7.55e1 "}),
        ({"zip": "90210"}, {"zip": 90210}),
        ({"zip": "90210"}, {"zip": "90210.0"}),
        ({"on": True}, {"on": "TRUE"}),
        ({"town": "Liège"}, {"town": "Lie\u0300ge\u00a0"}),
        ({"on": True}, {"on": True, "age": -999, "town": "NA", "zip": " "}),
        ({"on": True}, {"on": True, "age": "NaN"}),
    ],
)
def test_one_answer_from_every_way_in(cli, kind, plain, other):
    model = taught(kind(missing=["NA", -999]), PEOPLE, 5)
    model.save("m")
    expected = model.predict_proba_many([plain])["old"][0]
    assert expected > 0.6
    frame = pd.DataFrame([other])
    found = [model.predict_proba_many(X)["old"][0] for X in ([other], frame)]
    frame.to_csv("a.csv", index=False)
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet")
    for name in "a.csv", "a.jsonl", "a.parquet":
        found.append(pd.read_csv(io.StringIO(cli("predict", "m", name).stdout))["p_old"][0])
    assert found == pytest.approx([expected] * 5)


def test_zip_codes_from_a_file_are_those_from_python(cli):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=1500)
    X, y = pd.DataFrame({"zip": [f"{code * 991:05}" for code in codes]}), codes % 2
    X.assign(y=y).to_csv("a.csv", index=False)
    cli("run", "a.csv", "--label", "y", "--model", "m")
    model = StreamingNB()
    model.learn_many(X, y)
    pd.testing.assert_frame_equal(load("m").predict_proba_many(X), model.predict_proba_many(X))
    assert (model.predict_many(X) == y).all()


def test_numeric_declares_strings_to_be_numbers(kind):
    pairs = [({"age": str(x["age"])}, y) for x, y in PEOPLE]
    assert taught(kind(), pairs).column_roles == {"age": "code"}
    assert taught(kind(numeric="age"), pairs, 9).predict_one({"age": "24.5"}) == "young"


def surnames(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    stems = ["".join(own) for own in rng.choice(list("abdeiklmnorstu"), (rows, 6))]
    names = [stem.title() + ["ov", "sen", "ić"][c] for stem, c in zip(stems, y, strict=True)]
    return pd.DataFrame({"name": names, "id": [rng.bytes(8).hex() for _ in y]}), y


def test_chars_reads_a_string_in_parts(kind):
    model, (X, y) = kind(chars=["name"]), surnames(300)
    model.learn_many(*surnames(300, seed=1))
    assert (model.predict_many(X) == y).mean() > 0.97
    assert 'name has "ić$"' in model.explain_one({"name": "Ić"}).words.values()
    assert model.columns == ["name", "id"]


def test_chars_turns_on_where_it_pays_and_nowhere_else():
    X, y = surnames(3000)
    model, resumed = StreamingNB(), StreamingNB()
    assert error(model.predict_learn_many(X, y)[500:], y[500:]) < 0.03
    assert {str(name).partition(":")[0] for name in model.ranking()["feature"]} >= {"name.chars"}
    assert not any(str(name).startswith("id.") for name in model.ranking()["feature"])
    for start in range(0, 3000, 750):
        resumed = from_bytes(resumed.to_bytes())
        resumed.learn_many(X[start : start + 750].to_dict("records"), y[start : start + 750])
    pd.testing.assert_frame_equal(resumed.predict_proba_many(X), model.predict_proba_many(X))


def test_a_fixed_table_has_the_same_kinds_of_value():
    X, y = events()
    names, _ = surnames(len(y))
    X = [x | {"name": f"{name}{label}"} for x, name, label in zip(X, names["name"], y, strict=True)]
    for table in X, pa.Table.from_pylist(X):
        result = select_features(table, y, chars=["name"], ignore=["user.home"])
        assert {"at.hour", "user.age", "tags:Tag 0", "name.chars:1$"} <= set(result.selected)
        assert (result.model.predict_many(X) == y).all()


ODD_COLUMNS = {
    "pd.cut": lambda: pd.DataFrame({"v": pd.cut([1, 9] * 20, [0, 5, 10])}),
    "periods": lambda: pd.DataFrame({"v": pd.PeriodIndex(["2026-01", "2026-02"] * 20, freq="M")}),
    "Enum": lambda: pl.DataFrame({"v": pl.Series(["p", "q"] * 20, dtype=pl.Enum(["q", "p", "r"]))}),
    "Object": lambda: pl.DataFrame({"v": pl.Series([f"{c}!" for c in "pq" * 20], dtype=pl.Object)}),
    "maps": lambda: pa.table(
        {"v": pa.array([{"k": "p"}, {"k": "q"}] * 20, pa.map_(pa.string(), pa.string()))}
    ),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_odd_columns_are_read(name):
    model, y = NaiveBayes(), ["a", "b"] * 20
    model.learn_many(ODD_COLUMNS[name](), y)
    answers = model.answer_many(ODD_COLUMNS[name]())
    assert answers.choices.tolist() == [0, 1] * 20


@pytest.mark.parametrize("dtype", [int, float])
def test_a_masked_value_is_missing(dtype):
    models, y = (NaiveBayes(), NaiveBayes()), [0, 1, 1]
    models[0].learn_many(np.ma.masked_equal(np.array([[1], [-9], [5]], dtype), -9), y)
    models[1].learn_many([{0: 1}, {}, {0: 5}], y)
    assert models[0].to_bytes() == models[1].to_bytes()


def test_odd_labels_are_read_or_refused():
    model, X = NaiveBayes(), [{}, {}]
    model.learn_many(X, pa.array([decimal.Decimal("1.0"), decimal.Decimal("2.5")]))
    assert model.classes == [1, 2.5]
    for y in pa.array([[1], [2]]), pl.Series([[1], [2]]), np.ma.masked_equal([1, 0], 0):
        with pytest.raises(InputError, match="label"):
            model.learn_many(X, y)


def test_parquets_own_test_files(data):
    for path in sorted((data / "parquet").glob("*.parquet")):
        rows = [row for _, row in read_records(path)]
        assert len(rows) == parquet.read_metadata(path).num_rows
        models = NaiveBayes(), NaiveBayes()
        models[0].learn_many(rows, [0] * len(rows))
        models[1].learn_many(parquet.read_table(path), [0] * len(rows))
        assert set(models[0].selected) == set(models[1].selected)
