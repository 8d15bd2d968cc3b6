"""Choosing a subset of a fixed table's features: the paper's way, and by cross-validation."""

from typing import NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.scorecard import Scorecard, note_rows
from nbstream.errors import InputError
from nbstream.offline.folds import Folds
from nbstream.offline.table import Block
from nbstream.stats.chi2 import standardised
from nbstream.stats.cuts import change_points, thinned
from nbstream.stats.fdr import discoveries, log_p_values

_FOLDS, _MOST_CANDIDATES = 5, 24
_LONGEST_EXACT_FOR_THE_PAPER = 50_000


class Outcome(NamedTuple):
    chi2: Array
    df: Array
    score: Array  # What the features were sorted by.
    order: Array
    change_points: list[int]
    sizes: Array
    error: Array
    log_loss: Array
    kept: int
    card: Scorecard  # Of the chosen subset, on held-out rows.


def _merit(chi2: Array, df: Array, method: str) -> Array:
    if method == "fdr":
        return -log_p_values(chi2, df)
    return standardised(chi2, df) ** (2 if method == "paper" else 1)


def _order(merit: Array, df: Array) -> Array:
    return np.argsort(np.where(df > 0, -merit, np.inf), kind="stable")


def _deal(labels: Array, method: str, seed: int | None) -> Array:
    """Each row's fold: the paper's two halves, or five folds with the same mix of classes."""
    folds = 2 if method == "paper" else _FOLDS
    if len(labels) < folds:
        raise InputError(f"the table has fewer rows ({len(labels)}) than folds ({folds})")
    order = np.random.default_rng(seed).permutation(len(labels))
    if method != "paper":
        order = order[labels[order].argsort(kind="stable")]
    return order.argsort() % folds


def choose_subset(
    blocks: list[Block], labels: Array, method: str, rate: float, seed: int | None
) -> Outcome:
    folds = Folds(blocks, _deal(labels, method, seed), labels)
    chi2, df = folds.chi2(1 if method == "paper" else None)
    score = _merit(chi2, df, method)
    order = _order(score, df)
    curve = score[order[: np.count_nonzero(df)]]
    if method == "paper":
        cuts = change_points(curve, exact=len(curve) <= _LONGEST_EXACT_FOR_THE_PAPER)
        sizes, orders = np.array(cuts or [len(curve)]), {1: order}
    else:
        if method == "fdr":
            cuts, sizes = [], np.array([discoveries(chi2[df > 0], df[df > 0], rate)])
        else:
            cuts = change_points(curve, "pelt" if method == "cv" else method)
            sizes = np.array([*thinned(cuts, _MOST_CANDIDATES), len(curve)])
        # Ranked again without each fold, or noise would be rewarded for fitting it.
        tables = {fold: folds.chi2(fold) for fold in range(_FOLDS)}
        orders = {fold: _order(_merit(*own, method), own[1]) for fold, own in tables.items()}
    truth, log_proba = folds.validate(orders, sizes)
    error = (log_proba.argmax(2) != truth[:, None]).mean(0)
    log_loss = -log_proba[np.arange(len(truth)), :, truth].mean(0)
    best = (error if method == "paper" else log_loss).argmin()
    card, proba = (
        Scorecard.empty(keeps_auc=True).with_classes(labels.max() + 1),
        np.exp(log_proba[:, best]),
    )
    note_rows(card, proba, proba.argmax(1), truth, truth, 0)
    return Outcome(chi2, df, score, order, cuts, sizes, error, log_loss, int(sizes[best]), card)
