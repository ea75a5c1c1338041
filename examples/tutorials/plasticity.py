# %% [markdown]
# # Why an agent stopped learning
#
# A network that trains for long on changing data can lose the ability to learn anything new. This
# is called a loss of *plasticity*. In this tutorial you make it happen, find its signs in the log,
# and prevent it. It takes about a minute.
#
# ## A task that keeps changing
#
# In the `sorting` task, the agent sorts rows of random numbers into four classes by a hidden rule.
# The built-in study `plasticity` changes that rule 29 times. Every rule is as hard as the first, so
# if the agent does worse on later rules, the fault is in the agent.
#
# We run two of the study's methods. `untreated` is plain PPO. `l2-init` adds a penalty that pulls
# the actor's weights back towards those that it started from.

# %%
import repscope

SCALE = "paper"  # "smoke" only checks that everything runs

methods = ["untreated", "l2-init"]
page = repscope.run_study("plasticity", out="runs/rules", scale=SCALE, methods=methods, seeds=[0])
print(page)

# %% [markdown]
# ## See it happen
#
# Open that page. It begins with these curves, which have a point at the end of each rule:
#
# ![The score, the rank and the dormant units](../../docs/images/tutorial-plasticity.png)
#
# The untreated agent learns the first rules well, and later ones less and less well. The other two
# panels show what changes in its actor meanwhile. The *effective rank* counts the directions in
# which the latent varies, and it falls. A unit is *dormant* if it is almost never active, and the
# share of those rises. The treated agent keeps its score, its rank and its units.
#
# ## Find the layer
#
# Every run logs such numbers for each of its layers, without being asked. They are in the *tidy
# table*, which has one row for each number. Here are the actor's at the end of training:

# %%
table = repscope.load_runs("runs/rules", tidy=True)
signs = ["dormant_share", "effective_rank", "weight_norm"]
by_layer = table.query("network == 'actor' and layer != '' and measure in @signs")
print(by_layer.pivot_table("value", ["method", "layer"], "measure", aggfunc="last").round(2))

# %% [markdown]
# The untreated actor's weights have grown to two or three times the size of the treated one's.
# Its first layer is healthy, but half of the units in its second are dormant.
#
# ## Be careful with the signs
#
# This was one seed, and a sign is not a cause. In the
# [full study](../../docs/results.md#plasticity), one treatment restores the rank and the dormant
# units, and yet does not help the score at all.
#
# ## Next
#
# [Keep an agent learning](../../docs/how-to/keep-an-agent-learning.md) shows how to do the same on
# your own task, or in your own training loop.
