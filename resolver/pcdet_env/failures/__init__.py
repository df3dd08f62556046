"""The kinds of failure, and how to find them in a log."""
