# %% [markdown]
# # Measure a Stable-Baselines3 agent
#
# In this tutorial you train an ordinary PPO agent with Stable-Baselines3, and then ask what its
# networks have learned to keep about the task. It takes about a minute on a laptop.
#
# You need repscope with its `control` extra, and `pip install stable-baselines3`.
#
# ## Train the agent
#
# Nothing here is special to repscope. If you have a trained model already, load that instead.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from stable_baselines3 import PPO

import repscope

QUICK = False  # True only checks that everything runs

model = PPO("MlpPolicy", "CartPole-v1", seed=0).learn(64 if QUICK else 20_000)

# %% [markdown]
# ## Measure it
#
# PPO has two networks. The *actor* chooses actions, and the *critic* predicts the return. We call
# the last hidden layer of each network its *latent*.
#
# `measure_agent` plays the agent and records both latents. It then trains small models, called
# *probes*, to predict things from them. The better a probe predicts on episodes that it has not
# seen, the more information the latent must hold.

# %%
result = repscope.measure_agent(model, "CartPole-v1", rows=128 if QUICK else 4096)
result

# %% [markdown]
# ## Read the result
#
# The result is a dictionary with a number for each latent and each question. We look at two of the
# questions:
#
# - `value` asks how much the latent tells about the return that is still to come.
# - `inverse` asks how much two latents in a row tell about the action between them.
#
# The unit is the *nat*. Zero means that the probe found nothing, and 0.69 is enough to settle one
# fair yes-or-no question. CartPole has two actions, so `inverse` cannot be more than 0.69.

# %%
nats = pd.DataFrame(
    {
        name: {metric: metrics[metric]["nats"] for metric in ("value", "inverse")}
        for name, metrics in result["encoders"].items()
    }
)
print(nats.round(2))
nats.plot.bar(rot=0, ylabel="nats", figsize=(6, 3))
plt.savefig("cartpole.png", dpi=150, bbox_inches="tight")

# %% [markdown]
# ![What each latent holds about the return and the action](../../docs/images/tutorial-sb3.png)
#
# Two more rows came with the result, to compare the agent with. `observation` is CartPole's four
# numbers themselves, and `untrained` is the actor with fresh random weights.
#
# Always look at these two before you draw a conclusion. Here the trained networks hold no more than
# the untrained one does. A layer of 64 units has room for all four numbers, so even a random
# network passes them on. A high number alone is therefore no sign that an agent has learned to
# represent something. Here the trained critic even holds less about the return than the others do.
#
# The picture is different when the observation holds much that the agent does not need, as images
# do. [The next tutorial](shared_or_decoupled.py) shows such a case.
#
# ## Next
#
# [Measure an agent that you trained elsewhere](../../docs/how-to/measure-your-own-agent.md) covers
# saved models, `VecNormalize`, CleanRL and plain PyTorch, and reports over several seeds.
