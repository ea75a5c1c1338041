"""Methods × tasks × seeds: the study file, its plan, and running it."""
