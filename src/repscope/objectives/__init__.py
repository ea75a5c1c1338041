"""Auxiliary objectives: one file each, registered by its `OBJECTIVE`. No agent names any."""
