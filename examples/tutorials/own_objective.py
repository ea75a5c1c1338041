# %% [markdown]
# # From your own objective to a paper's figure
#
# An *objective* is an extra loss that shapes an agent's encoder. In this tutorial you write one,
# test it against plain PPO over several seeds, and export the result for LaTeX. It takes about
# three minutes on two cores.
#
# ## Write the objective
#
# An objective is a class with a `loss` method. Ours predicts the reward of each action from the
# latent, with one linear layer. `host` describes the network that the objective is attached to, and
# `batch` is the minibatch that the agent is training on.
#
# The class must be in a file of its own, so that each run can keep a copy of it. You would write
# that file in your editor. Here we write it from Python.

# %%
from pathlib import Path

import repscope

SCALE = "paper"  # "smoke" only checks that everything runs

LOSS = """
from torch import nn
import repscope

class Reward(repscope.Objective):
    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.head = nn.Linear(host.latent_size, host.action_size)

    def loss(self, batch):
        taken = self.host.features(batch.actions)  # one-hot
        predicted = (self.head(batch.latents) * taken).sum(dim=1)
        return {"error": (predicted - batch.rewards).square().mean()}
"""
Path("reward.py").write_text(LOSS)

# %% [markdown]
# ## Describe the experiment
#
# A study file names the methods to compare, and the seeds to run each with. This one has plain PPO,
# and PPO with our objective on its actor. It allows only 20 training levels, so that the agents can
# overfit and the objective has something to improve. The lines `evaluation` and `measurement` ask
# for a test every 8,192 steps, and for a smaller measurement than usual, to save time.
#
# Both methods get the same levels and the same first weights for a given seed. So we can ask for a
# paired t-test. Choose the test now, before you have seen any results.

# %%
STUDY = """
description = "Does predicting the reward help on unseen levels?"
preset = "assembly"
seeds = [0, 1, 2, 3]
test = "paired"

[settings]
steps = 32_768
env.num_levels = 20
agent.shared_encoder = false
evaluation = { episodes = 200, interval = 8192, interval_episodes = 100 }
measurement = { rows = 256, steps = 4096, shuffles = 3 }

[methods.ppo]

[methods.reward]
actor.objectives.reward.class = "reward.py:Reward"
"""
Path("reward.toml").write_text(STUDY)
print(repscope.run_study("reward.toml", out="runs/reward", scale=SCALE, rerun_outdated=True))

# %% [markdown]
# ## Read the result
#
# Open the page whose path was printed. Its first sentence says whether the test scores differ
# significantly. Under *The same measures, in detail*, it says how many seeds a difference of that
# size needs. Each seed's score is also in a pandas table:

# %%
runs = repscope.load_runs("runs/reward")
print(runs.pivot(index="seed", columns="method", values="test_score"))

# %% [markdown]
# Check that your loss did fall. Each entry of the dictionary that `loss` returns is logged.

# %%
curves = repscope.load_curves("runs/reward")
print(curves[curves["metric"] == "actor/reward/error"].groupby("step")["value"].mean())

# %% [markdown]
# You can now edit the loss or add a seed, and run the cells again. With `rerun_outdated=True`,
# repscope trains only the runs that your change affects, and moves their old folders aside.
#
# ## Export the figure
#
# Write the report once more, with the names and the column width of your paper.

# %%
labels = {"ppo": "PPO", "reward": r"PPO + $\mathcal{L}_r$"}
print(repscope.write_report("runs/reward", labels=labels, math=True, width=3.25))

# %% [markdown]
# The folder `runs/reward/report_files` now has every figure as a PDF, and every table as LaTeX and
# CSV. This is `headline-curves.pdf`:
#
# ![The test score and the gap of both methods](../../docs/images/tutorial-objective.png)
#
# ## Next
#
# [Write an objective](../../docs/how-to/write-an-objective.md) shows how to give yours settings, a
# target encoder or an optimiser of its own.
