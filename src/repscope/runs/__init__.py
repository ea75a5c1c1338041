"""The training loop, and the `Run` that users hold."""
