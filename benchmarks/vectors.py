"""Agents on state vectors, against Stable-Baselines3 and sb3-contrib at equal settings.

Run: python benchmarks/vectors.py [ppo] [sac] [recurrent]
Each trains on one thread in a new process, whose start-up and compilation are timed too. The peer
and the eager run have a steady speed, so they take a tenth of the steps. They run on one core
while the default run has the other.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from timing import alone, print_header, print_row

CASES = {
    "ppo": (1_000_000, "mujoco env.task=Hopper-v5"),
    "sac": (20_000, "mujoco env.task=HalfCheetah-v5 agent.algorithm=sac agent.random_steps=100"),
    "recurrent": (
        200_000,
        "gymnasium env.task=CartPole-v1 agent.memory=lstm agent.normalise_observations=false "
        "agent.scale_rewards=false actor.encoder_depth=1 critic.encoder_depth=1",
    ),
}


def ours(case: str, steps: int, *more: str) -> tuple[float, float]:
    """Steps a second, and the last training return."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/cache"
        import repscope

        preset, *keys = CASES[case][1].split()
        keys += [
            f"steps={steps}",
            "runtime.threads=1",
            "runtime.device=cpu",
            "evaluation.episodes=1",
        ]
        last = repscope.train(preset, *keys, *more, out=f"{folder}/run").metrics[-1]
    return last["step"] / (time.perf_counter() - started), last["mean_return"]


def peer(case: str, steps: int) -> float:
    started = time.perf_counter()
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    if case == "ppo":
        model = PPO("MlpPolicy", VecNormalize(make_vec_env("Hopper-v5")), device="cpu")
    elif case == "sac":
        model = SAC("MlpPolicy", "HalfCheetah-v5", device="cpu")
    else:
        sizes = {"n_steps": 64, "batch_size": 256, "device": "cpu"}
        network = {"lstm_hidden_size": 64, "net_arch": [64]}
        env = make_vec_env("CartPole-v1", 16)
        model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=network, **sizes)
    return model.learn(steps).num_timesteps / (time.perf_counter() - started)


def main() -> None:
    print_header("steps a second", "repscope", "eager", "peer", "faster by", "eager", "return")
    for case in sys.argv[1:] or CASES:
        steps = CASES[case][0]
        with ThreadPoolExecutor(1) as pool:
            at_defaults = pool.submit(alone, ours, case, steps)
            theirs = alone(peer, case, steps // 10)
            eager, _ = alone(ours, case, steps // 10, "runtime.compile=false")
            speed, reached = at_defaults.result()
        speeds = (f"{each:,.0f}" for each in (speed, eager, theirs))
        print_row(
            case, *speeds, f"{speed / theirs:.1f}", f"{eager / theirs:.1f}", f"{reached:,.0f}"
        )


if __name__ == "__main__":
    main()
