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
from nbstream.inputs.roles import Roles
from nbstream.models import options
from nbstream.models.batches import read_batch
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Engine
from nbstream.models.inspection import Explanation, Ranking, explain, rank
from nbstream.models.labels import Costs, check_costs, check_targets
from nbstream.models.merging import check_alike
from nbstream.textbook import scoring, state
from nbstream.textbook.ranking import lifetime_scores


class TextbookEngine(Engine[state.State]):
    state_type = state.State


class NaiveBayes(Classifier):
    """Naive Bayes with no selection, learnt weights or forgetting.

    Strings are categorical, bools Bernoulli, numbers Gaussian, and text, tags and word counts
    multinomial. A value never seen is no evidence.

    Parameters
    ----------
    alpha
        Laplace smoothing: what is added to every count. It may be 0.
    text, categorical, costs, max_values, chars, time, numeric, ignore, missing, counts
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
        *,
        chars: options.Names = None,
        time: options.Times = None,
        numeric: options.Names = None,
        ignore: options.Names = None,
        missing: options.Names = None,
        counts: bool | None = None,
    ) -> None:
        self.alpha = options.amount(alpha, "alpha")
        encoder, roles = self._begin(
            max_values,
            counts,
            text=text,
            categorical=categorical,
            chars=chars,
            time=time,
            numeric=numeric,
            ignore=ignore,
            missing=missing,
        )
        self._start(encoder, roles, check_costs(costs))

    def _start(self, encoder: Encoder, roles: Roles, costs: Costs) -> None:
        begun = state.State.of(state.Learnt.empty())._replace(encoder=encoder).with_room()
        begun.clock["alpha"] = self.alpha
        self._engine = TextbookEngine(begun.learnt(), roles, costs)

    def merge(self, other: "NaiveBayes") -> Self:
        """Add what another model has learnt, as if this one had gone on to learn it too."""
        if not isinstance(other, NaiveBayes):
            raise InputError(f"only a NaiveBayes can be merged, not a {type(other).__name__}")
        if isinstance(self, ShrunkNB) or isinstance(other, ShrunkNB):
            raise InputError("a model from select_features has its own bins, so cannot be merged")
        if not self.records and other._engine.roles.counts and self.counts is None:
            self._restart_with_counts()
        check_alike([self, other])
        self._early = None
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
        baseline, added, is_evidence = scoring.shares(current)
        entries = current.workspace.items["entry"][: len(is_evidence)][is_evidence]
        return explain(current.encoder, x, self.classes, baseline, entries, added[is_evidence])


class ShrunkNB(NaiveBayes):
    """The model from `select_features`: a `NaiveBayes` with fixed bins and shrunken evidence.

    Each feature's evidence counts as far as its `trust` in the ranking. It cannot be merged.
    """

    def _fit(
        self,
        edges: Mapping[Hashable, Array],
        columns: Set[Hashable],
        X: Any,
        y: Any,
        shares: Mapping[Hashable, float],
    ) -> None:
        """Learn some columns of a table, with numbers cut at `edges` and evidence shrunk."""
        roles, self._early = self._engine.roles, None
        self._start(self._engine.state.encoder.with_fixed_bins(edges), roles, self.costs)
        batch = read_batch(X, roles, lambda: columns)
        self._engine.run_batch(batch, check_targets(y, None, len(batch)), UNANSWERED)
        current = self._engine.state
        features = current.encoder.features()
        kept = np.array([shares.get(name, 0.0) for name in current.encoder.feature_names(features)])
        current.shrinkage[features] = 1 - kept
        current.encoder.vocabulary.entries["standing"][features[kept == 0]] = DROPPED
        self._engine.adopt(state.State.of(current.learnt()))
