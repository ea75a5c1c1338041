"""The step contract and the environments that keep it. Nothing here knows of agents."""
