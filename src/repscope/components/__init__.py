"""What every suite, algorithm and objective is built from: settings, state and seeds."""
