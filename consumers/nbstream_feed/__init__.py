"""Ranks a feed for each user, and learns from clicks. docs/feed-ranker.md is its manual."""
