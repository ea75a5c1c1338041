# %% [markdown]
# # Shared against decoupled encoders
#
# An agent that learns from images has an *encoder*, which turns each image into a short vector
# called the *latent*. The actor and the critic can share one encoder, or each can have its own,
# which is called *decoupled*. Garcin et al. (2025) claim that decoupled encoders specialise. In
# this tutorial you test that claim, in about five minutes on two cores.
#
# ## The task
#
# On the *assembly line*, the agent inspects a row of parts, one at a time. It must reject a part
# whose colour differs from the specification above it, and accept the others. So the actor needs to
# know only whether the current part is defective. The critic needs to know only how many parts are
# left, as that decides the return.

# %%
import repscope

SCALE = "paper"  # "smoke" only checks that everything runs

repscope.preview("assembly", out="assembly.png")

# %% [markdown]
# ![Some observations of the assembly line](../../docs/images/assembly.png)
#
# Each small image is one observation. Its top row has the specifications, its middle row has the
# parts, and the white square marks the part that is being inspected.
#
# ## Train both kinds of agent
#
# One run proves little, as RL varies much from seed to seed. A *study* trains each method on
# several seeds, measures every run, and writes a report. The built-in study `specialisation` has
# shared and decoupled PPO, on three seeds each. It is what `repscope demo` runs, so if you have run
# the demo in this folder, nothing is trained again.

# %%
page = repscope.run_study("specialisation", out="runs/demo", scale=SCALE)
print(page)

# %% [markdown]
# ## Read the report
#
# Open that page in a browser. Its first figure is this one:
#
# ![What a shared encoder, an actor and a critic hold](../../docs/images/specialisation.png)
#
# Each panel is one question about the latent, and further to the right means more information. The
# decoupled actor holds nearly all that there is to know about the action, and its critic almost
# nothing. About the return, the critic holds about twice as much as the actor. The shared
# encoder has to hold both. The grey rows are encoders with random weights, for comparison.
#
# The same numbers are in a pandas table, with one row for each run:

# %%
runs = repscope.load_runs("runs/demo").query("method == 'ppo-decoupled'")
print(runs[["seed", "actor_inverse", "critic_inverse", "actor_value", "critic_value"]].round(2))

# %% [markdown]
# ## Look closer at one run
#
# The assembly line knows its own true state, so repscope has also probed for that. Each number
# below is the accuracy with which a variable can be read from a latent.

# %%
run = repscope.load_run(runs["path"].iloc[0])
for variable, probes in run.measure()["targets"].items():
    print(variable, {name: round(probes[name]["accuracy"], 2) for name in run.encoders})

# %% [markdown]
# That a latent *holds* a variable does not show that the policy *uses* it. To find out, erase the
# variable from the actor's latent and play again. The best score is 1, and it falls far once the
# actor cannot tell whether a part is defective.

# %%
erased = run.intervene("defective")
print("intact:", erased["intact"]["test"]["score"])
print("erased:", erased["erased"]["defective"]["splits"]["test"]["score"])

# %% [markdown]
# Last, draw which pixels each unit of the latents depends on. A notebook shows the maps, and a
# script finds them in the run's folder, under `saliency`.

# %%
run.saliency()

# %% [markdown]
# ## Next
#
# [The next tutorial](own_objective.py) changes what an encoder keeps, with a loss of your own.
