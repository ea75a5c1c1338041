"""Learners: they act in an environment and update their networks."""
