"""`StreamingNB`, the classifier that keeps choosing its own features."""

import numbers
import os
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from nbstream.arrays import Array
from nbstream.atomic import replacing
from nbstream.counting import soundness
from nbstream.counting.state import Learnt
from nbstream.encoding.cells import Marks
from nbstream.encoding.records import Record
from nbstream.encoding.values import storable, tupled
from nbstream.errors import InputError, ModelFileError
from nbstream.models import file_format, inspection
from nbstream.models.batches import as_frame, as_labels, read_batch
from nbstream.models.engine import Engine, start
from nbstream.models.labels import Targets, check_label, check_targets, check_weight
from nbstream.selection.selector import Swap

if TYPE_CHECKING:
    import pandas as pd

Names = Iterable[Hashable] | str | None
_WIDE = 64  # With more keys than this, picking out the active ones can pay.


def _names(names: Names, option: str) -> list[Hashable] | None:
    if names is None:
        return None
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    return [storable(name, f"a name in {option}") for name in listed]


def _whole(value: Any, option: str, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{option} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


class StreamingNB(base.Classifier):
    """A weighted Naive Bayes that learns a record at a time and re-selects its features.

    Strings and bools are categories, numbers are binned, and None, NaN, "" and an absent key
    all mean missing. Any number of threads may predict while one learns.

    Parameters
    ----------
    text
        Columns whose every token is a feature.
    categorical
        Columns whose numbers are ids, not quantities.
    selection
        "pelt" to keep choosing features, or None to use them all.
    window
        How many recent records χ² is computed on.
    max_values
        The most categories, bins and tokens to remember. Past it, rare ones are forgotten.
    seed
        Decides which records are held out to judge subsets.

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

    def __init__(
        self,
        text: Names = None,
        categorical: Names = None,
        selection: str | None = "pelt",
        window: int = 4000,
        max_values: int = 500_000,
        seed: int | None = 0,
    ) -> None:
        if selection not in ("pelt", None):
            raise InputError(f'selection must be "pelt" or None, not {selection!r}')
        self.text = _names(text, "text")
        self.categorical = _names(categorical, "categorical")
        self.selection = selection
        self.window = _whole(window, "window", 16, 10**8)
        self.max_values = _whole(max_values, "max_values", 200, 10**9)
        self.seed = seed if seed is None else _whole(seed, "seed", -(2**63), 2**64 - 1)
        marks = Marks(tuple(self.text or ()), tuple(self.categorical or ()))
        for name in set(marks.text) & set(marks.categorical):
            raise InputError(f"{name!r} cannot be both text and categorical")
        seed = int.from_bytes(os.urandom(8)) if self.seed is None else self.seed
        learnt = start(marks, selection is not None, self.window, self.max_values, seed)
        self._engine = Engine(learnt, marks)

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"window": 32}

    def learn_one(self, x: Record, y: Any, w: float = 1.0) -> None:
        """Learn one record. With `w=2` it counts twice, and with `w=0` not at all."""
        if type(w) is not float or w != 1:
            w = check_weight(w)
        if w:
            self._engine.learn(x, y, w)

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
        with engine.lock:
            if type(x) is dict and len(x) > _WIDE:
                active = engine.active_columns()
                if active is not None and len(active) < len(x):
                    x = {name: x[name] for name in active if name in x}
            engine.run_record(x, 0, 0.0)
            return dict(zip(engine.classes, engine.proba.tolist()))  # noqa: B905 (it is slower)

    def explain_one(self, x: Record) -> inspection.Explanation:
        """Each active feature's share of each class's score: `{feature: {class: share}}`."""
        with self._engine.lock:
            self.predict_proba_one(x)
            return inspection.explain(self._engine.state, self.classes)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` for each row of a pandas, polars or Arrow frame, or a list of dicts."""
        self._learn_many(X, y, w)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and then learn it. Returns a frame with a column for each class.

        A class not yet taught has probability 0. A row of weight 0 is only predicted, and
        needs no label.
        """
        return as_frame(*self._learn_many(X, y, w), like=X)

    def predict_proba_many(self, X: Any) -> Any:
        """A frame like X, with a column for each class."""
        return as_frame(*self._predict_many(X), like=X)

    def predict_many(self, X: Any) -> Any:
        """The likeliest class of each row. A tie goes to the class that was taught first."""
        return as_labels(*self._predict_many(X), like=X)

    def _learn_many(self, X: Any, y: Any, w: Any) -> tuple[Array, list[Hashable]]:
        batch = read_batch(X, self._engine.spelled)
        return self._engine.run_batch(batch, check_targets(y, w, len(batch)))

    def _predict_many(self, X: Any) -> tuple[Array, list[Hashable]]:
        engine = self._engine
        with engine.lock:  # Throughout, so that one subset answers for every row.
            batch = read_batch(X, engine.spelled, engine.active_columns())
            unlabelled = Targets([None], np.zeros(len(batch), np.int64), np.zeros(len(batch)))
            return engine.run_batch(batch, unlabelled)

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
            return encoder.feature_names(encoder.columns.live()["entry"])

    @property
    def records(self) -> int:
        """How many records have been learnt."""
        return int(self._engine.state.clock["now"][0])

    @property
    def selected(self) -> list[Hashable]:
        """The names of the active features, best first. A token is named `column:token`."""
        with self._engine.lock:
            ranking = inspection.rank(self._engine.state)
            return self._engine.state.encoder.feature_names(ranking.features[ranking.active])

    @property
    def swaps(self) -> list[Swap]:
        """The latest 100 changes of the active subset, oldest first."""
        with self._engine.lock:
            return list(self._engine.selector.swaps)

    def ranking(self) -> "pd.DataFrame":
        """Every feature with its χ², df and z on the current window, and whether it is active."""
        import pandas as pd

        with self._engine.lock:
            columns = inspection.rank(self._engine.state)._asdict()
            names = self._engine.state.encoder.feature_names(columns.pop("features"))
        return pd.DataFrame({"feature": pd.Series(names, dtype=object), **columns})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model so that `load` carries on exactly where it stopped."""
        engine = self._engine
        with engine.lock:
            facts = {
                "options": self._get_params(),
                "classes": self.classes,
                "swaps": [swap._asdict() for swap in engine.selector.swaps],
            }
            content = file_format.encode("StreamingNB", facts, engine.state.learnt().arrays())
        with replacing(path) as file:
            file.write(content)


def _restore(content: bytes) -> StreamingNB:
    kind, facts, arrays = file_format.decode(content)
    if kind != "StreamingNB":
        raise ModelFileError(f"it holds a {kind!r:.40}, which this release does not know")
    with file_format.expecting_sound_content():
        model = StreamingNB(**{name: tupled(value) for name, value in facts["options"].items()})
        classes = dict.fromkeys(tupled(facts["classes"]))
        swaps = [Swap(**{k: tupled(v) for k, v in swap.items()}) for swap in facts["swaps"]]
        learnt = Learnt.from_arrays(arrays)
        soundness.check(learnt, len(classes))
    model._engine = Engine(learnt, model._engine.marks, classes, swaps)
    return model


def load(path: str | os.PathLike[str]) -> StreamingNB:
    """Open a file written by `save`. Nothing in it is ever run as code."""
    try:
        return _restore(file_format.read(path))
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from None
