"""Builds the recipes of an environment against its lock, into a cache outside the clone."""
