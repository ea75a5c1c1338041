# %% [markdown]
# # What did my agent learn?
#
# Train one agent, and ask what its actor and its critic hold, and what the policy uses.
# On the assembly line, the agent rejects a part if its colour differs from the one above it.

# %%
import repscope

SCALE = "paper"  # "smoke" only checks that all of this runs

run = repscope.train(
    "assembly", "agent.shared_encoder=false", "steps=100k", out="runs/learned", scale=SCALE
)
run

# %% [markdown]
# The best score is 1. Next, probe each encoder's latent, in nats. Read each number against
# `untrained`: a random network already holds much of what is in the image.

# %%
found = run.measure("measurement.rows=2048", "measurement.shuffles=3")
found

# %% [markdown]
# Expect the actor to lead on `inverse`, the action taken, and the critic on `value`.
# The environment also knows its true state, which probes read with these accuracies:

# %%
for target, probes in found["targets"].items():
    print(target, {name: round(probes[name]["accuracy"], 2) for name in run.encoders})

# %% [markdown]
# Holding a variable is not using it. Erase it from the actor's latent, and play again:

# %%
erased = run.intervene("defective")
print("intact:", erased["intact"]["test"]["score"])
print("erased:", erased["erased"]["defective"]["splits"]["test"]["score"])

# %% [markdown]
# Last, see which pixels each feature depends on, and put it all on one page.
# This was one seed: to claim a difference, run a study, as the next tutorial does.

# %%
run.saliency()

# %%
print(repscope.write_report(run.path))
