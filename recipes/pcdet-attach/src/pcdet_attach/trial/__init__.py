"""The part of `test-checkout` that runs inside an environment."""

MARK = "pcdet-trial: "
"""Starts each line that holds a message, in JSON, for the calling process."""
VERSION = 1
"""Raise this when a change here moves the losses, and save the reference again."""
GRADIENT, BEST_SCORE = "gradient norm", "best score"
"""The figures that are reported beside the losses."""
