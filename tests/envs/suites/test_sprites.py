import numpy as np
import pytest

import repscope


def test_each_factor_follows_only_its_own_value_and_action():
    """A regression of the next pose on this one and the action is diagonal, as is its noise."""
    generator, rows = np.random.default_rng(0), []
    with repscope.make_env("sprites", num_envs=64) as env:
        env.reset()
        for _ in range(15):
            before, actions = env.poses(), generator.uniform(-1, 1, (64, 3))
            env.step(actions)
            rows.append(np.c_[before, actions, env.poses()])
    rows = np.concatenate(rows)
    given, after = np.split(rows[np.abs(rows[:, :3]).max(axis=1) < 0.6], [6], axis=1)
    slopes = np.linalg.lstsq(given, after)[0]
    expected = np.r_[np.diag([1, 0.85, 0.7]), 0.3 * np.eye(3)]
    assert slopes == pytest.approx(expected, abs=0.03)
    assert np.corrcoef((after - given @ slopes).T) == pytest.approx(np.eye(3), abs=0.15)


def test_brightness_tells_the_size_and_not_the_shape():
    poses = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    with repscope.make_env("sprites", size=64, frame_stack=1) as env:
        square, diamond = (
            env.repaint(poses, np.full(200, shape), np.zeros(200, int)).sum(axis=(1, 2, 3))
            for shape in (0, 1)
        )
    assert diamond == pytest.approx(square, rel=0.02)
    assert np.corrcoef(np.sqrt(square), poses[:, 2])[0, 1] > 0.999


@pytest.mark.parametrize(("variant", "goal"), [("A", 0.5), ("B", -0.5)])
def test_the_shapes_have_opposite_goals(variant, goal):
    with repscope.make_env("sprites", num_envs=8, variant=variant) as env:
        env.reset()
        rewards = env.step(np.zeros((8, 3))).reward
        assert rewards == pytest.approx(1 - np.abs(env.poses() - goal).mean(axis=1), abs=1e-6)
