"""A run: its configuration, its folder, and training, evaluating and measuring it."""
