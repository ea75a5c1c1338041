"""Information from how well held-out rows are predicted. Nothing here knows of RL."""
