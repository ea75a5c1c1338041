import numpy as np
import pytest

import repscope


@pytest.mark.parametrize(("variant", "speed", "sides"), [("A", 0.25, (3, 6)), ("B", -0.25, (6, 3))])
def test_a_block_moves_by_its_shape_and_is_drawn_where_it_is(variant, speed, sides):
    generator = np.random.default_rng(0)
    with repscope.make_env("shortcut", variant=variant, colour="blue", num_envs=64) as env:
        env.reset()
        x = env.poses()[:, 0]
        assert (x.min(), x.max()) == pytest.approx((-1, 1), abs=0.15)
        for time in range(1, 21):
            actions = generator.uniform(-1.5, 1.5, (64, 1))
            step, x = env.step(actions), (x + speed * actions[:, 0].clip(-1, 1)).clip(-1, 1)
            np.testing.assert_allclose(step.reward, 1 - np.abs(x), atol=1e-6)
            assert (step.truncated.tolist(), step.terminated.any()) == ([time == 20] * 64, False)
            red, _, blue = step.last_observation[:, -3:].transpose(1, 0, 2, 3) / 255
            block = blue - red
            np.testing.assert_allclose(block.sum(axis=2).max(axis=1), sides[0], atol=0.02)
            np.testing.assert_allclose(block.sum(axis=1).max(axis=1), sides[1], atol=0.02)
            centres = block.sum(axis=1) @ (np.arange(16) - 7.5) / 18
            np.testing.assert_allclose(centres, 5 * x, atol=0.02)


def test_the_best_policy_scores_what_it_should():
    """It loses 0.25·k less than |x| at step k, until it is home: (¾² + ½² + ¼²) / 2 in all."""
    with repscope.make_env("shortcut", variant="A", num_envs=500) as env:
        env.reset()
        returns = sum(env.step(-4 * env.poses()).reward for _ in range(20))
        assert env.score(returns, None).mean() == pytest.approx(1 - 0.4375 / 20, abs=0.003)
