"""The migration of a model file from format 1 to format 2.

Format 1 named its arrays after the fields in memory. Its streaming model had one head, which is now
the recent head, and it kept a window and a reservoir, which together become the sample.
"""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from nbstream.arrays import Array, spans
from nbstream.counting.tables import RECENT, TABLES
from nbstream.encoding.bins import LARGEST
from nbstream.encoding.encoder import CODES, NUMBERS, UNDECIDED
from nbstream.encoding.vocabulary import BIN, CATEGORY, PAIRED, TEXT
from nbstream.inputs.values import is_decomposed
from nbstream.storage.schema import SCHEMAS
from nbstream.streaming.weights import POPULATION_HEAD, RECENT_HEAD, Weights

Arrays = Mapping[str, Array]

_HALF_LIFE = 250_000  # Of both lasting tables, in format 1.
_NUMERAL_STARTS = list(b"0123456789")
_RENAMED = {
    "columns.bins": "columns.bins.entry",
    "columns.table.inverse_sd": "columns.table.sharpness",
    "sample.used.window": "window.used.limit",
    "cusum.losses": "watch.losses",
    **{f"cusum.level.{name}": f"watch.level.{name}" for name in ("seen", "usual", "excess", "run")},
}


def migrate(
    kind: str, facts: dict[str, Any], old: Arrays
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The facts and arrays that format 2 would have."""
    sources = {field.name: _RENAMED.get(field.source, field.source) for field in SCHEMAS[kind]}
    new = {name: old[source] for name, source in sources.items() if source in old}
    new, swaps = new | _roles(old), []
    if kind == "StreamingNB":
        swaps, now = facts["history"][1], old["clock.now"]
        new |= _weights(old) | _sample(old) | {"model.counts": _with_pair_totals(old)}
        new["schedule.next_check"] = np.minimum(old["clock.next_check"], now + new["sample.window"])
        new["schedule.run"] = new["schedule.changed_at"] = np.zeros(1, np.int64)
        for name in "replays_due", "replay_phase", "recency_gain":
            new[f"optimizer.{name}"] = np.zeros(1)
    roles: dict[str, Any] = {
        "label_column": None,
        "counts": False,
        "composes": not _has_decomposed_names(old),
        "early": None if facts["classes"] else [],
    }
    kept = {"options": facts["options"], "classes": facts["classes"]}
    return kept | {"swaps": swaps, "roles": roles}, new


def _roles(old: Arrays) -> dict[str, Array]:
    """Roles under which each column is read as it was learnt: with no times, and no n-grams."""
    kinds, names = old["vocabulary.entries.kind"], old["vocabulary.names"]
    categories = np.flatnonzero((kinds == CATEGORY) & (old["vocabulary.entries.name_size"] > 0))
    is_numeral = np.isin(names[old["vocabulary.entries.name_start"][categories]], _NUMERAL_STARTS)
    has_codes = old["columns.table.marked"] & ~old["columns.table.parts"].any(1)
    has_codes[old["vocabulary.entries.column"][categories[is_numeral]]] = True
    roles = np.where(old["columns.table.bins"] > 0, NUMBERS, np.where(has_codes, CODES, UNDECIDED))
    roles[old["vocabulary.entries.standing"][old["columns.table.entry"]] == TEXT] = UNDECIDED
    return {
        "model.column.role": roles.astype(np.uint8),
        "model.column.source": np.zeros(len(roles), np.uint64),
        "model.column.next_trial": np.full(len(roles), np.iinfo(np.int64).max),
        "model.missing": np.zeros(0, np.uint64),
    }


def _has_decomposed_names(old: Arrays) -> bool:
    """Format 1 took a category from Python as it came, and such a one must still be found."""
    is_category = old["vocabulary.entries.kind"] == CATEGORY
    starts, sizes = (
        old[f"vocabulary.entries.name_{own}"][is_category] for own in ("start", "size")
    )
    text = old["vocabulary.names"][spans(starts, sizes)].tobytes().decode(errors="ignore")
    return is_decomposed(text) and not unicodedata.is_normalized("NFC", text)


def _with_pair_totals(old: Arrays) -> Array:
    """A pair's column now holds the sum of its values' counts."""
    counts = old["tables.counts"].copy()
    values = np.flatnonzero(old["vocabulary.entries.kind"] == PAIRED)
    np.add.at(counts, old["vocabulary.entries.feature"][values], counts[values])
    return counts


def _weights(old: Arrays) -> dict[str, Array]:
    """The old head becomes the recent head, and without its recent tables the population head.

    A recent table is a noisy copy of its lasting one, which therefore takes over its weight.
    """
    linear = Weights.fresh().linear
    linear.weights[RECENT_HEAD] = old["weights.shared"][0]
    linear.covariance[RECENT_HEAD] = old["weights.doubt"][0]
    offsets = old["weights.offsets"][:, None].repeat(2, axis=1)
    slopes = old["weights.slopes"][:, None].repeat(2, axis=1)
    biases = old["weights.biases"][:, None].repeat(2, axis=1)
    is_used = linear.prior_variance[POPULATION_HEAD] > 0
    linear.weights[POPULATION_HEAD] = linear.weights[RECENT_HEAD] * is_used
    linear.weights[POPULATION_HEAD, :RECENT] += linear.weights[RECENT_HEAD, RECENT:TABLES]
    offsets[:, POPULATION_HEAD, 0, :RECENT] += offsets[:, POPULATION_HEAD, 0, RECENT:]
    offsets[:, POPULATION_HEAD, :, RECENT:] = 0
    return {
        "model.weights": linear.weights,
        "model.offsets": offsets[:, :, 0],
        "model.slopes": slopes[..., 0],
        "model.biases": biases[..., 0],
        "optimizer.covariance": linear.covariance,
        "optimizer.offset_squares": offsets[:, :, 1],
        "optimizer.slope_squares": slopes[..., 1],
        "optimizer.bias_squares": biases[..., 1],
    }


def _typical_numbers(old: Arrays) -> Array:
    """entry: a number that lies in its bin, since format 1 did not keep the records' own."""
    highs, counts = old["columns.table.edges"], old["columns.bins.count"]
    lows = np.nextafter(np.column_stack([np.full(len(highs), -np.inf), highs[:, :-1]]), np.inf)
    means = old["columns.bins.total"] / counts.clip(1)
    means = np.where(counts > 0, means, old["columns.table.mean"][:, None])
    in_use = np.arange(highs.shape[1]) < old["columns.table.bins"][:, None]
    numbers = np.zeros(len(old["vocabulary.entries.kind"]))
    numbers[old["columns.bins.entry"][in_use]] = means.clip(lows, highs)[in_use]
    return numbers.clip(-LARGEST, LARGEST)


def _sample(old: Arrays) -> dict[str, Array]:
    def joined(name: str) -> Array:
        return np.concatenate([old[f"window.{name}"], old[f"reservoir.{name}"]])

    order = joined("rows.time").argsort(kind="stable")
    label, weight, time, residual, fingerprint, size = (
        joined(f"rows.{name}")[order]
        for name in ("label", "weight", "time", "wrongness", "fingerprint", "size")
    )
    held_out = order >= len(old["window.rows.time"])
    starts = joined("rows.start")[order] + held_out * len(old["window.entries"])
    entries = joined("entries")[spans(starts, size)]
    faded = weight * 0.5 ** ((old["clock.now"] - 1 - time) / _HALF_LIFE)
    counted = np.zeros((len(order), 4))
    counted[:, :2] = np.column_stack([faded, faded * residual]) * old["tables.unit"][:2]
    proba = joined("proba")[order]
    proba[held_out] = -1  # The reservoir kept no answers.
    return {
        "sample.thin_at": len(order) + old["window.used.limit"],
        "sample.class_weights": np.bincount(label, weight, proba.shape[1]).astype(float),
        "sample.label": label.astype(np.int16),
        "sample.weight": weight,
        "sample.time": time,
        "sample.held_out": held_out,
        "sample.fingerprint": fingerprint,
        "sample.residual": np.ones(len(order), np.float32),  # So that each is replayed.
        "sample.counted": counted.astype(np.float32),
        "sample.proba": proba,
        "sample.size": size.astype(np.int32),
        "sample.entries": entries,
        "sample.numbers": _typical_numbers(old)[
            entries[old["vocabulary.entries.kind"][entries] == BIN]
        ],
    }
