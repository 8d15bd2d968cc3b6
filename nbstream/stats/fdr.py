"""Cutting a ranking by false discovery rate (Benjamini and Hochberg, 1995)."""

import numpy as np

from nbstream.arrays import Array

RATE = 0.05


def log_p_values(chi2: Array, df: Array) -> Array:
    """These stay apart where the p-values themselves would all round to 0."""
    from scipy.special import chdtrc, erfc, gammaln

    p, several = np.where(df > 0, erfc(np.sqrt(chi2 / 2)), 1.0), df > 1  # Quick, and right for 1.
    p[several] = chdtrc(df[several], chi2[several])
    log_p, far = np.log(p.clip(1e-300)), p < 1e-300
    # The first term of the continued fraction for the gamma function's tail.
    shape, x = df[far] / 2, chi2[far] / 2
    log_p[far] = shape * np.log(x) - x - gammaln(shape) - np.log(x + 1 - shape)
    return log_p


def discoveries(chi2: Array, df: Array, rate: float = RATE) -> int:
    """How many features the procedure accepts, counting from the smallest p-value."""
    hopeful = chi2 > df if rate < 0.3 else df > 0  # The others have p above 0.3.
    log_p = np.sort(log_p_values(chi2[hopeful], df[hopeful]))
    passing = np.flatnonzero(log_p <= np.log(rate * np.arange(1, len(log_p) + 1) / len(chi2)))
    return int(passing[-1]) + 1 if len(passing) else 0
