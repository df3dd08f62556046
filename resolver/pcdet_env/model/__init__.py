"""Frozen, typed values. Text becomes one of them once, where it enters the program."""
