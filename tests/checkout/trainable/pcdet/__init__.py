"""The least checkout that can train: one layer that finds the centre of a custom dataset's first box."""
