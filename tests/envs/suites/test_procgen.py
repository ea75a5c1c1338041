import numpy as np
import pytest
import torch

import repscope
from repscope.envs.contract import env_seeds
from repscope.envs.envpool_loader import load_envpool
from repscope.envs.suites.procgen.environment import GAMES

NO_OP, FIRE = 4, 9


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
        seed=[env_seeds(0, "train", 1)[0] % 2**31],
    )
    with repscope.make_env("procgen", num_envs=1) as env:
        np.testing.assert_array_equal(env.reset(), raw.reset()[0])
        endings = 0
        for action in np.random.default_rng(0).integers(15, size=(400, 1), dtype=np.int32):
            step, (image, reward, terminated, _, info) = env.step(action), raw.step(action)
            np.testing.assert_array_equal(step.last_observation, image)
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


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_every_game_is_restored_from_many_states(game):
    generator = np.random.default_rng(0)
    with repscope.make_env("procgen", task=game, num_envs=16) as env:
        env.reset()
        for _ in range(8):
            env.reset()  # so that games with long episodes have had some too
            for actions in generator.integers(15, size=(generator.integers(1, 60), 16)):
                env.step(actions)
            state, ahead = env.state_dict(), generator.integers(15, size=(12, 16))
            ahead[:2] = FIRE
            expected = [env.step(each).observation for each in ahead]
            assert env.load_state_dict(state) is None
            np.testing.assert_array_equal([env.step(each).observation for each in ahead], expected)


def test_dodgeball_keeps_its_aim_from_the_episode_before():
    with repscope.make_env("procgen", task="dodgeball", num_envs=9) as env:
        env.reset()
        env.step(np.arange(9))
        env.reset()
        state = env.state_dict()
        expected = [env.step([FIRE] * 9).observation for _ in range(12)]
        assert env.load_state_dict(state) is None
        replayed = [env.step([FIRE] * 9).observation for _ in range(12)]
    np.testing.assert_array_equal(replayed, expected)


def test_what_cannot_be_restored_starts_again():
    with repscope.make_env("procgen", num_envs=3) as env:
        before, state = env.reset(), env.state_dict()
        state["checksums"][1] += 1
        restarted, observation = env.load_state_dict(state)
        assert restarted.tolist() == [False, True, False]
        assert (observation != before).any(axis=(1, 2, 3)).tolist() == [False, True, False]


def test_envpool_takes_no_more_threads_than_pytorch():
    with repscope.make_env("procgen", num_envs=4) as env:
        assert env._pool.config["num_threads"] == torch.get_num_threads() == 1
