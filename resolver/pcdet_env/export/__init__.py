"""Takes a built environment to other machines."""
