"""Feature selection for a fixed table that is all in memory."""
