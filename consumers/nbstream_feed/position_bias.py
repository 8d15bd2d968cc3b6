"""How likely each position of a page is to be looked at, as a share of the first.

A click needs a look and a liking (the position-based model). Good items are put high, so raw click
rates overstate the bias. Weighted by inverse propensity, all positions hold the same items.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbstream_feed.messages import Impression

_DEEPEST = 100  # Later positions count as this one.
# Attention usually falls about as position^-exponent. Real pages have exponents of 0 to 1.5.
_EXPONENTS = np.linspace(0, 2.5, 26)
_LOG_PRIOR = -0.5 * ((_EXPONENTS - 0.8) / 0.5) ** 2
_CURVES = np.arange(1, _DEEPEST + 1) ** -_EXPONENTS[:, None]
_CLICKS_TO_LEAVE_CURVE = 30


class PositionBias:
    """A view of the sums that are kept in a model's `metadata`."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        # For each position: the weights of its impressions, of its clicks, and their squares.
        kept = metadata.get("position_bias", bytes(3 * _DEEPEST * 8))
        self._sums = np.frombuffer(kept, "<f8").reshape(3, _DEEPEST).copy()

    def count(self, impressions: Sequence[Impression], clicks: Sequence[int]) -> None:
        for shown, click in zip(impressions, clicks, strict=True):
            if shown.position and shown.propensity:
                weight = 1 / shown.propensity - 1  # What was certain to be shown tells nothing.
                self._sums[:, min(shown.position, _DEEPEST) - 1] += (
                    weight,
                    weight * click,
                    weight**2,
                )
        self._metadata["position_bias"] = self._sums.tobytes()

    def examination(self) -> NDArray[np.float64]:
        """For positions 1, 2 and so on: the likeliest power law, bent where many clicks say so."""
        # Scaled so that each position has the evidence of that many unweighted impressions.
        shown, clicks = self._sums[:2] * self._sums[0] / self._sums[2].clip(1e-12)
        totals = (_CURVES @ shown).clip(1e-12)
        best = np.argmax(_LOG_PRIOR + np.log(_CURVES) @ clicks - clicks.sum() * np.log(totals))
        expected = clicks.sum() * shown * _CURVES[best] / totals[best]
        bent = (
            _CURVES[best] * (clicks + _CLICKS_TO_LEAVE_CURVE) / (expected + _CLICKS_TO_LEAVE_CURVE)
        )
        return np.minimum(bent / bent[0], 1.0)

    def examination_of(self, impressions: Sequence[Impression]) -> list[float]:
        """An impression with no position was certainly seen."""
        places = [min(shown.position or 1, _DEEPEST) - 1 for shown in impressions]
        return list(self.examination()[places].tolist()) if any(places) else [1.0] * len(places)
