"""The model that a command's options describe."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from nbstream.cli.terminal import listed
from nbstream.errors import InputError
from nbstream.io.labels import Labels
from nbstream.models.classifier import Classifier
from nbstream.models.loading import load
from nbstream.models.naive_bayes import NaiveBayes
from nbstream.models.streaming import StreamingNB


class Recipe(NamedTuple):
    """None stands for an option that was not given."""

    text: list[str] | None = None
    categorical: list[str] | None = None
    textbook: bool = False
    alpha: float | None = None
    selection: str | None = None
    balanced: bool = False
    cost: list[str] | None = None
    pair: list[str] | None = None

    def _options(self) -> dict[str, Any]:
        given = {
            name: getattr(self, name) for name in ("text", "categorical", "alpha", "selection")
        }
        given["pairs"] = self.pair and [tuple(pair.split(",")) for pair in self.pair]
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
        return self.priced((NaiveBayes if self.textbook else StreamingNB)(**self._options()))

    def resume(self, model: Classifier, source: object) -> Classifier:
        """A saved model keeps its options, except its costs, so refuse any that would differ."""
        asked = [("--textbook", isinstance(model, NaiveBayes) or not self.textbook)]
        for option, value in self._options().items():
            kept = getattr(model, option, ())
            if isinstance(value, list):
                asked += [(f"--{option} {name}", name in (kept or ())) for name in value]
            else:
                asked.append((f"--{option} {getattr(self, option)}", value == kept))
        for option in (option for option, agrees in asked if not agrees):
            raise InputError(
                f"{source} was not trained with {option}; leave it out, or start a new model"
            )
        return self.priced(model)

    def open(self, path: Path | None) -> Classifier:
        return self.resume(load(path), path) if path and path.exists() else self.build()

    def priced(self, model: Classifier) -> Classifier:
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
