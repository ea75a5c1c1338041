"""The step contract and the worlds that keep it. Nothing here knows of agents."""
