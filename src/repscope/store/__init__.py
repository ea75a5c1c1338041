"""The folders of runs and studies: records, logs, weights, checkpoints and their repair."""
