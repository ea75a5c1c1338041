"""Mutual information from nearest neighbours. Nothing here knows of RL."""
