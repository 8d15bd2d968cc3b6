"""A fixed table's counts, fold by fold: χ² on any of them, and held-out scores for subsets."""

import numpy as np

from nbstream._native.jit import kernel, lean_kernel
from nbstream.arrays import Array, resized
from nbstream.offline.table import Block
from nbstream.stats.chi2 import pearson
from nbstream.textbook.scoring import log_or_floor, smoothed


@lean_kernel
def _tally(bounds: Array, levels: Array, groups: Array, counts: Array) -> None:
    """Add to `counts` (group × level). Row i is of `groups[i]`, and `bounds` spans its `levels`."""
    for row in range(len(groups)):
        own = counts[groups[row]]
        for level in levels[bounds[row] : bounds[row + 1]]:
            own[level] += 1


@kernel
def _by_feature(table: Array, owners: Array, features: int) -> Array:
    """Sum the rows of `table`, one for each level, by the feature in `owners`."""
    sums = np.zeros((features, table.shape[1]))
    for level in range(len(owners)):
        for column in range(table.shape[1]):
            sums[owners[level], column] += table[level, column]
    return sums


@kernel
def _evidence(table: Array, owners: Array, features: int) -> Array:
    """level × class: the log-likelihood, less the first class's. An unseen level says nothing."""
    present, choices = _by_feature(table, owners, features), np.zeros(features, np.int64)
    seen, evidence = table.sum(1) > 0, np.zeros(table.shape, np.float32)
    for level in range(len(owners)):
        choices[owners[level]] += seen[level]
    for level in range(len(owners)):
        owner = owners[level]
        first = smoothed(table[level, 0], present[owner, 0], choices[owner], 1.0)
        for label in range(1, table.shape[1] * seen[level]):
            likelihood = smoothed(table[level, label], present[owner, label], choices[owner], 1.0)
            evidence[level, label] = log_or_floor(likelihood / first)
    return evidence


@lean_kernel
def _add_evidence(
    bounds: Array, levels: Array, rows: Array, evidence: Array, tiers: Array, scores: Array
) -> None:
    """Add `evidence` (level × class) to `scores` (row × tier × class), by each level's tier."""
    last = scores.shape[1] - 1
    for row in rows:
        for label in range(1, scores.shape[2]):
            in_last = 0.0  # Most features are, and a register is quicker than memory.
            for level in levels[bounds[row] : bounds[row + 1]]:
                if tiers[level] == last:
                    in_last += evidence[level, label]
                else:
                    scores[row, tiers[level], label] += evidence[level, label]
            scores[row, last, label] += in_last


def _score_block(
    block: Block,
    listing: tuple[Array, Array],
    rows: Array,
    evidence: Array,
    tiers: Array,
    scores: Array,
) -> None:
    """A feature's tier is the first candidate to include it; `scores` is row × tier × class."""
    candidates = scores.shape[1]
    evidence[tiers[block.owners] == candidates] = 0
    tiers, implying = tiers.clip(max=candidates - 1), block.implied >= 0
    if implying.any():
        # Every row gets the implied level's evidence, and a listed level replaces it.
        implied = np.where(implying[:, None], evidence[block.implied], 0)
        scores[rows] += _by_feature(implied.astype(float), tiers, candidates)
        evidence -= implied[block.owners]
    level_tiers = np.append(tiers[block.owners], 0).astype(np.uint16)
    _add_evidence(*listing, rows, resized(evidence, len(level_tiers)), level_tiers, scores)


class Folds:
    """`folds` and `labels` give each row's fold and class, counting from 0."""

    def __init__(self, blocks: list[Block], folds: Array, labels: Array) -> None:
        self._blocks, self._folds, self._labels = blocks, folds, labels
        shape = folds.max() + 1, labels.max() + 1
        groups = folds * shape[1] + labels
        self._totals = np.bincount(groups, minlength=np.prod(shape)).reshape(shape).astype(float)
        self._counts = [self._count(block, groups).reshape(-1, *shape) for block in blocks]

    def _count(self, block: Block, groups: Array) -> Array:
        counts = np.zeros((self._totals.size, len(block.owners) + 1), np.int32)
        _tally(*block.rows(), groups, counts)
        counts, implying = counts.T[:-1].copy(), block.implied >= 0  # The last level is "missing".
        if implying.any():
            listed = _by_feature(counts.astype(float), block.owners, len(block.names))
            counts[block.implied[implying]] += (self._totals.ravel() - listed[implying]).astype(int)
        return counts

    def _training(self, counts: Array, held_out: int | None) -> Array:
        """The folds are the last axis but one."""
        others = [fold for fold in range(len(self._totals)) if fold != held_out]
        return sum((counts[..., fold, :] for fold in others), np.zeros(1))

    def chi2(self, held_out: int | None = None) -> tuple[Array, Array]:
        """Each feature's χ² and df, on all rows but those of one fold."""
        totals, parts = self._training(self._totals, held_out), []
        for block, counts in zip(self._blocks, self._counts, strict=True):
            table = self._training(counts, held_out)
            records = table @ np.ones(len(totals))
            parts.append(
                pearson(table, totals, records, block.owners, len(block.names), totals.sum())
            )
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def validate(self, orders: dict[int, Array], sizes: Array) -> tuple[Array, Array]:
        """The held-out rows' labels, and their log-probabilities by row, size and class."""
        scores = np.zeros((len(self._labels), len(sizes), self._totals.shape[1]))
        rows, ranks = {fold: np.flatnonzero(self._folds == fold) for fold in orders}, {}
        for fold, order in orders.items():
            ranks[fold] = np.empty_like(order)
            ranks[fold][order] = np.arange(len(order))
            scores[rows[fold], 0] = np.log(self._training(self._totals, fold).clip(0.5))
        start = 0
        for block, counts in zip(self._blocks, self._counts, strict=True):
            listing, span = block.rows(), slice(start, start := start + len(block.names))
            for fold in orders:
                evidence = _evidence(self._training(counts, fold), block.owners, len(block.names))
                tiers = sizes.searchsorted(ranks[fold][span], side="right")
                _score_block(block, listing, rows[fold], evidence, tiers, scores)
        judged = np.concatenate(list(rows.values()))
        scores, labels = scores[judged].cumsum(1), self._labels[judged]
        scores -= scores.max(2, keepdims=True)
        return labels, scores - np.log(np.exp(scores).sum(2, keepdims=True))
