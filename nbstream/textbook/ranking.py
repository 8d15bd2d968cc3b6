"""χ² from all that a textbook model has counted, as it keeps no window."""

import numpy as np

from nbstream.counting.tables import LASTING
from nbstream.encoding.vocabulary import COLUMN
from nbstream.stats.chi2 import Scores, pearson, standardised
from nbstream.textbook.gaussian import pooled
from nbstream.textbook.state import State


def lifetime_scores(state: State) -> Scores:
    """A Gaussian column has no table. It gets n·η², which has the same law under independence."""
    learnt = state.learnt()
    entries, totals = learnt.vocabulary.entries, learnt.tables.totals[:, LASTING].copy()
    counts, values = learnt.tables.counts[:, :, LASTING], entries["kind"] != COLUMN
    features, owners = np.unique(entries["feature"][values].astype(np.int64), return_inverse=True)
    table = np.minimum(counts[values], totals)  # A token may come twice in a record.
    chi2, df, variety = pearson(table, totals, table.sum(1), owners, len(features), totals.sum())
    for row in np.flatnonzero(learnt.columns.table["bins"] == 1):
        own = counts[learnt.columns.bins[row, 0]]
        count, _, within, between = pooled(learnt.moments[row], own)
        if between > 0:
            place = features.searchsorted(learnt.columns.table["entry"][row])
            chi2[place] += count * between / (within + between)
            df[place] += np.count_nonzero(own) - 1
    return Scores(features, chi2, df, standardised(chi2, df), variety)
