# %% [markdown]
# # Does my objective help?
#
# Write an auxiliary loss, and test it against PPO where there are few training levels.
# An objective is one class in a file. This one predicts the reward from the latent and the action.

# %%
from pathlib import Path

import repscope

SCALE = "paper"  # "smoke" only checks that all of this runs

LOSS = """
from torch import nn
import repscope

class Reward(repscope.Objective):
    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.head = nn.Linear(host.latent_size, host.action_size)

    def loss(self, batch):
        guesses = self.head(batch.latents) * self.host.features(batch.actions)
        return {"error": (guesses.sum(dim=1) - batch.rewards).square().mean()}
"""
Path("reward.py").write_text(LOSS)

# %% [markdown]
# A study file names the methods and the seeds. A seed fixes its training levels for every method,
# so a paired test fits. Choose the test now, before there are results.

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
evaluation = { episodes = 200, interval = 8192 }
measurement = { rows = 256, steps = 4096, shuffles = 3 }

[methods.ppo]

[methods.reward]
actor.objectives.reward.class = "reward.py:Reward"
"""
Path("reward.toml").write_text(STUDY)
print(repscope.run_study("reward.toml", out="runs/reward", scale=SCALE, rerun_outdated=True))

# %% [markdown]
# Open that page. It leads with the difference in test score and in generalisation gap. Its first
# section says how many seeds the spread would need. The same numbers are in a table:

# %%
runs = repscope.load_runs("runs/reward")
print(runs.pivot(index="seed", columns="method", values="test_score"))

# %% [markdown]
# Did the loss itself fall?

# %%
curves = repscope.load_curves("runs/reward")
print(curves[curves["metric"] == "actor/reward/error"].groupby("step")["value"].mean())

# %% [markdown]
# Now edit the loss or add a seed, and run the cells again. Only the runs that this outdates are
# trained, and the old ones are set aside. For a paper, the report's files are PDF and LaTeX:

# %%
labels = {"ppo": "PPO", "reward": r"PPO + $\mathcal{L}_r$"}
print(repscope.write_report("runs/reward", labels=labels, math=True, width=3.25))
