"""`StreamingNB`, the classifier that keeps choosing its own features."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

from nbstream.encoding.pairs import with_pair
from nbstream.errors import InputError
from nbstream.inputs.records import Record, RecordBatch
from nbstream.models import options
from nbstream.models.classifier import Classifier
from nbstream.models.engines.streaming import Candidates, StreamingEngine, start
from nbstream.models.inspection import Explanation, Ranking, explain, rank
from nbstream.models.labels import Costs, check_costs
from nbstream.models.merging import merge_streaming
from nbstream.selection.selector import Swap
from nbstream.selection.window import survey
from nbstream.stats.cuts import METHODS, check_installed
from nbstream.streaming import estimates
from nbstream.streaming.explaining import breakdown


class StreamingNB(Classifier):
    """A weighted Naive Bayes that learns a record at a time and re-selects its features.

    Strings and bools are categories, and numbers are binned. A time gives its hour, weekday, day,
    month and year, a list is a set of tags, and a dict is flattened. None, NaN, "" and an absent
    key all mean missing. Any number of threads may predict while one learns.

    Parameters
    ----------
    text
        Columns whose every token is a feature.
    categorical
        Columns whose numbers are ids, not quantities.
    selection
        How to propose cuts in the ranking: "pelt", "fdr", or ruptures' "binseg", "bottomup" or
        "window". None uses every feature.
    pairs
        Pairs of columns whose values matter together, such as `[("user", "genres")]`.
    max_pairs
        How many more pairs the model may find by itself.
    costs
        What it costs to miss each class, as `{label: cost}`, or "balanced" to make every
        class matter alike however rare it is.
    window
        How many recent records χ² is computed on.
    max_values
        The most categories, bins and tokens to remember. Past it, rare ones are forgotten.
    seed
        Decides which records are held out to judge subsets.
    chars
        Columns of short strings, such as names or URLs, whose character n-grams are features too.
        Selection also adds them to any column in which they would pay.
    time
        Columns of times that are not in ISO 8601, as `{name: strptime format}`. With no format,
        or in a list, their numbers count from 1970.
    numeric
        Columns whose strings, such as "12.50", are numbers.
    ignore
        Columns to leave out, with all that is nested in them.
    missing
        Values that mean missing in any column, such as "NA" or -999.
    counts
        Whether whole numbers are counts of the words that name them, as from `BagOfWords` or
        `CountVectorizer`. By default, the first records show it.

    Examples
    --------
    >>> model = StreamingNB(text=["body"])
    >>> model.learn_one({"body": "Claim your prize now"}, "spam")
    >>> model.learn_one({"body": "Lunch at noon?"}, "ham")
    >>> model.predict_one({"body": "A PRIZE for you"})
    'spam'

    References
    ----------
    Kim, Choi and Park (2015), "Categorical Variable Selection in Naïve Bayes Classification".
    """

    _kind = "StreamingNB"
    _engine: StreamingEngine

    def __init__(
        self,
        text: options.Names = None,
        categorical: options.Names = None,
        selection: str | None = "pelt",
        pairs: Iterable[Iterable[Hashable]] | None = None,
        max_pairs: int = 16,
        costs: Costs = None,
        window: int = 4000,
        max_values: int = 500_000,
        seed: int | None = 0,
        *,
        chars: options.Names = None,
        time: options.Times = None,
        numeric: options.Names = None,
        ignore: options.Names = None,
        missing: options.Names = None,
        counts: bool | None = None,
    ) -> None:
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
        self.selection = options.one_of(selection, "selection", (*METHODS, None))
        check_installed(selection)
        self.pairs = options.pairs(pairs)
        self.max_pairs = options.whole(max_pairs, "max_pairs", 0, 1000)
        for first, second in self.pairs or ():
            encoder = with_pair(encoder, first, second, named=True)
            encoder.columns.cap[0] += 3
        self.window = options.whole(window, "window", 16, 10**8)
        self.seed = seed if seed is None else options.whole(seed, "seed", -(2**63), 2**64 - 1)
        seed = int.from_bytes(os.urandom(8)) if self.seed is None else self.seed
        learnt = start(encoder, selection is not None, self.max_pairs, self.window, seed)
        self._engine = StreamingEngine(learnt, roles, check_costs(costs), (), selection)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"window": 32}

    @property
    def swaps(self) -> list[Swap]:
        """The latest 100 changes of the active subset, oldest first."""
        with self._engine.lock:
            return list(self._engine.selector.swaps)

    def answer_candidates(self, shared: Record, candidates: Sequence[Record]) -> Candidates:
        """`answer_many` for `shared | candidate`, with the work on `shared` done only once."""
        batch = RecordBatch(candidates, self._engine.roles)
        given = RecordBatch([shared], self._engine.roles)
        for name in set().union(*candidates).intersection(shared):
            raise InputError(f"{name!r} is in both the shared record and a candidate")
        return self._engine.run_candidates(given, batch)

    def merge(self, other: "StreamingNB", *more: "StreamingNB") -> Self:
        """Add what other models have learnt from other records, and return this one.

        Counts, bins, pairs and samples are joined, and weights and features are chosen again.
        Merging several at once is quicker than one by one. If it fails, no model is changed.
        """
        merge_streaming(self, [other, *more])
        return self

    def threshold(self, label: Hashable, false_positive_rate: float) -> float:
        """The probability of `label` that only this share of other classes' records exceed.

        It comes from their latest records, each scored without its own label, and suits the
        answers that the model now gives. It is 1 until there are enough to keep the promise.
        """
        rate = options.amount(false_positive_rate, "false_positive_rate", 1)
        with (engine := self._engine).lock:
            if label not in engine.classes:
                return 1.0
            return estimates.threshold(engine.state, engine.handle, engine.classes[label], rate)

    def estimate(self) -> estimates.Estimate | None:
        """The `error` and `log_loss` to expect of the saved model on new records like its latest.

        It does not depend on the order of the labels. It is None until there are two classes.
        """
        with (engine := self._engine).lock:
            return estimates.estimate(engine.state, engine.handle)

    def _rank(self) -> Ranking:
        return rank(self._engine.state.encoder, survey(self._engine.state).scores)

    def _explain(self, x: Record) -> Explanation:
        state = self._engine.state
        return explain(state.encoder, x, self.classes, *breakdown(state.scratch, state.weights))
