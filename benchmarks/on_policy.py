"""PPO against Stable-Baselines3's, and what two objectives add to PPG's auxiliary phase.

Run: python benchmarks/on_policy.py [cpu] [cuda]
Both PPOs play 64 starpilots for 32 steps, then take 3 epochs of one minibatch of 2,048. That is an
eighth of a real rollout, with the same work for each step.
"""

from unittest.mock import patch

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from timing import (
    alone,
    configured,
    devices,
    in_turns,
    matrix_product_peak,
    print_header,
    print_row,
    seconds,
    settled,
    turn,
)
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import repscope
from repscope.agents.on_policy.trainer import Trainer
from repscope.components.observations import Image, ObservationSpace
from repscope.networks.devices import accelerate
from repscope.networks.encoders import make_encoder
from repscope.networks.initialisation import INITIALISATIONS
from repscope.system.machine import tune_process

STEPS = 64 * 32
PPO_KEYS = "env.task=starpilot", "agent.rollout_length=32", "agent.minibatches=1"
SETTINGS = {
    "cpu": {
        "repscope": [],
        "repscope, bf16": ["runtime.bf16=true"],
        "repscope, nature encoder": ["agent.encoder=nature"],
    },
    "cuda": {
        "repscope, eager": ["runtime.compile=false"],
        "repscope, compiled": ["runtime.compile=true"],
        "repscope, compiled in bf16": ["runtime.compile=true", "runtime.bf16=true"],
    },
}
PPG_KEYS = (
    *("agent.algorithm=ppg", "agent.shared_encoder=false", "env.num_envs=4", "agent.minibatches=1"),
    *("agent.auxiliary_period=1", "agent.auxiliary_rollouts=1", "agent.auxiliary_epochs=1"),
)


class Impala(BaseFeaturesExtractor):
    """repscope's layers, in PyTorch's default memory layout."""

    def __init__(self, space):
        super().__init__(space, 256)
        ours = make_encoder(
            "impala", ObservationSpace.of(Image(space.shape)), INITIALISATIONS["orthogonal"]
        )
        layers = nn.Sequential(ours.convolutions, nn.ReLU(), nn.Flatten(), ours.linear, nn.ReLU())
        self.layers = layers.to(memory_format=torch.contiguous_format)

    def forward(self, images):
        return self.layers(images)


class Starpilot(VecEnv):
    """The same EnvPool games, behind Stable-Baselines3's interface."""

    def __init__(self):
        self.env = repscope.make_env("procgen", task="starpilot")
        images = gymnasium.spaces.Box(0, 255, (3, 64, 64), "uint8")
        super().__init__(64, images, gymnasium.spaces.Discrete(15))

    def reset(self):
        return self.env.reset().copy(order="C")

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        step = self.env.step(self.actions)
        return step.observation.copy(order="C"), step.reward, step.ended, [{}] * 64

    def get_attr(self, name, indices=None):
        return [None] * 64

    close = set_attr = env_method = env_is_wrapped = lambda *_: None


def rollout_flop(encoder: nn.Module, device: str) -> int:
    """For each step, the encoder makes one pass to act and three to learn."""
    with FlopCounterMode(display=False) as counter:
        image = torch.zeros(1, 3, 64, 64, device=device)
        encoder(image)
        for _ in range(3):
            encoder(image).sum().backward()
    return STEPS * counter.get_total_flops()


def peer(device: str, tuned: bool) -> tuple[float, int]:
    if tuned:
        tune_process()
    network = {"features_extractor_class": Impala, "net_arch": []}
    agent = PPO(
        "CnnPolicy",
        Starpilot(),
        n_steps=32,
        batch_size=STEPS,
        n_epochs=3,
        policy_kwargs=network,
        device=device,
    )
    with turn():
        time = settled(lambda: agent.learn(STEPS), device)
        return time, rollout_flop(agent.policy.features_extractor, device)


def ours(device: str, *keys: str) -> tuple[float, int]:
    tune_process()
    config = configured("procgen", *PPO_KEYS, f"runtime.device={device}", *keys)
    with config.runtime.applied(), config.env.make("train", 0) as env:
        learner = config.make_learner(env)
        for _ in range(4 if device == "cuda" else 0):  # past compiling, and its first checks
            learner.collect_and_update().means()
        with turn():
            time = settled(lambda: learner.collect_and_update().means(), device)
            accelerate(learner.agent, bf16=False)
            return time, rollout_flop(learner.agent.acting.encoder, device)


def auxiliary_minibatches(device: str) -> list[float]:
    """Both networks' step on 1,024 rows, without the objectives and with them.

    The two take turns, so that a busy moment of the machine falls on both. Each gives its median.
    """
    tune_process()
    steps = []
    for objectives in ((), ("actor.objectives=dynamics", "critic.objectives=mico")):
        config = configured("procgen", *PPG_KEYS, f"runtime.device={device}", *objectives)
        with config.runtime.applied(), config.env.make("train", 0) as env:
            learner = config.make_learner(env)
            with patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
                learner.collect_and_update().means()
        steps.append(step.call_args_list[-2:])  # the auxiliary phase's last, of actor and critic

    def again(calls) -> float:
        return seconds(lambda: [Trainer.step(*call.args, **call.kwargs) for call in calls])

    return np.median([list(map(again, steps)) for _ in range(5)], axis=0).tolist()


def main() -> None:
    for device in devices():
        peak = matrix_product_peak(device)
        calls = {name: (ours, device, *keys) for name, keys in SETTINGS[device].items()}
        calls["Stable-Baselines3"] = peer, device, False
        if device == "cpu":
            calls["the same, with repscope's allocator settings"] = peer, device, True
        found = in_turns(device, calls)
        print(f"\nOn {device}, the matrix-product peak is {peak / 1e9:,.0f} GFLOP/s.")
        print_header("PPO", "steps a second", "share of the peak", "to Stable-Baselines3")
        for name, (time, flop) in found.items():
            ratio = found["Stable-Baselines3"][0] / time
            print_row(name, f"{STEPS / time:,.0f}", f"{flop / time / peak:.0%}", f"{ratio:.1f}")
        if device == "cuda":
            continue

        plain, both = alone(auxiliary_minibatches, device)
        print_header("a minibatch of PPG's auxiliary phase", "seconds", "ratio")
        print_row("alone", f"{plain:.2g}", "1.00")
        print_row("with dynamics(A) and mico(C)", f"{both:.2g}", f"{both / plain:.2f}")


if __name__ == "__main__":
    main()
