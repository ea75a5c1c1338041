"""Environment steps a second under random actions, with physics, rendering and video.

Run: python benchmarks/environments.py
"""

import time
from importlib.util import find_spec

import numpy as np

import repscope
from repscope.envs.suites.correlated.settings import ACTION_REPEATS
from repscope.envs.suites.distractors.settings import LOCOMOTION_TASKS

SECONDS = 4.0


def rate(preset: str, **settings: str) -> tuple[int, float]:
    generator = np.random.default_rng(0)
    with repscope.make_env(preset, **settings) as env:
        env.reset()
        env.step(env.actions.random(env.num_envs, generator))  # which compiles, if need be
        steps, started = 0, time.perf_counter()
        while (seconds := time.perf_counter() - started) < SECONDS:
            env.step(env.actions.random(env.num_envs, generator))
            steps += env.num_envs * env.steps_per_action
        return env.num_envs, steps / seconds


def main() -> None:
    environments = [("assembly", {}), ("procgen", {"task": "starpilot"})]
    environments += [("distractors", {"task": task}) for task in LOCOMOTION_TASKS]
    environments += [("correlated", {"task": task}) for task in ACTION_REPEATS]
    if find_spec("brax"):
        environments = [("distractors", {"task": "halfcheetah", "physics": "brax"})]
    print("| environment | envs | steps a second |\n| --- | --- | --- |")
    for preset, settings in environments:
        num_envs, speed = rate(preset, **settings)
        print(f"| {', '.join([preset, *settings.values()])} | {num_envs} | {speed:,.0f} |")


if __name__ == "__main__":
    main()
