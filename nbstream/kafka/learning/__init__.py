"""The learner: it merges the partitions, joins labels to events, and trains the model."""
