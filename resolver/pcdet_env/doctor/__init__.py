"""Examines an environment: interpreter -> probes and binaries -> one Finding a line -> report."""
