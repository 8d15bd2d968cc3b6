"""How much of each feature's evidence to believe, by empirical Bayes.

A feature's χ² is taken to be (1 + g) times a χ² of no association, where g is its strength. The
spread of g is fitted to all the features. Of an estimated effect, the share g / (1 + g) is real.
"""

import numpy as np

from nbstream.arrays import Array

_GRID, _ROUNDS = 24, 200


def believable_shares(chi2: Array, df: Array) -> Array:
    # Features with nearly the same score are fitted as one, so a million cost no more than few.
    rounded = (np.sqrt(chi2) * 20).round().astype(np.int64)
    _, first, group, members = np.unique(rounded * (df.max() + 1) + df, True, True, True)
    chi2, df = np.square(rounded[first] / 20)[:, None], df[first, None]
    strengths = np.append(0, np.geomspace(0.1, max(1, (chi2 / df.clip(1)).max()), _GRID))
    log_density = -0.5 * (df * np.log1p(strengths) + chi2 / (1 + strengths))
    density = np.exp(log_density - log_density.max(1, keepdims=True))
    prior = np.ones(len(strengths))
    for _ in range(_ROUNDS):
        prior *= (members / (density @ prior)) @ density / members.sum()
    shares = density @ (prior * strengths / (1 + strengths)) / (density @ prior)
    return np.where(df[:, 0] > 0, shares, 0.0)[group]
