"""What `StreamingNB` and `NaiveBayes` have in common: every method that users call."""

import abc
import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

from river import base

from nbstream.arrays import flatten
from nbstream.atomic import replacing
from nbstream.counting.scorecard import Scorecard
from nbstream.counting.support import strange_columns
from nbstream.counting.workspace import FOR_THE_POPULATION, UNANSWERED
from nbstream.encoding.encoder import Encoder
from nbstream.encoding.vocabulary import DROPPED
from nbstream.errors import InputError
from nbstream.inputs.records import Record
from nbstream.inputs.values import tupled
from nbstream.models import options
from nbstream.models.batches import Prepared, as_frame, as_labels, read_batch
from nbstream.models.engine import Answers, Engine
from nbstream.models.inspection import Explanation, Ranking
from nbstream.models.labels import (
    Costs,
    Targets,
    check_class_count,
    check_costs,
    check_label,
    check_targets,
    check_weight,
)
from nbstream.models.overview import Overview, notebook_summary, strongest_values
from nbstream.selection.selector import Swap
from nbstream.storage import container, schema
from nbstream.streaming.estimates import Estimate

if TYPE_CHECKING:
    import pandas as pd

_WIDE = 64  # With more keys than this, picking out the active ones can pay.


class Classifier(base.Classifier):
    """A subclass calls `_begin`, and then sets `_engine`."""

    _kind: str  # Its name in a model file.
    _engine: Engine[Any]

    def _begin(self, text: options.Names, categorical: options.Names, max_values: int) -> Encoder:
        self.metadata: dict[str, Any] = {}  # An application's own plain data, saved with the model.
        self.text = options.names(text, "text")
        self.categorical = options.names(categorical, "categorical")
        self.max_values = options.whole(max_values, "max_values", 200, 10**9)
        self._marks = options.marks(self.text, self.categorical)
        return Encoder.fresh(self._marks, self.max_values)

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
            self._engine.set_costs(check_costs(costs))

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn one record. With `w=2` it counts twice, and with `w=0` not at all."""
        if type(w) is not float or w != 1:
            w = check_weight(w)
        if not w:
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

    def predict_proba_one(self, x: Record, **kwargs: Any) -> dict[Any, float]:
        """The probability of each class taught so far, in the order in which they were taught."""
        engine = self._engine
        answer: dict[Any, float] = {}
        with engine.lock:
            keys = engine.keys_to_read(x) if type(x) is dict and len(x) > _WIDE else None
            if status := engine.attempt(x, keys, 0, 0.0, answer):
                engine.retry(status, x, keys, 0, 0.0, answer)
        return answer

    def predict_one(self, x: Record, **kwargs: Any) -> Any:
        """The likeliest class, allowing for `costs`. A tie goes to the one taught first."""
        with self._engine.lock:
            classes = list(self.predict_proba_one(x))
            return classes[self._engine.choice[0]] if classes else None

    def explain_one(self, x: Record) -> Explanation:
        """Each active feature's share of each class's score: `{feature: {class: share}}`."""
        with self._engine.lock:
            self.predict_proba_one(x)
            return self._explain(x)

    def prepare_many(self, X: Any) -> Prepared:
        """Read X, raising what `learn_many` would. This model's batch methods take the result."""
        batch = read_batch(X, self._engine.spelled)
        self._engine.check_width(batch.width)
        return Prepared(batch, self._engine.chunks_of(batch), self._engine.spelled)

    def strange_columns(self, X: Any) -> list[Hashable]:
        """The active columns in which 20 rows or more have a category, and none was ever learnt."""
        with self._engine.lock:
            batch = read_batch(X, self._engine.spelled, self._engine.active_columns)
            return strange_columns(self._engine.state.encoder, batch)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` for each row of a frame, an array or a list of dicts."""
        batch = read_batch(X, self._engine.spelled)
        self._engine.run_batch(batch, check_targets(y, w, len(batch)), UNANSWERED)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and then learn it. Returns a frame with a column for each class.

        A class not yet taught has probability 0. A row of weight 0 is only predicted, and
        needs no label.
        """
        return as_frame(self.answer_many(X, y, w), like=X)

    def predict_proba_many(self, X: Any) -> Any:
        """A frame like X, with a column for each class."""
        return as_frame(self.answer_many(X), like=X)

    def predict_many(self, X: Any) -> Any:
        """`predict_one` for each row."""
        return as_labels(self.answer_many(X), like=X)

    def answer_many(self, X: Any, y: Any = None, w: Any = None) -> Answers:
        """Probabilities and decisions as arrays. Given `y`, each row is then learnt."""
        engine = self._engine
        if y is not None:
            batch = read_batch(X, engine.spelled)
            return engine.run_batch(batch, check_targets(y, w, len(batch)))
        with engine.lock:  # Throughout, so that one subset answers for every row.
            batch = read_batch(X, engine.spelled, engine.active_columns)
            return engine.run_batch(batch, Targets.unlabelled(len(batch)), FOR_THE_POPULATION)

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they were first taught."""
        with self._engine.lock:
            return list(self._engine.classes)

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that the model knows, active or not."""
        with self._engine.lock:
            encoder = self._engine.state.encoder
            table = encoder.columns.live()
            return encoder.feature_names(table["entry"][~table["parts"].any(1)])

    @property
    def numeric_columns(self) -> list[Hashable]:
        """Those in which it has seen a number."""
        with self._engine.lock:
            encoder = self._engine.state.encoder
            table = encoder.columns.live()
            return encoder.feature_names(table["entry"][table["bins"] > 0])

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

    def overview(self, card: Scorecard | None = None, since: int = 0) -> Overview:
        """What a report shows. `card` scores a run that began after `since` records."""
        with self._engine.lock:
            strongest = strongest_values(self._engine.state, self.classes)
            return Overview(
                self._kind, self.records, self.classes, self.ranking(), strongest, card=card
            )

    def _repr_html_(self) -> str:
        return notebook_summary(self._kind, self.records, len(self.classes), self.ranking())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        engine = self._engine
        with engine.lock:
            facts = {
                "options": self._get_params(),
                "classes": self.classes,
                "swaps": self.swaps,
                "metadata": self.metadata,
            }
            arrays = schema.to_arrays(self._kind, engine.state.learnt())
            return bytes(container.encode(self._kind, facts, arrays))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model so that `load` carries on exactly where it stopped."""
        content = self.to_bytes()
        with replacing(path) as file:
            file.write(content)

    @classmethod
    def _restore(cls, facts: dict[str, Any], arrays: dict[str, Any]) -> Self:
        model = cls(**{name: tupled(value) for name, value in facts["options"].items()})
        engine, classes = model._engine, dict.fromkeys(tupled(facts["classes"]))
        check_class_count(len(classes))
        learnt = schema.from_arrays(cls._kind, arrays, len(classes))
        model._engine = engine.restored(learnt, classes, tupled(facts["swaps"]))
        model.metadata = dict(facts.get("metadata", {}))
        encoder = model._engine.state.encoder
        encoder.feature_names(encoder.columns.live()["entry"])  # Every name must be readable.
        return model
