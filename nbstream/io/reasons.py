"""Why each row got its answer, as columns for `predict --explain`."""

from typing import Any

import pyarrow as pa

from nbstream.io.writers import inert
from nbstream.models.classifier import Classifier
from nbstream.models.engines.base import Answers
from nbstream.models.reasons import reasons_for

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
        by_class = dict(zip(answers.classes, proba.tolist(), strict=True))
        found = reasons_for(model, x, by_class, answers.classes[choice], _SHOWN)
        row = found._asdict() | {"against": inert(found.against)}
        for n, (_, words, share) in enumerate(found.strongest, 1):
            row |= {f"reason_{n}": inert(words), f"share_{n}": share}
        rows.append(row)
    return dict(zip(_SCHEMA.names, pa.Table.from_pylist(rows, _SCHEMA).columns, strict=True))
