"""Runs `nbstream-spam` from a checkout."""

from nbstream_spam.cli import main

if __name__ == "__main__":
    main()
