"""What each feature added to the answer last given."""

import numpy as np

from nbstream._native.jit import brief_kernel
from nbstream.arrays import Array
from nbstream.streaming.scoring import (
    BLENDED_RECENT_PRIOR,
    POPULATION_BASELINE,
    RECENT_BASELINE,
    Scratch,
    shares_of,
)
from nbstream.streaming.weights import PROMPT_BLEND, Weights

_BASELINES = [POPULATION_BASELINE, RECENT_BASELINE, BLENDED_RECENT_PRIOR]


@brief_kernel
def _fill_shares(scratch: Scratch, weights: Weights, shares: Array) -> None:
    """Fill `shares` (term × class) under the blend that gave the last answer."""
    for at in range(len(shares)):
        shares_of(scratch, weights, scratch.blend, at, shares[at])


def breakdown(scratch: Scratch, weights: Weights) -> tuple[Array, Array, Array]:
    """Each class's score before any evidence, the entries with a say, and what each added."""
    inputs, terms = scratch.inputs[PROMPT_BLEND], scratch.terms[: scratch.used[0]]
    shares, known = np.zeros((len(terms), len(inputs))), terms["is_known"]
    if shares.size:
        _fill_shares(scratch, weights, shares)
    baseline = inputs[:, _BASELINES] @ scratch.blend[_BASELINES]
    return baseline, terms["entry"][known], (shares * terms["scale"][:, None])[known]
