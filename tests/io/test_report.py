"""The report in a real browser, reasons, and notebooks."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import require
from selenium import webdriver
from streams import MARKS, mixed

from nbstream import NaiveBayes, StreamingNB, select_features
from nbstream.io.synthetic import regime
from nbstream.models.reporting import overview_of

RUN = ["--label", "label", "--text", "note", "--categorical", "shop"]
MARKUP = "<img src=x onerror=alert(1)></svg></title>$x$"
EVERY_PANEL = [
    "Error over time",
    "The ranking and its cuts",
    "Candidate subsets",
    "Calibration",
    "Which features were active when",
    "Best features",
    "Confusion matrix",
    "Strongest values for each class",
]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(None if chromium and driver else "chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.mark.parametrize("command", ["run", "inspect", "select"])
def test_the_report_in_a_browser(cli, browser, command):
    X, y = mixed(1500)
    X.rename(columns={"colour": MARKUP}).assign(label=y + MARKUP).to_csv("a.csv", index=False)
    cli("run", "a.csv", *RUN, "--model", "m")
    assert (
        cli(
            command, *(["m"] if command == "inspect" else ["a.csv", *RUN]), "--report", "r.html"
        ).returncode
        == 0
    )
    browser.get(Path("r.html").resolve().as_uri())
    timeless = [title for title in EVERY_PANEL if not title.endswith(("time", "when"))]
    assert [h.text for h in browser.find_elements("tag name", "h2")] == (
        timeless if command == "select" else EVERY_PANEL
    )
    assert MARKUP in browser.find_element("tag name", "body").text
    assert browser.find_elements("css selector", "img, script") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    for width in 1280, 380:
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert min(svg.size["width"] for svg in browser.find_elements("tag name", "svg")) > 280


def test_the_reports_size_does_not_grow_with_the_stream(cli):
    sizes, model = [], StreamingNB()
    for rows in 4000, 60_000:
        model.learn_many(*regime(np.random.default_rng(rows), rows, 80)[:2])
        model.save("m")
        cli("inspect", "m", "--report", "r.html")
        sizes.append(Path("r.html").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]
    assert ">drift<" in Path("r.html").read_text()


def test_the_record_of_which_features_were_active_when():
    rng, model, active_at = np.random.default_rng(0), StreamingNB(), {}
    for _ in range(2):
        X, y, _ = regime(rng, 2048, 200)
        for start in range(0, 2048, 256):
            model.learn_many(X[start : start + 255], y[start : start + 255])
            active_at[model.records + 1] = set(model.selected)
            model.learn_many(X[start + 255 : start + 256], y[start + 255 : start + 256])
    features, ends, was_active = overview_of(model).activity
    for period, end in enumerate(ends[:-1]):
        assert was_active[:, period].tolist() == [name in active_at[end] for name in features]
    assert not was_active.all()


@pytest.mark.parametrize("kind", [StreamingNB, NaiveBayes])
@pytest.mark.parametrize("rows", [0, 1, 3])
def test_a_model_with_next_to_nothing_still_has_a_report(cli, kind, rows):
    model = kind()
    model.learn_many(*mixed(rows)) if rows else None
    model.save("m")
    assert cli("inspect", "m", "--report", "r.html").returncode == 0


@pytest.mark.parametrize("options", [[], ["--textbook"]])
def test_reasons_are_in_the_users_words_and_add_up(cli, options):
    X, y = mixed(600)
    X.assign(label=y).to_csv("a.csv", index=False)
    cli("run", "a.csv", *RUN, "--model", "m", *options)
    rows = pd.read_csv(io.StringIO(cli("predict", "m", "a.csv", "--explain").stdout))
    np.testing.assert_allclose(
        rows.filter(regex="share|baseline").sum(axis=1), rows["score"], atol=1e-9
    )
    odds = [row[f"p_{row.prediction}"] / row[f"p_{row.against}"] for _, row in rows.iterrows()]
    np.testing.assert_allclose(np.log(odds), rows["score"], atol=1e-4)
    said = rows.filter(like="reason").stack().dropna()
    for pattern in (
        r"colour = colour\d",
        r'"word\w\w"',
        r"size = \S+" if options else r"size \S+ to \S+",
    ):
        assert said.str.fullmatch(pattern).any()
    for (row, _), low, high in (
        said.str.extract(r"^size ([-.\d]+) to (\S+)$").dropna().astype(float).itertuples()
    ):
        assert low - (high - low) / 8 <= X["size"][row] <= high + (high - low) / 8


def test_notebooks_get_a_compact_escaped_summary_and_data_frames():
    X, y = mixed(1000)
    X = X.rename(columns={"colour": "<b>colour"})
    model = StreamingNB(**MARKS)
    model.learn_many(X, y)
    for shown in model._repr_html_(), select_features(X, y, **MARKS)._repr_html_():
        assert "&lt;b&gt;colour" in shown
        assert "1,000 records" in shown
        assert len(shown) < 2000
    assert model.swap_history()["record"].tolist() == [swap.record for swap in model.swaps]


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "predict",
        "select",
        "inspect",
        "demo",
        *(f"kafka {role}" for role in ("run", "learn", "predict", "send")),
    ],
)
def test_help_has_an_example(cli, command):
    assert f"Example: nbstream {command}" in cli(*command.split(), "--help").stdout
