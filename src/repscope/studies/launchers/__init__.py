"""Taking a study's jobs to workers: here, on Ray or on Slurm."""
