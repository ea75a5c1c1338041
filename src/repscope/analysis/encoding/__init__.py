"""Running any encoder or policy on observations, and leaving it as it was."""
