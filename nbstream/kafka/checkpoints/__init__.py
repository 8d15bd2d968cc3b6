"""The models topic: the format of a checkpoint, and how one is written and found."""
