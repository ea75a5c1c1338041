# %% [markdown]
# # An agent trained elsewhere
#
# Measure a Stable-Baselines3 agent beside a pretrained encoder, on the same observations.
# This needs `stable-baselines3`, the `control` and `pretrained` extras, and a download of 90 MB.

# %%
import gymnasium as gym
from stable_baselines3 import PPO

import repscope

SCALE = "paper"  # "smoke" only checks that all of this runs
TRAINING, PLAYED, ROWS = (4096, 4096, 512) if SCALE == "paper" else (64, 512, 64)


def make_env():
    env = gym.wrappers.AddRenderObservation(gym.make("CartPole-v1", render_mode="rgb_array"))
    space = gym.spaces.Box(0, 255, (40, 75, 3), "uint8")
    return gym.wrappers.TransformObservation(env, lambda o: o[160:320:4, ::8], space)


gym.register("PixelCartPole-v0", make_env)
agent = PPO("CnnPolicy", make_env(), n_steps=64, seed=0).learn(TRAINING)  # or PPO.load(...)

# %% [markdown]
# Record its play. `size=0` and `frame_stack=1` leave the frames as the agent knows them.
# A level is a reset seed. Keep them few: a level is probed on its other episodes.

# %%
settings = {"task": "PixelCartPole-v0", "size": 0, "frame_stack": 1, "num_levels": 4}
with repscope.make_env("gymnasium", **settings) as env:
    steps = repscope.collect(env, agent.policy, steps=PLAYED)

# %% [markdown]
# An encoder is any module or function from images to latents, or a pretrained model's name.
# `@56px` is quick on a CPU; leave it out for the model's own size.

# %%
encoders = {"agent": agent.policy.extract_features, "dino": "hf:facebook/dinov2-small@56px"}
found = repscope.measure(steps, encoders, discount=agent.gamma, rows=ROWS, shuffles=3)
found

# %% [markdown]
# Believe the probes, outside the parentheses: these latents are wide, and rows share episodes.
# `observation` is the raw image. An agent this young may hold no more than that.
# CKA says how alike the two latents are, and saliency where some of the agent's features look.

# %%
for name, metrics in found["encoders"].items():
    print(name, {metric: round(entry["nats"], 2) for metric, entry in metrics.items()})
print("CKA:", found["cka"]["agent"]["dino"])
maps = repscope.saliency(lambda o: encoders["agent"](o)[:, :16], steps.observations[5, :1])
maps.save("saliency.png")
maps
