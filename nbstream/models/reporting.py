"""Gathering what the report shows of a model."""

import copy

import numpy as np

from nbstream.counting.scorecard import Scorecard
from nbstream.models.classifier import Classifier
from nbstream.models.inspection import Ranking
from nbstream.models.overview import Activity, Cuts, Overview, strongest_values
from nbstream.models.streaming import StreamingNB
from nbstream.selection.activity import activity
from nbstream.selection.choice import choose
from nbstream.streaming.state import State

_SHOWN, _GONE_SHOWN = 24, 8


def _activity(state: State, ranking: Ranking) -> Activity:
    ends, was_active = activity(state, ranking.features)
    # Those that were active for longest, since every new feature starts out active.
    gone = np.flatnonzero(~ranking.active)
    gone = gone[np.argsort(-was_active[gone].sum(1), kind="stable")][:_GONE_SHOWN]
    shown = np.concatenate([np.flatnonzero(ranking.active)[: _SHOWN - len(gone)], gone])
    return Activity(state.encoder.feature_names(ranking.features[shown]), ends, was_active[shown])


def overview_of(model: Classifier, card: Scorecard | None = None, since: int = 0) -> Overview:
    """`card` scores a run that began after `since` records. Without it, the model's own is used."""
    with model._engine.lock:
        state, classes = model._engine.state, model.classes
        strongest = strongest_values(state, classes)
        common = Overview(
            model._kind, model.records, classes, model.ranking(), strongest, card=card
        )
        if not isinstance(model, StreamingNB):
            return common
        choice = model.selection and choose(state, model._engine.handle, model.selection)
        return common._replace(
            cuts=Cuts(choice.curve, choice.change_points, choice.cut, choice.log_loss)
            if choice
            else None,
            activity=_activity(state, model._rank()) if model.records else None,
            # A run's own scores get the model's swaps and drifts marked on them.
            card=card.marked_from(state.card, since) if card else copy.deepcopy(state.card),
            estimate=model.estimate(),
        )
