"""Where a network's features look."""
