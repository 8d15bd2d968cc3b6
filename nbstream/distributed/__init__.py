"""Learning and predicting on Dask, which the extra `nbstream[dask]` installs."""

from nbstream.distributed.frames import learn_many, predict_many, predict_proba_many

__all__ = ["learn_many", "predict_many", "predict_proba_many"]
