"""The streaming model's score and updates in plain NumPy, as docs/method.md gives them.

It works on the arrays of a model file, and states every constant itself.
"""

from types import SimpleNamespace

import numpy as np
from scipy.special import softmax

from nbstream.encoding.vocabulary import BIN, DROPPED, PAIRED, TOKEN
from nbstream.inputs.hashing import mix, uniform

POPULATION, RECENT, BLEND = range(3)
TABLES_USED = np.array([[1, 1, 0, 0], [1, 1, 1, 1]])
PRIOR_VARIANCE = [
    [0.1, 0.1, 0, 0, 0.1, 0, 0.3, 0.3],
    [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3],
    [0.1, 0.1, 0.1, 0.1, 0.003, 0.003, 0.003, 0.1],
]
PROCESS_NOISE = [1e-6, 1e-6, 5e-5]


def draw(first, second):
    with np.errstate(over="ignore"):
        return uniform(mix(first, second))


def row_of(m, place):
    """A row of the sample: its entries, and the number of each that is a bin."""
    ends = m["sample.size"].cumsum()
    own = slice(ends[place] - m["sample.size"][place], ends[place])
    numbers = np.zeros(len(m["sample.entries"]))
    numbers[m["model.entry.kind"][m["sample.entries"]] == BIN] = m["sample.numbers"]
    return m["sample.entries"][own], numbers[own]


def column_entries(m, entries):
    return np.flatnonzero(m["model.entry.kind"] == 0)[m["model.entry.column"][entries]]


def count(m, entries, label, amounts):
    pairs = column_entries(m, entries[m["model.entry.kind"][entries] == PAIRED])
    np.add.at(m["model.counts"][:, label], np.concatenate([entries, pairs]), amounts)
    m["model.class_totals"][label] += amounts
    m["model.counts"][m["model.counts"] < 1e-6] = 0  # Rounding errors.


def shares_of(totals):
    return (totals + 0.5) / (totals + 0.5).sum(-2, keepdims=True)


def score(m, entries, numbers):
    """Each head's inputs and probabilities, and the inputs of a blend."""
    counts, kinds = m["model.counts"] / m["model.units"], m["model.entry.kind"][entries]
    features = np.where(kinds == TOKEN, entries, column_entries(m, entries))
    is_active = (counts[entries, :, 0].sum(1) > 0) & (
        m["model.entry.standing"][features] != DROPPED
    )
    entries, numbers, kinds = entries[is_active], numbers[is_active], kinds[is_active]
    columns, n = m["model.entry.column"][entries], counts[entries]  # n is term × class × table

    priors = shares_of(m["model.class_totals"] / m["model.units"])
    is_pair = (kinds == PAIRED)[:, None, None]
    shares = np.where(is_pair, shares_of(counts[column_entries(m, entries)]), priors)
    a = 1.5 / len(priors)
    evidence = np.log((n + a) / (n.sum(1, keepdims=True) * shares + a))
    damping = np.bincount(columns)[columns] ** -0.5
    evidence = (evidence - evidence[:, :1]) * damping[:, None, None]
    z = (numbers - m["model.column.mean"][columns]) * m["model.column.inverse_sd"][columns]
    z = z.clip(-3, 3) * (kinds == BIN)

    inputs, parts, log_prior = np.zeros((2, len(priors), 8)), [], np.log(priors[:, 0])
    inputs[RECENT, :, 5] = np.log(priors[:, 2]) - log_prior
    for head, own in enumerate(inputs):
        slopes, weights = m["model.slopes"][columns, head], m["model.weights"][head]
        own[:, :4], own[:, 4] = evidence.sum(0) * TABLES_USED[head], log_prior
        own[:, 6] = np.einsum("ict,it->c", evidence, m["model.offsets"][columns, head])
        own[:, 7] = z @ (slopes - slopes[:, :1])
        from_priors = own[:, 4:6] @ weights[4:6]
        bias = m["model.biases"][:, head, int(is_active.any())]
        parts += [
            own @ weights - from_priors,
            (from_priors if is_active.any() else log_prior) + bias,
        ]
    blended = np.column_stack([*parts, inputs[RECENT, :, :3], inputs[RECENT, :, 5]])
    proba = softmax([parts[0] + parts[1], parts[2] + parts[3], blended @ m["model.weights"][2]], 1)
    return SimpleNamespace(
        inputs=[*inputs, blended], proba=proba, evidence=evidence, columns=columns, z=z
    )


def newton(m, model, scored, label, weight):
    inputs, proba = scored.inputs[model], scored.proba[model]
    covariance, mean, top = m["optimizer.covariance"][model], proba @ inputs, proba.argmax()
    gradient, curvature = (mean - inputs[label]) * weight, inputs[top] - mean
    fisher = weight * proba[top] / max(1 - proba[top], 1e-9)
    direction = covariance @ curvature
    covariance -= np.outer(direction, direction) * fisher / (1 + fisher * curvature @ direction)
    noise = PROCESS_NOISE[model] / (1 + fisher * curvature @ curvature)
    covariance += np.diag(noise * (covariance.diagonal() < PRIOR_VARIANCE[model]))
    step = covariance @ gradient
    length = min(1, -0.5 * np.log(max(proba[label], 1e-9)) / max(gradient @ step, 1e-30))
    m["model.weights"][model] -= length * step


def adagrad(m, names, at, gradient, rate, common=0):
    weights, squares = m[f"model.{names[0]}"], m[f"optimizer.{names[1]}_squares"]
    squares[at] = 0.9995 * squares[at] + gradient**2
    weights[at] -= rate * (gradient - common) / np.sqrt(squares[at] + 1)


def update_head(m, head, scored, label, weight):
    errors = (scored.proba[head] - np.eye(len(scored.proba[head]))[label]) * weight
    columns = np.unique(scored.columns)
    adagrad(m, ("biases", "bias"), np.s_[:, head, min(len(columns), 1)], errors, 0.1)
    if not len(columns):
        return
    gradients = (scored.columns == columns[:, None]) @ (errors @ scored.evidence)
    damping, common = len(columns) ** -0.5, 0.85 * gradients.mean(0)
    rates = 0.2 * damping * TABLES_USED[head]
    adagrad(m, ("offsets", "offset"), (columns, head), gradients, rates, common)
    for column, z in zip(scored.columns[scored.z != 0], scored.z[scored.z != 0], strict=True):
        adagrad(m, ("slopes", "slope"), np.s_[column, head], errors * z, 0.5 * damping)
    newton(m, head, scored, label, weight)
    m["model.weights"][head, 6:] = m["model.weights"][head, 6:].clip(0)


def replay(m):
    m["optimizer.replay_phase"][:] = (m["optimizer.replay_phase"] + (5**0.5 - 1) / 2) % 1
    place = int(m["optimizer.replay_phase"][0] * len(m["sample.label"]))
    chance = np.clip(3 * m["sample.residual"][place], 0.3, 1)
    if draw(m["model.records"][0], place) > chance:
        return
    (entries, numbers), label = row_of(m, place), m["sample.label"][place]
    weight, counted = m["sample.weight"][place], m["sample.counted"][place]
    learnt, sampled = m["model.class_totals"][:, 0], m["sample.class_weights"]
    importance = (learnt / learnt.sum() / (sampled / sampled.sum()))[label]
    count(m, entries, label, -counted)
    scored = score(m, entries, numbers)
    update_head(m, POPULATION, scored, label, weight * importance / chance)
    m["sample.residual"][place] = 1 - scored.proba[POPULATION, label]
    counted[1] = weight * m["sample.residual"][place] * m["model.units"][1]
    count(m, entries, label, counted)


def learn(m, entries, numbers, label, weight):
    """Learn a record while the model is young, and outside any run. Returns how it scored."""
    scored = score(m, entries, numbers)
    loss = min(3, -np.log(scored.proba[BLEND, label]))
    m["drift.usual"] += (loss - m["drift.usual"]) / min(m["drift.seen"] + 1, 256)
    m["drift.excess"] = (m["drift.excess"] + loss - m["drift.usual"] - 0.25).clip(0)
    if m["optimizer.recency_gain"] < 0.02 and m["drift.excess"] < 4:
        update_head(m, POPULATION, scored, label, weight)
    gain = np.log((scored.proba[BLEND, label] + 0.01) / (scored.proba[POPULATION, label] + 0.01))
    m["optimizer.recency_gain"] += (gain - m["optimizer.recency_gain"]) / 2000
    update_head(m, RECENT, scored, label, weight)
    if len(scored.columns):
        newton(m, BLEND, scored, label, weight)
    m["model.records"] += 1
    m["model.units"] *= 2 ** (1 / np.array([250_000, 30_000, 200, 200]))
    residuals = 1 - scored.proba[:, label]
    amounts = weight * m["model.units"] * [1, residuals[POPULATION], 1, residuals[BLEND]]
    count(m, entries, label, amounts)
    m["sample.class_weights"][label] += weight
    for name, more in {
        "label": [label],
        "weight": [weight],
        "residual": [residuals[POPULATION]],
        "counted": [amounts * TABLES_USED[POPULATION]],
        "size": [len(entries)],
        "entries": entries,
        "numbers": numbers[m["model.entry.kind"][entries] == BIN],
    }.items():
        m[f"sample.{name}"] = np.concatenate([m[f"sample.{name}"], more])
    for _ in range(3):
        replay(m)
    return scored
