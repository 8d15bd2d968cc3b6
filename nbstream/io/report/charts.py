"""The report's charts, as SVG. Each is small enough to stay readable on a phone."""

import functools
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from nbstream.counting.scorecard import (
    DRIFTS,
    END,
    MAJORITY,
    MODEL,
    REPEAT,
    SCORED,
    SWAPS,
    Scorecard,
)
from nbstream.models.overview import Activity, Cuts

_BLUE, _ORANGE, _RED, _GREY, _PALE = "#1f62b8", "#d98a1f", "#c23b3b", "#7b8494", "#e6e9ef"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nbstream",
    "text.parse_math": False,  # A feature may be called $5.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_MOST_POINTS, _MOST_PERIODS = 300, 40


def _chart(draw: Callable[[Any, Any], None]) -> Callable[[Any], str]:
    @functools.wraps(draw)
    def render(subject: Any) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph|Matplotlib currently"
            )  # The browser draws the text.
            figure, svg = Figure((5.2, 3.3), layout="constrained"), io.StringIO()
            axes = figure.subplots()
            draw(axes, subject)
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside lower center", ncols=3)
            figure.savefig(
                svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
        return "<svg" + svg.getvalue().partition("<svg")[2]

    return render


def _counts(axis: Any) -> None:
    axis.set_major_formatter(EngFormatter(sep=""))
    axis.set_minor_formatter(NullFormatter())


@_chart
def error_over_time(axes: Any, card: Scorecard) -> None:
    periods = card.timeline[card.timeline[:, SCORED] > 0]
    starts = np.arange(0, len(periods), -(-len(periods) // _MOST_PERIODS))
    starts = (
        starts[:-1]
        if len(starts) > 1 and periods[starts[-1] :, SCORED].sum() < periods[0, SCORED]
        else starts
    )
    sums, ends = np.add.reduceat(periods, starts), np.maximum.reduceat(periods[:, END], starts)
    lines = (
        (MAJORITY, "commonest class", _GREY, 1),
        (REPEAT, "last label", _ORANGE, 1),
        (MODEL, "nbstream", _BLUE, 2.2),
    )
    for field, label, colour, width in lines:
        axes.plot(
            ends, sums[:, field] / sums[:, SCORED], color=colour, linewidth=width, label=label
        )
    for field, label, marker, colour, height in (
        (SWAPS, "swap", "|", _BLUE, 1.0),
        (DRIFTS, "drift", "v", _RED, 1.05),
    ):
        if len(when := periods[periods[:, field] > 0, END]):
            top = axes.get_xaxis_transform()
            axes.plot(
                when,
                [height] * len(when),
                marker,
                color=colour,
                label=label,
                transform=top,
                clip_on=False,
            )
    axes.margins(y=0.12)
    axes.set(xlabel="records", ylabel="error", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _counts(axes.xaxis)


@_chart
def sorted_scores(axes: Any, cuts: Cuts) -> None:
    ranks = np.unique(np.geomspace(1, len(cuts.curve), _MOST_POINTS).round().astype(int))
    axes.plot(ranks, cuts.curve[ranks - 1], ".-", color=_BLUE, markersize=4, label="feature")
    for at, cut in enumerate(cuts.change_points[:40]):
        axes.axvline(cut + 0.5, color=_GREY, linestyle=":", label=None if at else "change point")
    axes.axvline(cuts.chosen + 0.5, color=_RED, label=f"chosen cut: {cuts.chosen:,}")
    axes.set(
        xlabel="rank", ylabel="standardised χ²", xscale="log" if len(cuts.curve) > 60 else "linear"
    )
    _counts(axes.xaxis)


@_chart
def candidates(axes: Any, cuts: Cuts) -> None:
    colours = [_RED if size == cuts.chosen else _BLUE for size in cuts.log_loss]
    bars = axes.barh(
        [f"{size:,}" for size in cuts.log_loss], cuts.log_loss.values(), 0.7, color=colours
    )
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
    axes.set(xlabel="log-loss on held-out records", ylabel="ranked features kept", xmargin=0.12)
    axes.set_ylim(max(3, len(bars)) - 0.4, -0.6)


def _short(name: object) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(name)[:200])
    return text if len(text) < 24 else f"{text[:22]}…"


@_chart
def activity(axes: Any, shown: Activity) -> None:
    count = len(shown.features)
    axes.figure.set_figheight(max(2.2, 0.8 + 0.17 * count))
    colours = ListedColormap([_PALE, _BLUE])
    edges = np.append(0, shown.ends), np.arange(count + 1)
    axes.pcolormesh(
        *edges, shown.was_active, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=0.5
    )
    axes.set_yticks(np.arange(count) + 0.5, map(_short, shown.features), fontsize=9)
    axes.set(xlabel="records", ylim=(count, 0))
    _counts(axes.xaxis)


@_chart
def calibration(axes: Any, card: Scorecard) -> None:
    bands = card.calibration[card.calibration["rows"] > 0]
    said, right = bands["confidence"] / bands["rows"], bands["right"] / bands["rows"]
    low = min(said.min(), right.min(), 0.5) - 0.03
    axes.plot([low, 1], [low, 1], ":", color=_GREY, label="perfect")
    sizes = 12 + 160 * bands["rows"] / bands["rows"].max()
    axes.plot(said, right, color=_BLUE, linewidth=1)
    axes.scatter(
        said, right, sizes, color=_BLUE, label="nbstream (larger: more records)", clip_on=False
    )
    axes.set(xlabel="how sure it was", ylabel="how often it was right")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1, 0))
