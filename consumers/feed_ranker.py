"""Runs `nbstream-feed` from a checkout."""

from nbstream_feed.cli import main

if __name__ == "__main__":
    main()
