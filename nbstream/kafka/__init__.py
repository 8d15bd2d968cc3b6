"""Running a model on Kafka: one learner, any number of predictors, and labels that come late."""

from nbstream.kafka.checkpoints.follower import Follower, Published
from nbstream.kafka.messages.decoding import Event, Hooks
from nbstream.kafka.roles import follow, learn, predict, run
from nbstream.kafka.sender import send
from nbstream.kafka.settings import Settings

__all__ = [
    "Event",
    "Follower",
    "Hooks",
    "Published",
    "Settings",
    "follow",
    "learn",
    "predict",
    "run",
    "send",
]
