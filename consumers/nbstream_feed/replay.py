"""Playing a file of ratings or clicks to the model, and scoring what it predicted."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

import nbstream
from nbstream_feed.messages import Impression, id_text
from nbstream_feed.model import Floats, learn, predict_and_learn, score

Row = tuple[Impression, int]
_REQUIRED = "user_id", "item_id", "genres", "label"
_NUMBERS = "position", "propensity"
_YEAR = re.compile(r"\((\d{4})\)\s*$")
_LIKED = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0}
_BATCH = 1000  # Position bias is estimated again after each.


def _check_columns(where: str, names: list[str]) -> None:
    for name in names:
        if (meant := name.lower()) in (*_REQUIRED, "title", *_NUMBERS) and meant not in names:
            raise nbstream.InputError(f"{where}: name the column {meant!r}, not {name!r}")
    for name in _REQUIRED:
        if name not in names:
            raise nbstream.InputError(f"{where}: there is no column {name!r} among {names[:12]}")


def read_rows(files: list[str], reading: dict[str, Any]) -> Iterator[Row]:
    """Other columns are left out: in a log, they often give the label away."""
    rows = nbstream.read_records(files, strings=(*_REQUIRED, "title"), numbers=_NUMBERS, **reading)
    for count, (where, row) in enumerate(rows):
        if not count:  # In JSON Lines, a later row may leave out a key to say that it is missing.
            _check_columns(where, list(row))
        if (label := _LIKED.get(str(row.get("label")).strip().lower())) is None:
            raise nbstream.InputError(
                f"{where}: the label must be 1 or 0, not {row.get('label')!r}"
            )
        if not id_text(row.get("item_id")):
            raise nbstream.InputError(f"{where}: there is no item_id")
        item = {name: row.get(name) for name in ("item_id", "genres", "title")}
        year = _YEAR.search(str(item["title"]))
        fields = {name: row.get(name) for name in _NUMBERS} | {
            "id": count,
            "user": {"user_id": row.get("user_id")},
            "item": item | {"decade": year and f"{year[1][:3]}0"},
        }
        try:
            yield msgspec.convert(fields, Impression, strict=False), label
        except msgspec.ValidationError as error:
            raise nbstream.InputError(f"{where}: {error}") from None


class Replayed(NamedTuple):
    """For each row: its user or page, its label, its P(like), and its item's like rate so far."""

    groups: list[int]
    labels: list[int]
    scores: list[float]
    like_rates: list[float]

    def auc(self, scores: list[float]) -> float | None:
        """Within each group that has both labels, averaged by the groups' sizes."""
        table = pd.DataFrame({"label": self.labels, "score": scores})
        table["rank"] = table.groupby(self.groups)["score"].rank() * table["label"]
        sums = table.assign(rows=1).groupby(self.groups).sum().query("0 < label < rows")
        liked, rows = sums["label"], sums["rows"]
        aucs = (sums["rank"] - liked * (liked + 1) / 2) / (liked * (rows - liked))
        return float(np.average(aucs, weights=rows)) if len(sums) else None


class _LikeRates:
    """The baseline, which needs no model."""

    def __init__(self) -> None:
        self._counts = Counter[str](), Counter[str]()

    def of(self, shown: Impression) -> float:
        item = id_text(shown.item["item_id"])
        passed, liked = self._counts[0][item], self._counts[1][item]
        return (liked + 1) / (passed + liked + 2)

    def count(self, shown: Impression, label: int) -> None:
        self._counts[label][id_text(shown.item["item_id"])] += 1


def by_row(model: Any, rows: Iterator[Row]) -> Replayed:
    """Predict each row and then learn it. The groups are users."""
    found, rates, users = Replayed([], [], [], []), _LikeRates(), dict[str, int]()
    while batch := list(itertools.islice(rows, _BATCH)):
        impressions, labels = zip(*batch, strict=True)
        found.scores.extend(predict_and_learn(model, impressions, labels).tolist())
        found.labels.extend(labels)
        for shown, label in batch:
            found.groups.append(users.setdefault(id_text(shown.user["user_id"]), len(users)))
            found.like_rates.append(rates.of(shown))
            rates.count(shown, label)
    return found


def by_page(model: Any, rows: Iterable[Row], size: int) -> Replayed:
    """Score each `size` rows of a user at once, before the first. Each is learnt in its turn."""
    impressions, labels, groups = list[Impression](), list[int](), list[int]()
    pages: dict[int, list[int]] = {}  # By their first rows.
    latest: dict[str, list[int]] = {}
    for at, (shown, label) in enumerate(rows):
        user = id_text(shown.user["user_id"])
        if user not in latest or len(latest[user]) == size:
            pages[at] = latest[user] = []
        latest[user].append(at)
        impressions.append(shown)
        labels.append(label)
        groups.append(latest[user][0])
    scores: Floats = np.zeros(len(labels))
    like_rates, rates = scores.copy(), _LikeRates()
    for start, end in itertools.pairwise([*pages, len(labels)]):
        page = [impressions[at] for at in pages[start]]
        scores[pages[start]] = score(model, page[0].user, [shown.item for shown in page]).p_like
        like_rates[pages[start]] = list(map(rates.of, page))
        learn(model, impressions[start:end], labels[start:end])
        for at in range(start, end):
            rates.count(impressions[at], labels[at])
    return Replayed(groups, labels, scores.tolist(), like_rates.tolist())
