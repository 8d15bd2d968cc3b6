"""What `StreamingNB` and `NaiveBayes` have in common: every method that users call."""

import abc
import dataclasses
import os
import secrets
import warnings
from collections.abc import Callable, Hashable, Set
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from river import base

from nbstream.arrays import flatten
from nbstream.atomic import replacing
from nbstream.counting.workspace import FOR_THE_POPULATION, IN_TURN, UNANSWERED
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.unseen import Unseen
from nbstream.encoding.vocabulary import DROPPED
from nbstream.errors import InputError, RecordError
from nbstream.inputs.cells import Batch
from nbstream.inputs.counts import sparse_parts
from nbstream.inputs.names import tupled
from nbstream.inputs.nested import flattened
from nbstream.inputs.records import Record
from nbstream.inputs.roles import Roles
from nbstream.models import first_records, options
from nbstream.models.batches import (
    Prepared,
    as_frame,
    as_labels,
    check_alignment,
    check_overlap,
    read_batch,
)
from nbstream.models.engines.base import Answers, Engine
from nbstream.models.inspection import Explanation, Ranking
from nbstream.models.labels import (
    Costs,
    Targets,
    check_class_count,
    check_costs,
    check_label,
    check_targets,
    check_weight,
    misnamed_cost,
)
from nbstream.models.overview import notebook_summary
from nbstream.selection.selector import Swap
from nbstream.storage import container, schema
from nbstream.streaming.estimates import Estimate

if TYPE_CHECKING:
    import pandas as pd

_WIDE = 64  # With more keys than this, picking out the active ones can pay.


class Classifier(base.Classifier):
    """The methods that both models have.

    A record `x` is a dict of features, and a batch `X` is a frame, a matrix or a list of dicts.
    Bad input raises `InputError` and leaves the model unchanged.
    A subclass calls `_begin`, and then sets `_engine`.
    """

    _kind: str  # Its name in a model file.
    _engine: Engine[Any]

    # The options that give columns their roles, as `options.column_options` checks them.
    text: list[Hashable] | None
    categorical: list[Hashable] | None
    chars: list[Hashable] | None
    time: dict[Hashable, str | None] | None
    numeric: list[Hashable] | None
    ignore: list[Hashable] | None
    missing: list[str] | None

    def _begin(self, max_values: int, counts: bool | None, **given: Any) -> tuple[Encoder, Roles]:
        """Keep the options that both models have. `given` are those about columns."""
        vars(self).update(given := options.column_options(**given))
        self.counts = options.one_of(counts, "counts", (None, True, False))
        self.metadata: dict[str, Any] = {}  # An application's own plain data, saved with the model.
        self.max_values = options.whole(max_values, "max_values", 200, 10**9)
        self.label_column: str | None = None  # The command line keeps its --label here.
        self._early: first_records.Early | None = []
        self._token = secrets.token_hex(8)  # Tells its prepared batches from another model's.
        self._has_compared_case = False
        roles = options.roles(given, counts=bool(counts))
        return Encoder.fresh(roles, self.max_values), roles

    def _restart_with_counts(self) -> None:
        """Become a model of word counts that has learnt the early records."""
        fresh = self.clone({"counts": True})
        for pairs, label, weight in self._early or ():
            fresh.learn_one(dict(pairs), label, weight)
        fresh._engine.lock = self._engine.lock
        self._engine, self._early = fresh._engine, None

    def _read(self, X: Any, wanted: Callable[[], Set[Hashable]] | None = None) -> Batch:
        if isinstance(X, Prepared) and X.owner != self._token:
            raise InputError("X was prepared by another model")
        return read_batch(X, self._engine.roles, wanted)

    def _teach(self, X: Any, y: Any, w: Any, mode: int) -> Answers:
        check_alignment(X, y, w)
        if self._early is not None:
            with self._engine.lock:
                if self._early is not None:
                    return self._teach_first(self._early, X, y, w, mode)
        batch = self._read(X)
        return self._engine.run_batch(batch, check_targets(y, w, len(batch)), mode)

    def _teach_first(
        self, early: first_records.Early, X: Any, y: Any, w: Any, mode: int
    ) -> Answers:
        """`_teach`, while the model has learnt too little to know what its records are like."""
        rows = X.X if isinstance(X, Prepared) else X
        # Word counts would be slow to read as columns, and may be too many.
        batch = None if sparse_parts(rows) else self._read(X)
        targets = check_targets(y, w, rows.shape[0] if batch is None else len(batch))
        if not self.records and targets.taught and batch is not None:
            first_records.check_names(self._engine.roles.named(), rows)
        verdict = self.counts is None and first_records.with_more(early, rows, targets)
        if verdict is True:
            batch = read_batch(rows, dataclasses.replace(self._engine.roles, counts=True))
            self._restart_with_counts()
        answers = self._engine.run_batch(self._read(X) if batch is None else batch, targets, mode)
        if targets.taught:
            self._early = verdict if isinstance(verdict, list) else None
        return answers

    def _predicted(self, X: Any) -> Answers:
        """`answer_many`, which the first time also looks for values written in another case."""
        answers = self.answer_many(X)
        if not self._has_compared_case and self.records and not self._engine.roles.counts:
            self._has_compared_case = True
            with self._engine.lock:
                found = self._unseen(X).in_another_case()
            for column, pairs in found.items():
                value, known = next(iter(pairs.items()))
                message = (
                    f"{value!r} in {column!r} was never learnt, so has no say, but {known!r} was"
                )
                warnings.warn(
                    f"{message}; write them alike, or give text=[{column!r}]", stacklevel=3
                )
        return answers

    def _unseen(self, X: Any, whole: bool = False) -> Unseen:
        """Of the first few thousand rows, unless `whole`."""
        with self._engine.lock:
            chunks = self._read(X, self._engine.active_columns).chunks()
            return Unseen(self._engine.state.encoder, chunks if whole else islice(chunks, 1))

    @abc.abstractmethod
    def _rank(self) -> Ranking: ...

    @abc.abstractmethod
    def _explain(self, x: Record) -> Explanation:
        """Account for the record last scored."""

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        """River's own would follow references into the compiler."""
        with self._engine.lock:
            return sum(array.nbytes for _, array in flatten(self._engine.state.learnt()))

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"costs"}

    @property
    def costs(self) -> Costs:
        """What it costs to miss each class. It moves decisions, never probabilities."""
        return self._engine.costs

    @costs.setter
    def costs(self, costs: Costs) -> None:
        with self._engine.lock:
            if message := misnamed_cost(costs := check_costs(costs), self._engine.classes):
                raise InputError(message)
            self._engine.set_costs(costs)

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn that the record `x` has the label `y`.

        With the weight `w=2` it counts twice, and with `w=0` not at all.
        """
        if type(w) is not float or w != 1:
            w = check_weight(w)
        if not w:
            return
        if self._early is not None:
            try:
                self._teach([x], [check_label(y)], w, UNANSWERED)
            except RecordError as error:
                raise InputError(error.reason) from None
            return
        engine = self._engine
        if type(x) is dict and len(x) > engine.most_keys:
            engine.check_width(len(x))
        with engine.lock:
            try:
                place = engine.classes[y]
            except (KeyError, TypeError):
                place = engine.class_for(x, y)
            if status := engine.attempt(x, None, place, w, None):
                engine.retry(status, x, None, place, w, None)

    def unlearn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Take back `learn_one(x, y, w)`. No count goes below zero."""
        engine, label, weight = self._engine, check_label(y), check_weight(w)
        with engine.lock:
            if label not in engine.classes:
                raise InputError(f"the label {label!r} was never learnt, so cannot be unlearnt")
            engine.run_record(x, engine.classes[label], -weight)
            self._early = None

    def predict_proba_one(self, x: Record, **kwargs: Any) -> dict[Any, float]:
        """`{class: probability}` for the record `x`, in the order in which classes were taught."""
        engine = self._engine
        answer: dict[Any, float] = {}
        with engine.lock:
            keys = engine.keys_to_read(x) if type(x) is dict and len(x) > _WIDE else None
            if status := engine.attempt(x, keys, 0, 0.0, answer):
                engine.retry(status, x, keys, 0, 0.0, answer)
        return answer

    def predict_one(self, x: Record, **kwargs: Any) -> Any:
        """The likeliest class for `x`, allowing for `costs`, or None before any was taught.

        A tie goes to the class that was taught first.
        """
        with self._engine.lock:
            classes = list(self.predict_proba_one(x))
            return classes[self._engine.choice[0]] if classes else None

    def explain_one(self, x: Record) -> Explanation:
        """Each active feature's share of each class's score: `{feature: {class: share}}`."""
        with self._engine.lock:
            self.predict_proba_one(x)
            return self._explain(flattened(x, self._engine.roles.ignore))

    def prepare_many(self, X: Any) -> Prepared:
        """Read X, raising what `learn_many` would. This model's batch methods take the result."""
        engine = self._engine
        batch = read_batch(X, roles := engine.roles)
        engine.check_width(batch.width)
        return Prepared(X, batch, engine.chunks_of(batch), roles, self._token)

    def strange_columns(self, X: Any) -> list[Hashable]:
        """The active columns in which 20 rows or more of X have a category, all unknown."""
        with self._engine.lock:
            return self._unseen(X, whole=True).strange_columns()

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` for each row of X, which is a frame, a matrix or a list of dicts.

        `y` has a label for each row, and `w` is one weight or one for each row.
        """
        self._teach(X, y, w, UNANSWERED)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and then learn it. Returns a frame with a column for each class.

        A class not yet taught has probability 0. A row of weight 0 is only predicted, and
        needs no label.
        """
        return as_frame(self.answer_many(X, y, w), like=X)

    def predict_proba_many(self, X: Any) -> Any:
        """A frame of the same kind as X, with a column for each class, in sorted order."""
        return as_frame(self._predicted(X), like=X)

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row of X, as a column of X's own library."""
        return as_labels(self._predicted(X), like=X)

    def answer_many(self, X: Any, y: Any = None, w: Any = None) -> Answers:
        """For the rows of X: the arrays `proba` and `choices`, and the `classes` that they index.

        Given the labels `y`, and perhaps weights `w`, each row is learnt after it is answered.
        """
        if y is not None:
            return self._teach(X, y, w, IN_TURN)
        with self._engine.lock:  # Throughout, so that one subset answers for every row.
            engine = self._engine
            batch = self._read(X, engine.active_columns)
            if len(batch) and not batch.width and not engine.roles.counts:
                check_overlap(X, self.columns)
            return engine.run_batch(batch, Targets.unlabelled(len(batch)), FOR_THE_POPULATION)

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they were first taught."""
        with self._engine.lock:
            return list(self._engine.classes)

    @property
    def column_roles(self) -> dict[Hashable, str]:
        """How each known column is read.

        The roles are "number", "code" (whose numbers are categories too), "category", "time",
        "text", "tags" and "ignored".
        """
        with self._engine.lock:
            return self._engine.state.encoder.column_roles()

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that the model knows, active or not."""
        return [name for name, role in self.column_roles.items() if role != "ignored"]

    @property
    def numeric_columns(self) -> list[Hashable]:
        """The names of the columns that it reads as numbers."""
        return [name for name, role in self.column_roles.items() if role == "number"]

    @property
    def records(self) -> int:
        """How many records have been learnt."""
        return int(self._engine.state.clock["now"][0])

    @property
    def selected(self) -> list[Hashable]:
        """The names of the active features, best first. A token is named `column:token`."""
        with self._engine.lock:
            ranking = self._rank()
            return self._engine.state.encoder.feature_names(ranking.features[ranking.active])

    @property
    def active_count(self) -> int:
        """`len(selected)`, without the work of ranking and naming them."""
        with self._engine.lock:
            encoder = self._engine.state.encoder
            return int(
                (encoder.vocabulary.entries["standing"][encoder.features()] != DROPPED).sum()
            )

    @property
    def swaps(self) -> list[Swap]:
        """The latest 100 changes of the active subset, oldest first."""
        return []

    def estimate(self) -> Estimate | None:
        """None, since only `StreamingNB` keeps the records that an estimate needs."""
        return None

    def ranking(self) -> "pd.DataFrame":
        """Every feature with its χ², df and z, best first, and whether it is active."""
        import pandas as pd

        with self._engine.lock:
            columns = self._rank()._asdict()
            names = self._engine.state.encoder.feature_names(columns.pop("features"))
        return pd.DataFrame({"feature": pd.Series(names, dtype=object), **columns})

    def swap_history(self) -> "pd.DataFrame":
        """`swaps` as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.swaps, columns=Swap._fields)

    def _repr_html_(self) -> str:
        return notebook_summary(self._kind, self.records, len(self.classes), self.ranking())

    def to_bytes(self) -> bytes:
        """The bytes that `save` writes, which `nbstream.from_bytes` turns back into a model."""
        engine = self._engine
        with engine.lock:
            facts = {
                "options": self._get_params(),
                "classes": self.classes,
                "swaps": self.swaps,
                "metadata": self.metadata,
                "roles": {
                    "label_column": self.label_column,
                    "counts": engine.roles.counts,
                    "composes": engine.roles.composes,
                    "early": self._early,
                },
            }
            arrays = schema.to_arrays(self._kind, engine.state.learnt())
            return bytes(container.encode(self._kind, facts, arrays))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model so that `load` carries on exactly where it stopped."""
        content = self.to_bytes()
        with replacing(path, private=True) as file:
            file.write(content)

    @classmethod
    def _restore(cls, facts: dict[str, Any], arrays: dict[str, Any]) -> Self:
        model = cls(**{name: tupled(value) for name, value in facts["options"].items()})
        engine, classes = model._engine, dict.fromkeys(tupled(facts["classes"]))
        check_class_count(len(classes))
        learnt, kept = schema.from_arrays(cls._kind, arrays, len(classes)), facts["roles"]
        engine.roles = dataclasses.replace(
            engine.roles, counts=bool(kept["counts"]), composes=bool(kept["composes"])
        )
        model._engine = engine.restored(learnt, classes, tupled(facts["swaps"]))
        model.metadata = dict(facts.get("metadata", {}))
        model.label_column = kept["label_column"]
        model._early = kept["early"] and [(x, y, float(w)) for x, y, w in tupled(kept["early"])]
        encoder = model._engine.state.encoder
        encoder.feature_names(encoder.columns.live()["entry"])  # Every name must be readable.
        return model
