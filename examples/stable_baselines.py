"""Measure a Stable-Baselines3 agent, and draw where it looks."""

import gymnasium as gym
from stable_baselines3 import PPO

import repscope


def make_env():  # the environment, as the agent knows it
    env = gym.wrappers.AddRenderObservation(gym.make("CartPole-v1", render_mode="rgb_array"))
    space = gym.spaces.Box(0, 255, (40, 75, 3), "uint8")
    return gym.wrappers.TransformObservation(env, lambda o: o[160:320:4, ::8], space)


if __name__ == "__main__":
    agent = PPO("CnnPolicy", make_env(), n_steps=64).learn(64)  # or PPO.load("yours.zip")
    encoder = agent.policy.extract_features
    with repscope.make_env("gymnasium", task=f"{__file__}:make_env", size=0, frame_stack=1) as env:
        steps = repscope.collect(env, agent.policy, steps=768)
    result = repscope.measure(steps, {"agent": encoder}, discount=agent.gamma, rows=128)
    for metric, entry in result["encoders"]["agent"].items():
        print(metric, entry["probe"]["nats"], entry["nats"])  # by the probe; by neighbours
    repscope.saliency(encoder, steps.observations[0, :1], steps=8).save("saliency.png")
