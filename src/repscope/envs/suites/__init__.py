"""One module or package for each suite of environments. Its `PRESET` registers it."""
