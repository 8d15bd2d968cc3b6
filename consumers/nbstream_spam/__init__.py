"""A spam filter for mail, SMS and comments. docs/spam-filter.md is its manual."""
