"""Running a model on Kafka: one learner, any number of predictors, and labels that come late."""

from nbstream.kafka.messages.decoding import Event, Hooks
from nbstream.kafka.roles import learn, predict, run
from nbstream.kafka.sender import send
from nbstream.kafka.settings import Settings

__all__ = ["Event", "Hooks", "Settings", "learn", "predict", "run", "send"]
