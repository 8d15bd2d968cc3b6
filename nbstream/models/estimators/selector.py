"""`select_features` as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nbstream.arrays import Array
from nbstream.inputs.nested import with_ancestors
from nbstream.models import options
from nbstream.models.batches import check_alignment, names_in
from nbstream.models.fixed_table import select_features
from nbstream.stats import fdr


class FeatureSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the columns that `select_features` chooses. Its whole result is in `selection_`."""

    def __init__(
        self,
        method: str = "cv",
        categorical: options.Names = None,
        false_discovery_rate: float = fdr.RATE,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.categorical = categorical
        self.false_discovery_rate = false_discovery_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose among the columns of X, a frame or a matrix, by the labels `y`."""
        check_alignment(X, y, None)
        is_frame = hasattr(X, "columns")
        # A frame keeps its columns' types, which one array could not.
        checks = (
            {} if is_frame else {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        )
        X, y = validate_data(self, X, y, skip_check_array=is_frame, **checks)
        self.selection_ = select_features(
            X,
            np.asarray(y),
            self.method,
            self.random_state,
            categorical=self.categorical,
            false_discovery_rate=self.false_discovery_rate,
        )
        names = dict.fromkeys(names_in(X))
        # A column is kept for any part of it, such as `ts.hour`, or for any of its tags.
        chosen = self.selection_.selected
        selected = {*with_ancestors(chosen)}
        selected |= {
            own.partition(":")[0] for own in chosen if isinstance(own, str) and own not in names
        }
        self.support_ = np.array([name in selected for name in names])
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
