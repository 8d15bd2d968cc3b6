"""`NaiveBayes`, the textbook model."""

from collections.abc import Hashable, Mapping, Set
from typing import Any, Self

import numpy as np

from nbstream._native.interrupts import uninterrupted
from nbstream.arrays import Array
from nbstream.counting.workspace import UNANSWERED
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import DROPPED
from nbstream.errors import InputError
from nbstream.inputs.records import Record
from nbstream.models import options
from nbstream.models.batches import read_batch
from nbstream.models.classifier import Classifier
from nbstream.models.engine import Engine
from nbstream.models.inspection import Explanation, Ranking, explain, rank
from nbstream.models.labels import Costs, check_costs, check_targets
from nbstream.textbook import scoring, state
from nbstream.textbook.ranking import lifetime_scores


class TextbookEngine(Engine[state.State]):
    state_type = state.State


class NaiveBayes(Classifier):
    """Naive Bayes with no selection, learnt weights or forgetting.

    Strings are categorical, bools Bernoulli, numbers Gaussian and text multinomial. A value
    never seen is no evidence.

    Parameters
    ----------
    alpha
        Laplace smoothing: what is added to every count. It may be 0.
    text, categorical, costs, max_values
        As for `StreamingNB`.

    Examples
    --------
    >>> model = NaiveBayes()
    >>> model.learn_many([{"sky": "grey"}] * 3 + [{"sky": "blue"}], ["rain"] * 3 + ["dry"])
    >>> round(model.predict_proba_one({"sky": "grey"})["rain"], 3)
    0.878
    """

    _kind = "NaiveBayes"
    _engine: TextbookEngine

    def __init__(
        self,
        alpha: float = 1.0,
        text: options.Names = None,
        categorical: options.Names = None,
        costs: Costs = None,
        max_values: int = 500_000,
    ) -> None:
        self.alpha = options.amount(alpha, "alpha")
        self._start(self._begin(text, categorical, max_values), check_costs(costs))

    def _start(self, encoder: Encoder, costs: Costs) -> None:
        begun = state.State.of(state.Learnt.empty())._replace(encoder=encoder).with_room()
        begun.clock["alpha"] = self.alpha
        self._engine = TextbookEngine(begun.learnt(), self._marks, costs)

    def _tune(
        self,
        edges: Mapping[Hashable, Array],
        columns: Set[Hashable],
        X: Any,
        y: Any,
        shares: Mapping[Hashable, float],
    ) -> None:
        """Learn some columns of a table, with numbers cut at `edges` and evidence shrunk."""
        self._start(self._engine.state.encoder.with_fixed_bins(edges), self.costs)
        batch = read_batch(X, self._engine.spelled, lambda: columns)
        self._engine.run_batch(batch, check_targets(y, None, len(batch)), UNANSWERED)
        current = self._engine.state
        features = current.encoder.features()
        kept = np.array([shares.get(name, 0.0) for name in current.encoder.feature_names(features)])
        current.shrinkage[features] = 1 - kept
        current.encoder.vocabulary.entries["standing"][features[kept == 0]] = DROPPED
        self._engine.adopt(state.State.of(current.learnt()))

    def _is_tuned(self) -> bool:
        learnt = self._engine.state.learnt()
        return bool(learnt.shrinkage.any() or (learnt.columns.table["bins"] > 1).any())

    def merge(self, other: "NaiveBayes") -> Self:
        """Add what another model has learnt, as if this one had gone on to learn it too."""
        if not isinstance(other, NaiveBayes):
            raise InputError(f"only a NaiveBayes can be merged, not a {type(other).__name__}")
        if list(map(set, self._marks)) != list(map(set, other._marks)):
            raise InputError("models with different text or categorical columns cannot be merged")
        if self._is_tuned() or other._is_tuned():
            raise InputError("a model from select_features has its own bins, so cannot be merged")
        engine = self._engine
        # A copy, so that two models merging each other never hold both locks.
        theirs, _, _, labels = other._engine.copied()
        with engine.lock, uninterrupted():
            places = np.array([engine.add_class(label) for label in labels], np.int64)
            engine.adopt(state.State.of(engine.state.learnt().merged(theirs, places)))
            engine.maintain()
        return self

    def _rank(self) -> Ranking:
        return rank(self._engine.state.encoder, lifetime_scores(self._engine.state))

    def _explain(self, x: Record) -> Explanation:
        current = self._engine.state
        baseline, added, spoke = scoring.shares(current)
        entries = current.workspace.items["entry"][: len(spoke)][spoke]
        return explain(current.encoder, x, self.classes, baseline, entries, added[spoke])
