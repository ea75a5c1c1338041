# %% [markdown]
# # What a recurrent agent remembers
#
# An agent with memory carries a state from one step to the next. In this tutorial you train one,
# and find out what that state holds. It takes about a minute.
#
# ## The task
#
# In the `memory` task, the agent sees a *cue*, which is 0 or 1, on the first step of an episode. It
# is also shown how long it will have to wait, which is four to eight steps. Then it sees only
# noise. On the last step it earns 1 if it names the cue. An agent without memory can only guess,
# and scores 0.5.
#
# ## Train an agent with memory
#
# `agent.memory=gru` adds a GRU after the encoder. We give the actor and the critic one each, so
# that we can see whether they remember different things.

# %%
import repscope

SCALE = "paper"  # "smoke" only checks that everything runs

settings = "agent.memory=gru", "agent.shared_encoder=false"
run = repscope.train("memory", *settings, out="runs/memory", scale=SCALE)
print("test score:", run.evaluate()["splits"]["test"]["score"])

# %% [markdown]
# ## Probe its memory
#
# The environment tells repscope the cue and the time that is left, at every step, while the agent
# must remember both. Such known variables are called *targets*. For each, a probe tries to read it
# from the GRU's state.
#
# `measurement.lags` asks about the past too. At a lag of 2, the probe reads from the current state
# what the target was two steps earlier.

# %%
result = run.measure("measurement.lags=0,1,2,4")
for target, probes in result["targets"].items():
    print(target, {name: round(probe["nats"], 2) for name, probe in probes.items()})
repscope.plot_lags(result, "lags.png")

# %% [markdown]
# ![What the actor and the critic hold about the cue and the time left](../../docs/images/lags.png)
#
# The cue is a fair coin, which is worth 0.69 nats, and the actor holds all of that. But so does a
# GRU with untrained weights, since a random recurrent network also carries its inputs for a few
# steps. The cue never changes within an episode, so its lines are flat.
#
# The right-hand panel does show an effect of training. The critic has learned to track the time
# left, which it needs in order to discount the final reward. The actor has no use for that, and
# holds no more of it than the untrained GRU does.
#
# ## Next
#
# [Train an agent with memory](../../docs/how-to/train-with-memory.md) has the settings for harder
# tasks. You can also measure
# [a recurrent model of your own](../../docs/how-to/measure-your-own-agent.md#a-model-with-memory).
