"""Errors, redaction, files, child processes and progress. Nothing here knows about GPUs or packages."""
