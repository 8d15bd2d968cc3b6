"""The model that a command's options describe."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nbstream.cli.terminal import listed
from nbstream.errors import InputError
from nbstream.inputs.nested import ancestors, is_within
from nbstream.io.labels import Labels
from nbstream.io.readers import Hints
from nbstream.models import options as checked
from nbstream.models.classifier import Classifier
from nbstream.models.loading import load
from nbstream.models.naive_bayes import NaiveBayes
from nbstream.models.streaming import StreamingNB

# For each option about columns, the roles that a saved model may already have given the column.
_AGREEING_ROLES = {
    "text": ["text"],
    "categorical": ["code", "category"],
    "chars": ["code", "category", "text"],
    "time": ["time"],
    "numeric": ["number"],
    "ignore": ["ignored"],
}


def _declare(model: Classifier, more: dict[str, Any]) -> None:
    """Add to a model's options about columns. They must agree with what it has learnt."""
    given = {option: getattr(model, option) for option in more}
    for option, own in checked.column_options(**more).items():
        if own and option == "time":
            given[option] = (given[option] or {}) | own
        elif own:
            given[option] = list(dict.fromkeys([*(given[option] or ()), *own]))
    old = model._engine.roles
    model._engine.declare(checked.roles(given, counts=old.counts, composes=old.composes))
    vars(model).update(given)


class ModelOptions(NamedTuple):
    """The options of these names. None stands for one that was not given."""

    label: str | None = None
    label_case: str | None = None
    text: list[str] | None = None
    categorical: list[str] | None = None
    chars: list[str] | None = None
    time: list[str] | None = None
    numeric: list[str] | None = None
    ignore: list[str] | None = None
    missing: list[str] | None = None
    textbook: bool = False
    alpha: float | None = None
    selection: str | None = None
    balanced: bool = False
    cost: list[str] | None = None
    pair: list[str] | None = None

    def about_columns(self) -> dict[str, Any]:
        """As a model takes them."""
        given = {name: getattr(self, name) for name in (*_AGREEING_ROLES, "missing")}
        times = (own.partition("=") for own in self.time or ())
        return given | {"time": {name: format or None for name, _, format in times} or None}

    def features_named(self) -> list[str]:
        """The columns that an option says how to use."""
        given = self.about_columns()
        named = [
            name for option in _AGREEING_ROLES.keys() - {"ignore"} for name in given[option] or ()
        ]
        return sorted(named) + [name for pair in self.pair or () for name in pair.split(",")]

    def _about_learning(self) -> dict[str, Any]:
        pairs = [tuple(pair.split(",")) for pair in self.pair or ()] or None
        given = {"alpha": self.alpha, "selection": self.selection, "pairs": pairs}
        return {
            name: None if value == "none" else value
            for name, value in given.items()
            if value is not None
        }

    def build(self) -> Classifier:
        if self.alpha is not None and not self.textbook:
            raise InputError("--alpha is for the textbook model; add --textbook")
        if (self.selection or self.pair) and self.textbook:
            raise InputError("the textbook model has no --selection and no --pair")
        kind = NaiveBayes if self.textbook else StreamingNB
        model = kind(**self.about_columns(), **self._about_learning())
        model.label_column = self.label
        return self._with_costs(model)

    def _conflicts(self, model: Classifier) -> Iterator[str]:
        if self.textbook and not isinstance(model, NaiveBayes):
            yield "--textbook"
        for option, value in self._about_learning().items():
            kept = getattr(model, option, ())
            if option == "pairs":
                yield from (f"--pair {','.join(own)}" for own in value if own not in (kept or ()))
            elif value != kept:
                yield f"--{option} {getattr(self, option)}"
        given, roles = self.about_columns(), model.column_roles
        for option, agreeing in _AGREEING_ROLES.items():
            for name in set(given[option] or ()).difference(getattr(model, option) or ()):
                # A part of a time is no column of its own, but it has been learnt all the same.
                is_part = any(roles.get(own) == "time" for own in ancestors(name))
                learnt = {role for own, role in roles.items() if is_within(own, [name])}
                if is_part or not learnt.issubset(agreeing):
                    yield f"--{option} {name}"

    def resume(self, model: Classifier, source: object) -> Classifier:
        """A saved model keeps its options, except its costs, so refuse any that would differ."""
        if self.label and model.label_column not in (None, self.label):
            raise InputError(
                f"{source} was trained with --label {model.label_column}; give that, or start a "
                "new model"
            )
        if self.label in model.columns:
            raise InputError(f"{source} has {self.label!r} as a feature, so it cannot be the label")
        for option in self._conflicts(model):
            raise InputError(
                f"{source} was not trained with {option}; leave it out, or start a new model"
            )
        if any((given := self.about_columns()).values()):
            _declare(model, given)
        model.label_column = self.label or model.label_column
        return self._with_costs(model)

    def open(self, path: Path | None) -> Classifier:
        return self.resume(load(path), path) if path and path.exists() else self.build()

    def hints(self, model: Classifier | None = None) -> Hints:
        """What a reader must know, from a model that has taken these options or else from them."""
        given = {
            name: getattr(model, name, own) or () for name, own in self.about_columns().items()
        }
        roles = model.column_roles if model else {}
        strings = {name for name, role in roles.items() if role in ("code", "text", "tags")}
        ignored = frozenset(given["ignore"])
        return Hints(
            strings.union(*(given[option] for option in ("text", "categorical", "chars", "time"))),
            {*given["numeric"], *(name for name, role in roles.items() if role == "number")},
            {name for name, role in roles.items() if role == "category"},
            given["missing"],
            ignored,
            lambda name: not is_within(name, ignored),
        )

    def _with_costs(self, model: Classifier) -> Classifier:
        if self.balanced and self.cost:
            raise InputError("give --balanced or --cost, not both")
        costs: dict[Hashable, float] = {}
        for given in self.cost or ():
            label, _, cost = given.rpartition("=")
            try:
                costs |= dict.fromkeys(Labels.spellings(label), float(cost if label else ""))
            except ValueError:
                raise InputError(f"--cost must look like CLASS=NUMBER, not {given!r}") from None
        model.costs = "balanced" if self.balanced else costs or model.costs
        return model

    def check_costs(self, classes: list[Hashable]) -> None:
        """Once the classes are known: a cost for none of them is a slip."""
        for label in (given.rpartition("=")[0] for given in self.cost or ()):
            if set(Labels.spellings(label)).isdisjoint(classes):
                raise InputError(f"--cost names {label!r}, but the classes are {listed(classes)}")
