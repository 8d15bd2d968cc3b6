"""Reading events and labels from messages, and writing predictions and dead letters."""
