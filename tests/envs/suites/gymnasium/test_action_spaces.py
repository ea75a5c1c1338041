"""Actions on their way to a Gymnasium environment, and what its steps give back."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box

import repscope
from tests.envs.scripted import make, prepare, received

QUICK = {
    "agent": {"encoder": "small", "rollout_length": 16, "discount": 0, "minibatches": 2},
    "actor.learning_rate": 3e-3,
    "steps": 6144,
}


def sent(space, *actions, **keys):
    with make(actions=space, **keys) as env:
        for action in actions:
            env.step([action])
    assert all(space.contains(each) for each in received)
    return received


@pytest.mark.parametrize("space", [Box(0, 4, (1,), np.int64), Box(-128, 127, (1,), np.int8)])
def test_whole_numbers_are_reached_evenly(space):
    count = int(space.high[0]) - int(space.low[0]) + 1
    evenly = (np.arange(4 * count)[:, None] + 0.5) / (2 * count) - 1
    values = np.ravel(sent(space, *evenly, [-1], [1])).tolist()
    assert values == [*np.repeat(np.arange(count), 4) + space.low[0], *space.low, *space.high]


def test_without_rescaling_the_nearest_whole_number_is_taken():
    space = Box(-3, 3, (2,), np.int64)
    assert sent(space, [1.9, -1.9], rescale_actions=False)[0].tolist() == [2, -2]


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (Box(-1, 1, (1,)), 1e-20, np.float32(1e-20)),
        (Box(-6e4, 6e4, (1,), np.float16), 0.5, 3e4),
        (Box(1e9, 1e9 + 1, (1,), np.float64), 0.5, 1e9 + 0.75),
        (Box(-np.finfo("f4").max, np.finfo("f4").max, (1,)), 3, 3),
    ],
)
def test_rescaling_loses_no_precision(space, action, expected):
    assert sent(space, [action])[0] == expected


def test_a_range_that_float32_cannot_resolve_must_be_rescaled():
    with pytest.raises(repscope.UserError, match="rescale_actions=true"):
        make(actions=Box(1e9, 1e9 + 1, (1,), np.float64), rescale_actions=False)


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [2, 0], [1, 5]),
        (spaces.MultiBinary([2, 2]), [1, 0, 0, 1], [[1, 0], [0, 1]]),
        (spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(1)]), [2, 1], (3, [1])),
        (spaces.Dict(a=Box(0, 4, (1,)), b=Box(0, 2, (2,))), [0, 1, -1], {"a": [2], "b": [2, 0]}),
    ],
)
def test_compound_actions_arrive_in_their_own_form(space, action, expected):
    np.testing.assert_equal(sent(space, action)[0], expected)


@pytest.mark.parametrize(
    ("space", "best", "keys"),
    [
        (spaces.MultiDiscrete([3, 2, 4]), [2, 0, 1], {}),
        (Box(-5, 5, (1,)), [3], {"rescale_actions": False}),
        (Box(-np.inf, np.inf, (1,)), [3], {}),
    ],
)
def test_ppo_finds_the_best_action(space, best, keys, tmp_path):
    env = prepare(actions=space, reward=lambda action: -np.abs(action - best).sum()) | keys
    run = repscope.train("gymnasium", {"env": env}, QUICK, out=tmp_path, scale="smoke")
    assert run.evaluate()["splits"]["train"]["mean_return"] > -4  # a mean held at 1 gives -16


def test_several_choices_work_with_every_objective_and_analysis(tmp_path):
    keys = {"env": prepare(actions=spaces.MultiDiscrete([3, 2])), "agent.algorithm": "ppg"}
    keys |= {"actor.objectives": "mico,dynamics,advantage,drac", "agent.encoder": "small"}
    run = repscope.train("gymnasium", keys, out=tmp_path, scale="smoke")
    assert run.metrics[0]["entropy"] == pytest.approx(np.log(6), abs=0.01)
    assert (
        run.measure()["encoders"]["shared"]["inverse"]["neighbours"]["ceiling"] <= np.log(6) + 0.05
    )
    assert run.saliency()["outputs"]["action"]["totals"][0] > 0


@pytest.mark.parametrize("reward", [np.array([0.5]), [[0.5]], torch.tensor([0.5]), np.float16(0.5)])
def test_a_reward_in_an_array_is_a_reward(reward):
    with make(reward=lambda action: reward) as env:
        assert env.step([0]).reward.tolist() == [0.5]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"reward": lambda action: np.ones(2)}, "one number as reward"),
        ({"reward": lambda action: None}, "one number as reward"),
        ({"reward": lambda action: 1e39}, "NaN or infinite"),
        ({"finish": lambda results: results[:3] + results[4:]}, "old Gym"),
        (
            {"reward": lambda action: {}["speed"]},
            r"raised KeyError in step\(\): 'speed'\n.*test_action_spaces.py, line \d+: .*speed",
        ),
    ],
)
def test_a_wrong_step_is_named(script, message):
    with make(**script) as env, pytest.raises(repscope.UserError, match=message):
        env.step([0])


def test_stable_baselines_sac_acts_as_it_does_at_home_with_actions_rescaled():
    from stable_baselines3 import SAC

    with make(actions=Box(2, 10, (1,))) as env:
        agent = SAC("MlpPolicy", env.simulators[0].env, buffer_size=1, device="cpu")
        steps = repscope.collect(
            env, lambda o: agent.policy(o, deterministic=True), steps=1, level_rows=0
        )
    expected, _ = agent.predict(steps.observations[0, 0, 0], deterministic=True)
    np.testing.assert_allclose(received[-1], expected, rtol=1e-6)
