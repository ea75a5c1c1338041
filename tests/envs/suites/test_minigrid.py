"""MiniGrid, against the package of that name."""

import gymnasium
import minigrid  # noqa: F401 (registers its ids)
import numpy as np
import pytest

import repscope


@pytest.mark.parametrize("task", ["Empty-5x5-v0", "MiniGrid-DistShift1-v0"])
def test_views_rewards_and_ends_are_those_of_minigrid_where_the_layout_is_fixed(task):
    other, ends = gymnasium.make(f"MiniGrid-{task.removeprefix('MiniGrid-')}"), set()
    other.reset(seed=0)
    with repscope.make_env("minigrid", task=task, num_envs=1) as env:
        env.reset()
        for action in np.random.default_rng(0).integers(4, size=1500):
            step = env.step([action])
            seen, reward, terminated, truncated, _ = other.step(action)
            cells = step.last_observation[0, :, ::2, ::2].T // [25, 51, 127]
            np.testing.assert_array_equal(cells, seen["image"])
            assert (step.reward[0], step.terminated[0]) == (pytest.approx(reward), terminated)
            assert step.ended[0] == (terminated or truncated)
            if step.ended[0]:
                ends.add(terminated)
                other.reset()
    assert ends == {True, False}


def test_a_level_is_one_layout_whatever_the_seed():
    first = {}
    for seed in (0, 1):
        with repscope.make_env("minigrid", task="DoorKey-8x8-v0", num_levels=4, seed=seed) as env:
            for image, level in zip(env.reset(), env.step(np.zeros(16)).level, strict=True):
                assert first.setdefault(level, image.tobytes()) == image.tobytes()
    assert (sorted(first), len(set(first.values()))) == ([0, 1, 2, 3], 4)


@pytest.mark.parametrize(("task", "warns"), [("Fetch-5x5-N2-v0", True), ("Empty-5x5-v0", False)])
def test_a_task_whose_mission_the_agent_would_need_is_warned_of(recwarn, task, warns):
    repscope.make_env("minigrid", task=task, num_envs=1).close()
    assert any("names its goal in a mission" in str(each.message) for each in recwarn) == warns
