"""`StreamingNB` as a scikit-learn classifier."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from nbstream.arrays import Array
from nbstream.errors import InputError
from nbstream.models import options
from nbstream.models.batches import check_alignment, is_frame
from nbstream.models.engines.base import Answers
from nbstream.models.estimators.whole_table import fitted
from nbstream.models.labels import Costs
from nbstream.models.streaming import StreamingNB


class NBClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`StreamingNB` for scikit-learn's pipelines and searches.

    X is a frame, with its strings, text, times and gaps as they are, a matrix, or a list of dicts.

    Parameters
    ----------
    window
        By default, the whole table for `fit`, and that of `StreamingNB` for `partial_fit`.
    random_state
        Decides the order in which `fit` learns the rows, and is the model's `seed`.

    The others are those of `StreamingNB`.

    Attributes
    ----------
    classes_
        The labels, sorted.
    model_
        The `StreamingNB`, with its `selected`, `explain_one` and `save`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"sky": ["grey", "blue"] * 20})
    >>> NBClassifier().fit(X, ["rain", "dry"] * 20).predict(X[:2]).tolist()
    ['rain', 'dry']
    """

    def __init__(
        self,
        *,
        text: options.Names = None,
        categorical: options.Names = None,
        chars: options.Names = None,
        time: options.Times = None,
        numeric: options.Names = None,
        ignore: options.Names = None,
        missing: options.Names = None,
        counts: bool | None = None,
        selection: str | None = "pelt",
        pairs: Iterable[Iterable[Hashable]] | None = None,
        max_pairs: int = 16,
        costs: Costs = None,
        window: int | None = None,
        max_values: int = 500_000,
        random_state: Any = 0,
    ) -> None:
        self.text, self.categorical, self.chars, self.time = text, categorical, chars, time
        self.numeric, self.ignore, self.missing, self.counts = numeric, ignore, missing, counts
        self.selection, self.pairs, self.max_pairs, self.costs = selection, pairs, max_pairs, costs
        self.window, self.max_values, self.random_state = window, max_values, random_state

    def _rows(self, X: Any, reset: bool) -> Any:
        """A frame keeps its columns' types, which one array could not, and so does a list."""
        if isinstance(X, list) and X and isinstance(X[0], dict):
            return X
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)
        checks = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        is_kept = is_frame(X) or np.ma.isMaskedArray(X)
        return validate_data(self, X, reset=reset, skip_check_array=is_kept, **checks)

    def _examples(self, X: Any, y: Any, weights: Any, reset: bool) -> tuple[Any, Array, Array]:
        check_alignment(X, y, weights)
        X = self._rows(X, reset)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        return X, y, _check_sample_weight(weights, y, dtype=float, ensure_non_negative=True)

    def _new_model(self) -> StreamingNB:
        given = self.get_params(deep=False)
        if self.window is None:
            del given["window"]
        seed = check_random_state(given.pop("random_state")).randint(2**31)
        return StreamingNB(**given, seed=seed)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn a whole table from the start. The order of its rows makes no difference.

        A column whose numbers recur, and predict better one by one than in bins, is read as
        categories, unless it is named in `numeric`.
        """
        X, y, weights = self._examples(X, y, sample_weight, reset=True)
        self.model_ = fitted(self._new_model(), X, y, weights, whole_window=self.window is None)
        self.classes_ = np.unique(y)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, in their order. A class may be new even if `classes` did not list it."""
        is_new = not hasattr(self, "model_")
        X, y, weights = self._examples(X, y, sample_weight, reset=is_new)
        known = [own for own in (classes, None if is_new else self.classes_) if own is not None]
        model, classes = self._new_model() if is_new else self.model_, unique_labels(y, *known)
        model.learn_many(X, y, weights)
        self.model_, self.classes_ = model, classes
        return self

    def _answers(self, X: Any) -> tuple[Answers, Array]:
        """The model's answers, and the place in `classes_` of each of its classes."""
        check_is_fitted(self)
        if not self.model_.records:
            raise InputError("no row has been learnt: every sample weight was zero")
        answers = self.model_.answer_many(self._rows(X, reset=False))
        return answers, self.classes_.searchsorted(np.array(answers.classes, self.classes_.dtype))

    def predict_proba(self, X: Any) -> Array:
        """An array of row × class, with the classes in the order of `classes_`."""
        answers, places = self._answers(X)
        proba = np.zeros((len(answers.proba), len(self.classes_)))
        proba[:, places] = answers.proba
        return proba

    def predict(self, X: Any) -> Array:
        """The class decided on for each row, allowing for `costs`."""
        answers, places = self._answers(X)
        return self.classes_[places[answers.choices]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.dict = True
        return tags
