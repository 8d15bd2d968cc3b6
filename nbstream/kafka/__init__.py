"""Running a model on Kafka: one learner, any number of predictors, and labels that come late."""

from nbstream.kafka.checkpoints.follower import Follower, Published
from nbstream.kafka.checkpoints.history import Version
from nbstream.kafka.clients.base import Message
from nbstream.kafka.messages.hooks import Event, Hooks, Retry
from nbstream.kafka.roles import follow, learn, predict, run
from nbstream.kafka.rollback import export, restore, versions
from nbstream.kafka.sender import send
from nbstream.kafka.settings import Settings

__all__ = [
    "Event",
    "Follower",
    "Hooks",
    "Message",
    "Published",
    "Retry",
    "Settings",
    "Version",
    "export",
    "follow",
    "learn",
    "predict",
    "restore",
    "run",
    "send",
    "versions",
]
