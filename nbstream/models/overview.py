"""What a report or a notebook shows of a model or a selection. Its size is bounded."""

import html
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scorecard import Scorecard
from nbstream.counting.tables import LASTING
from nbstream.encoding.vocabulary import COLUMN, DROPPED
from nbstream.encoding.wording import describe
from nbstream.streaming.estimates import Estimate

MOST_CLASSES, _VALUES_SHOWN = 12, 8


class Cuts(NamedTuple):
    curve: Array  # The scores of the features that were ranked, best first.
    change_points: list[int]
    chosen: int
    log_loss: dict[int, float]  # On held-out records, for each candidate.


class Activity(NamedTuple):
    features: list[Hashable]
    ends: Array
    was_active: Array  # feature × period


class Value(NamedTuple):
    words: str
    share: float  # Of the records with this value, those of the class.
    records: float


class Overview(NamedTuple):
    """A part is None where the model keeps nothing to make it from."""

    title: str
    records: int
    classes: list[Hashable]
    ranking: Any
    strongest: dict[Hashable, list[Value]]
    cuts: Cuts | None = None
    activity: Activity | None = None
    card: Scorecard | None = None
    is_a_stream: bool = True
    estimate: Estimate | None = None


def strongest_values(state: Any, classes: list[Hashable]) -> dict[Hashable, list[Value]]:
    """For the commonest classes, the active values that most surely go with each."""
    entries, tables = state.encoder.vocabulary.live(), state.tables
    is_active = entries["standing"][entries["feature"]] != DROPPED
    ids = np.flatnonzero(is_active & (entries["kind"] != COLUMN))
    totals, found = tables.totals[:, LASTING], {}
    records = tables.frequencies(len(entries))[ids]
    for place in np.argsort(-totals, kind="stable")[:MOST_CLASSES].tolist():
        own = tables.counts[ids, place, LASTING] / tables.unit[LASTING]
        # The lower end of a confidence interval, so that a value seen twice cannot lead.
        share = (own + 2) / (records + 4)
        surely = share - 2 * np.sqrt(share * (1 - share).clip(0) / (records + 4))
        best = np.argsort(-surely, kind="stable")[:_VALUES_SHOWN]
        best = best[surely[best] * totals.sum() > totals[place]]
        found[classes[place]] = [
            Value(describe(state.encoder, ids[at], {}), own[at] / records[at], records[at])
            for at in best.tolist()
            if records[at]
        ]
    return found


def html_table(headers: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Every cell is escaped."""

    def row(cells: Sequence[object], tag: str) -> str:
        return "".join(f"<{tag}>{html.escape(str(cell)[:200])}</{tag}>" for cell in cells)

    lines = [row(headers, "th"), *(row(cells, "td") for cells in rows)]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def ranking_table(ranking: Any, top: int) -> str:
    rows = ranking[["feature", "chi2", "df", "z", "active"]].head(top).itertuples(index=False)
    return html_table(
        ["Feature", "χ²", "df", "z", "Active"],
        (
            (name, f"{chi2:,.1f}", df, f"{z:.1f}", "yes" if active else "no")
            for name, chi2, df, z, active in rows
        ),
    )


def notebook_summary(title: str, records: int, classes: int, ranking: Any) -> str:
    counts = f"{ranking['active'].sum():,} of {len(ranking):,} features active"
    heading = f"<p><b>{title}</b>: {records:,} records, {classes} classes, {counts}</p>"
    return heading + ranking_table(ranking, 8)
