"""Stable-Baselines3 and sb3-contrib, trained with the settings of one of three built-in studies.

Run: python benchmarks/peers.py STUDY OUT.csv [SEED ...]
The results are added to a tidy table, so `repscope report runs/STUDY OUT.csv` compares the two.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import repscope.envs.suites.gymnasium.own_tasks  # noqa: F401 (this registers their ids)
from repscope.studies.study import read_study

TEST_SEEDS = 1_000_000  # the first reset seed of an evaluation, far from those of training
POINTS = 50  # of a learning curve


def sac_pendulum(task: str, seed: int):
    return SAC("MlpPolicy", task, learning_rate=1e-3, seed=seed, device="cpu")


def sac_halfcheetah(task: str, seed: int):
    return SAC("MlpPolicy", task, learning_starts=5000, seed=seed, device="cpu")


def recurrent_cartpole(task: str, seed: int):
    network = {
        "ortho_init": False,
        "activation_fn": torch.nn.ReLU,
        "lstm_hidden_size": 64,
        "net_arch": [64],
    }
    return RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(make_vec_env(task, 8, seed), gamma=0.98),
        learning_rate=lambda share_left: 1e-3 * share_left,
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )


# For each study: the peer's name, its constructor, and repscope's number of evaluation episodes.
PEERS = {
    "sac-pendulum": ("sb3-sac", sac_pendulum, 100),
    "sac-halfcheetah": ("sb3-sac", sac_halfcheetah, 20),
    "recurrent-cartpole": ("sb3-contrib-lstm", recurrent_cartpole, 100),
}


class Curve(BaseCallback):
    """The mean return of the latest training episodes, averaged over equal parts of training."""

    def __init__(self, steps: int, window: int) -> None:
        super().__init__()
        self.part_length, self.window = steps // POINTS, window
        self.parts: dict[int, list[float]] = {}

    def _on_step(self) -> bool:
        latest = [episode["r"] for episode in self.model.ep_info_buffer][-self.window :]
        part = min(POINTS, 1 + (self.num_timesteps - 1) // self.part_length)
        if latest:
            self.parts.setdefault(part * self.part_length, []).append(sum(latest) / len(latest))
        return True


def test_return(model, task: str, seed: int, episodes: int) -> float:
    """As in repscope, a discrete policy samples its actions and a continuous one takes its mean."""
    env = make_vec_env(task, 10, TEST_SEEDS + 10 * seed)
    trained_in = model.get_vec_normalize_env()
    if trained_in:
        env = VecNormalize(env, training=False, norm_reward=False)
        env.obs_rms = trained_in.obs_rms
    return evaluate_policy(model, env, episodes, deterministic=isinstance(model, SAC))[0]


def main() -> None:
    name, out, *seeds = sys.argv[1:]
    study, (method, make, episodes) = read_study(name)[1], PEERS[name]
    (task,), steps = study.tasks, study.settings["steps"]
    torch.set_num_threads(1)
    for seed in map(int, seeds or study.seeds):
        model = make(task, seed)
        curve = Curve(steps, window=10 if isinstance(model, SAC) else 100)  # as repscope logs it
        model.learn(steps, callback=curve)
        rows = [(step, "mean_return", np.mean(part), "log") for step, part in curve.parts.items()]
        rows.append((steps, "test_return", test_return(model, task, seed, episodes), "result"))
        table = pd.DataFrame(rows, columns=["step", "measure", "value", "source"])
        table = table.assign(method=method, task=task, seed=seed, network="", layer="")
        table.to_csv(out, mode="a", header=not Path(out).exists(), index=False, float_format="%.6g")


if __name__ == "__main__":
    main()
