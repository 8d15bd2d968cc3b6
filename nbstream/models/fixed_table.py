"""`select_features`, for a table that is all there."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nbstream.arrays import Array
from nbstream.counting.scorecard import Scorecard
from nbstream.errors import InputError
from nbstream.inputs.nested import with_ancestors
from nbstream.models import options
from nbstream.models.batches import check_alignment
from nbstream.models.labels import check_targets
from nbstream.models.naive_bayes import ShrunkNB
from nbstream.models.overview import Cuts, Overview, notebook_summary
from nbstream.models.reporting import overview_of
from nbstream.offline.procedures import Outcome, choose_subset
from nbstream.offline.table import Block, Table
from nbstream.stats import cuts, fdr
from nbstream.stats.chi2 import standardised
from nbstream.stats.shrinkage import believable_shares

METHODS = "cv", "paper", *cuts.METHODS
# Beyond the subset, the model uses at most this many features, and none trusted less than this.
_MOST_EXTRAS, _LEAST_TRUST = 2000, 0.02


@dataclass(frozen=True, eq=False)
class Selection:
    """What `select_features` found."""

    method: str
    selected: list[Hashable]  # Best first.
    # Every feature, best first: chi2, df, z, the score that it was sorted by, whether it is
    # active (selected), and the share of its evidence that `model` trusts.
    ranking: pd.DataFrame = field(repr=False)
    change_points: list[int]
    # Each candidate's size, and its error and log_loss on held-out rows.
    candidates: pd.DataFrame = field(repr=False)
    model: ShrunkNB = field(repr=False)
    _card: Scorecard = field(repr=False)

    def overview(self) -> Overview:
        """What a report shows. Its scores are the chosen subset's, on held-out rows."""
        curve = self.ranking["score"][self.ranking["df"] > 0].to_numpy()
        losses = dict(zip(self.candidates["size"], self.candidates["log_loss"], strict=True))
        cuts = Cuts(curve, self.change_points, len(self.selected), losses)
        own = overview_of(self.model, self._card)
        return own._replace(title="Selection", ranking=self.ranking, cuts=cuts, is_a_stream=False)

    def _repr_html_(self) -> str:
        title = f"Selection ({self.method})"
        return notebook_summary(title, self.model.records, len(self.model.classes), self.ranking)


def _trust(outcome: Outcome, method: str) -> Array:
    """For each feature, best first."""
    is_kept = np.arange(len(outcome.order)) < outcome.kept
    if method in ("paper", "fdr"):
        return is_kept.astype(float)
    shares = believable_shares(outcome.chi2, outcome.df)[outcome.order]
    shares[outcome.kept + _MOST_EXTRAS :] = 0
    return np.where(is_kept | (shares >= _LEAST_TRUST), shares, 0.0)


def _fit(
    table: Table, y: Any, given: dict[str, Any], blocks: list[Block], trust: Array
) -> ShrunkNB:
    shares, edges, columns, start = {}, {}, set(), 0
    for block in blocks:
        own = trust[start : (start := start + len(block.names))]
        for j in np.flatnonzero(own).tolist():
            shares[block.names[j]] = own[j]
            columns.add(block.columns[j])
            if (cut_at := block.edges(j)) is not None:
                edges[block.columns[j]] = cut_at
    read = {*with_ancestors(columns)}
    read |= {name for name in table.names if str(name) in read and name not in columns}
    kept = {name: given[name] for name in ("ignore", "missing")}
    for option in "text", "categorical", "chars":
        kept[option] = [name for name in given[option] or () if name in read] or None
    kept["time"] = {
        name: own for name, own in (given["time"] or {}).items() if name in read
    } or None
    room = max(500_000, 2 * sum(len(block.owners) for block in blocks), 25 * len(columns))
    model = ShrunkNB(max_values=room, counts=False, **kept)
    model._fit(edges, read, table.X, y, shares)
    return model


def select_features(
    X: Any,
    y: Any,
    method: str = "cv",
    seed: int | None = 0,
    *,
    text: options.Names = None,
    categorical: options.Names = None,
    chars: options.Names = None,
    time: options.Times = None,
    ignore: options.Names = None,
    missing: options.Names = None,
    false_discovery_rate: float = fdr.RATE,
) -> Selection:
    """Rank a table's features by χ², cut the ranking, and fit a Naive Bayes model.

    X is a pandas, polars or Arrow frame, a 2-D array, a sparse matrix or a list of dicts.

    `method` is "cv" (PELT's cuts, judged by five-fold log-loss), "paper" (Kim, Choi and Park's
    procedure), "fdr" (Benjamini and Hochberg's), or "binseg", "bottomup" or "window" (as "cv",
    with that search from ruptures). `text`, `categorical`, `chars`, `time`, `ignore` and `missing`
    are as for `StreamingNB`.

    >>> X = pd.DataFrame({"noise": list("abba") * 10, "sky": ["grey", "blue"] * 20})
    >>> select_features(X, ["rain", "dry"] * 20, method="fdr").selected
    ['sky']
    """
    options.one_of(method, "method", METHODS)
    rate = options.amount(false_discovery_rate, "false_discovery_rate", 1)
    given = options.column_options(
        text=text, categorical=categorical, chars=chars, time=time, ignore=ignore, missing=missing
    )
    table = Table(X, roles := options.roles(given))
    for name in (roles.named() - roles.ignore).difference(table.names):
        raise InputError(f"X has no column {name!r}")
    if not table.rows or not table.names:
        raise InputError(f"the table is empty: {table.rows} rows and {len(table.names)} columns")
    check_alignment(X, y, None)
    targets = check_targets(y, None, table.rows)
    labels, present = pd.factorize(targets.codes)
    if len(present) < 2:
        raise InputError(f"y has only one class, {targets.labels[present[0]]!r}: it needs two")
    blocks = list(table.blocks(roles))
    if not blocks:
        raise InputError("the table is empty: every value is missing")
    outcome = choose_subset(blocks, labels.astype(np.int64), method, rate, seed)

    order, trust = outcome.order, _trust(outcome, method)
    names = pd.Series([name for block in blocks for name in block.names], dtype=object)
    ranking = pd.DataFrame(
        {
            "feature": names.take(order).reset_index(drop=True),
            "chi2": outcome.chi2[order],
            "df": outcome.df[order],
            "z": standardised(outcome.chi2, outcome.df)[order],
            "score": outcome.score[order],
            "active": np.arange(len(order)) < outcome.kept,
            "trust": trust,
        }
    )
    scores = {"size": outcome.sizes, "error": outcome.error, "log_loss": outcome.log_loss}
    model = _fit(table, y, given, blocks, trust[order.argsort()])
    selected = ranking["feature"][: outcome.kept].tolist()
    return Selection(
        method, selected, ranking, outcome.change_points, pd.DataFrame(scores), model, outcome.card
    )
