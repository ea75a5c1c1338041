"""Environment steps a second under random actions, with physics, rendering and video.

Run: python benchmarks/worlds.py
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
    worlds = [("assembly", {}), ("procgen", {"task": "starpilot"})]
    worlds += [("distractors", {"task": task}) for task in LOCOMOTION_TASKS]
    worlds += [("correlated", {"task": task}) for task in ACTION_REPEATS]
    if find_spec("brax"):
        worlds = [("distractors", {"task": "halfcheetah", "physics": "brax"})]
    print("| world | members | steps a second |\n| --- | --- | --- |")
    for preset, settings in worlds:
        members, speed = rate(preset, **settings)
        print(f"| {', '.join([preset, *settings.values()])} | {members} | {speed:,.0f} |")


if __name__ == "__main__":
    main()
