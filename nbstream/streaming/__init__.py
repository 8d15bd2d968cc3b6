"""The state of a `StreamingNB`, and how it scores and learns one record."""
