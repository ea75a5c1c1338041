import numpy as np
import pytest

import repscope
from repscope.envs.contract import member_seeds
from repscope.envs.envpool_loader import load_envpool
from repscope.envs.procgen import GAMES

NO_OP = 4


@pytest.mark.parametrize("game", GAMES)
def test_every_game_plays_and_is_restored_exactly(game):
    actions = np.random.default_rng(0).integers(15, size=(160, 3))
    with repscope.make_env("procgen", task=game, num_envs=3) as env:
        env.reset()
        env.reset()
        for each in actions[:120]:
            env.step(each)
        state = env.state_dict()
        expected = [env.step(each).observation for each in actions[120:]]
        env.load_state_dict(state)
        np.testing.assert_array_equal([env.step(a).observation for a in actions[120:]], expected)
    assert np.ptp(expected, axis=0).any()


def test_it_is_envpool_without_the_filler_step():
    raw = load_envpool().make(
        "StarpilotEasy-v0",
        env_type="gymnasium",
        num_envs=1,
        num_levels=200,
        seed=[member_seeds(0, "train", 1)[0] % 2**31],
    )
    with repscope.make_env("procgen", num_envs=1) as env:
        np.testing.assert_array_equal(env.reset(), raw.reset()[0])
        endings = 0
        for action in np.random.default_rng(0).integers(15, size=(400, 1), dtype=np.int32):
            step, (picture, reward, terminated, _, info) = env.step(action), raw.step(action)
            np.testing.assert_array_equal(step.last_observation, picture)
            assert (step.reward, step.ended, step.level) == (reward, terminated, info["level_seed"])
            if terminated:
                endings += 1
                np.testing.assert_array_equal(step.observation, raw.step(action)[0])
    assert endings >= 2


def test_the_step_limit_truncates():
    with repscope.make_env("procgen", task="maze", num_envs=2) as env:
        env.reset()
        steps = [env.step([NO_OP, NO_OP]) for _ in range(1000)]
    assert [time for time, step in enumerate(steps, 1) if step.truncated.all()] == [500, 1000]
    assert not any(step.terminated.any() for step in steps)


def test_only_easy_mode_has_a_normalised_score():
    returns = np.array([2.5, 64.0])
    with repscope.make_env("procgen", num_envs=1) as env:
        assert env.score(returns, np.zeros(2)).tolist() == [0, 1]
    with repscope.make_env("procgen", num_envs=1, difficulty="hard") as env:
        assert env.score(returns, np.zeros(2)) is None


def test_a_state_from_another_build_is_refused():
    with repscope.make_env("procgen", num_envs=1) as env:
        env.reset()
        with pytest.raises(repscope.UserError, match="draws other pictures"):
            env.load_state_dict(env.state_dict() | {"checksum": 0})
