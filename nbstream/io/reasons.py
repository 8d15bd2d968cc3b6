"""Why each row got its answer, as columns for `predict --explain`."""

from typing import Any

import pyarrow as pa

from nbstream.io.writers import inert
from nbstream.models.classifier import Classifier
from nbstream.models.engine import Answers

_SHOWN = 3
_SCHEMA = pa.schema(
    [
        ("against", pa.string()),
        ("score", pa.float64()),
        *(
            field
            for n in range(1, _SHOWN + 1)
            for field in ((f"reason_{n}", pa.string()), (f"share_{n}", pa.float64()))
        ),
        ("other_shares", pa.float64()),
        ("baseline", pa.float64()),
    ]
)


def reasons(model: Classifier, X: Any, answers: Answers) -> dict[str, Any]:
    """`score` is the log-odds of the answer against the runner-up. The last columns sum to it."""
    rows = []
    records = X if isinstance(X, list) else X.to_pylist()
    for x, proba, choice in zip(records, answers.proba, answers.choices.tolist(), strict=True):
        rival = next(
            (at for at in (-proba).argsort(kind="stable").tolist() if at != choice), choice
        )
        answer, against, explanation = (
            answers.classes[choice],
            answers.classes[rival],
            model.explain_one(x),
        )
        shares = {name: own[answer] - own[against] for name, own in explanation.items()}
        baseline = explanation.baseline[answer] - explanation.baseline[against]
        row = {
            "against": inert(against),
            "score": baseline + sum(shares.values()),
            "baseline": baseline,
        }
        for n, name in enumerate(sorted(shares, key=lambda name: -abs(shares[name]))[:_SHOWN], 1):
            row |= {f"reason_{n}": inert(explanation.words[name]), f"share_{n}": shares.pop(name)}
        rows.append(row | {"other_shares": float(sum(shares.values()))})
    return dict(zip(_SCHEMA.names, pa.Table.from_pylist(rows, _SCHEMA).columns, strict=True))
