"""From a machine and constraints to an environment and its archs: a pure filter over specs and cuda.yaml."""
