"""Auxiliary objectives: one file each, on one interface. No agent knows any by name."""
