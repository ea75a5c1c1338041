import json

import gymnasium
import numpy as np
import pytest

import repscope
from repscope.envs.actions import Box
from tests.folders import EXAMPLES

AIM = f"{EXAMPLES}/aim.py:Aim"
ENVIRONMENTS = '''
import os
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

class Clock(gymnasium.Env):
    """Every pixel shows the time, and the reward is the action. It never ends."""
    action_space = Discrete(3, start=-1)

    def __init__(self, shape=(6, 6), floats=False):
        self.observation_space = Box(0, 1, shape) if floats else Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.draw(), {}

    def step(self, action):
        self.time += 1
        return self.draw(), action, False, False, {}

    def draw(self):
        space = self.observation_space
        return np.full(space.shape, self.time / 255 * space.high.max() + 1e-6).astype(space.dtype)

class Unseeded(Clock):
    def draw(self):
        return np.frombuffer(os.urandom(36), np.uint8).reshape(6, 6)

class Switches(Clock):
    action_space = gymnasium.spaces.Tuple([MultiBinary(3), Box(0, 1)])

class Blind(Clock):
    def __init__(self):
        self.observation_space = Box(-1, 1, (4,))

def always_the_same(env=Clock()):
    return env


def not_an_env():
    return 3

gymnasium.register("Clock-v0", Clock)
'''


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    file = tmp_path_factory.mktemp("code") / "environments.py"
    file.write_text(ENVIRONMENTS)
    return file


def make(task, **settings):
    return repscope.make_env("gymnasium", task=task, **{"num_envs": 1, "size": 0} | settings)


@pytest.mark.filterwarnings("ignore:pkg_resources is deprecated")
def test_a_rendered_environment_gives_gymnasiums_rewards_and_frames():
    with make("CartPole-v1", frame_stack=1, pictures="render") as env:
        env.reset()
        steps = [env.step([1]) for _ in range(12)]
    with gymnasium.make("CartPole-v1", render_mode="rgb_array") as plain:
        plain.reset(seed=int(steps[0].level[0]))
        for step in steps:
            _, reward, terminated, _, _ = plain.step(1)
            assert (step.reward[0], step.terminated[0]) == (reward, terminated)
            np.testing.assert_array_equal(
                step.last_observation[0].transpose(1, 2, 0), plain.render()
            )
            if terminated:
                break
    assert terminated


def test_stacking_repeat_and_the_time_limit(environments):
    with make(f"{environments}:Clock", action_repeat=2, time_limit=7) as env:
        assert env.reset()[0, :, 0, 0].tolist() == [0, 0, 0]
        steps = [env.step([0]) for _ in range(4)]
    stacks = [step.last_observation[0, :, 0, 0].tolist() for step in steps]
    assert stacks == [[0, 0, 2], [0, 2, 4], [2, 4, 6], [4, 6, 7]]
    assert [step.reward[0] for step in steps] == [-2, -2, -2, -1]
    assert [step.truncated[0] for step in steps] == [False, False, False, True]
    assert not steps[-1].observation.any()


@pytest.mark.parametrize(
    ("shape", "floats", "channels"),
    [
        ([9, 7], False, 1),
        ([9, 7, 1], False, 1),
        ([9, 7, 3], True, 3),
        ([3, 9, 7], False, 3),
        ([9, 7, 6], False, 6),
    ],
)
def test_images_in_any_layout_are_resized(environments, tmp_path, shape, floats, channels):
    settings = {"kwargs": {"shape": shape, "floats": floats}, "size": 5, "frame_stack": 1}
    with make(f"{environments}:Clock", **settings) as env:
        env.reset()
        expected = np.full((1, channels, 5, 5), 1 / 255 + 1e-6 if floats else 1)
        np.testing.assert_allclose(env.step([0]).observation, expected, rtol=1e-6)
    keys = {"env": settings | {"task": f"{environments}:Clock"}}
    assert repscope.preview("gymnasium", keys, out=tmp_path / "sheet.png").stat().st_size > 1000


def test_a_module_may_register_its_id(environments):
    with make(f"{environments}:Clock-v0") as env:
        assert env.observation_shape == (3, 6, 6)


def test_bounded_actions_run_from_minus_one_to_one_and_are_clipped():
    with make(AIM, frame_stack=1) as env:
        assert env.actions == Box((-1,), (1,))
        column = env.reset()[0, 0, 0].argmax()
        step = env.step([[(column + 4) / 7.5 - 1]])
        assert step.reward[0] == pytest.approx(1, abs=1e-6)
        assert env.step([[50]]).reward[0] == 1 - (11 - step.observation[0, 0, 0].argmax()) / 4


def test_actions_may_keep_their_own_range():
    with make(AIM, frame_stack=1, rescale_actions=False) as env:
        assert env.actions == Box((-4,), (11,))
        assert env.step([[env.reset()[0, 0, 0].argmax()]]).reward[0] == 1


def test_a_mistake_in_the_test_split_is_found_before_training(tmp_path):
    settings = {"env": {"task": AIM, "test_kwargs": {"color": 1}}}
    with pytest.raises(repscope.UserError, match="unexpected keyword argument 'color'"):
        repscope.train("gymnasium", settings, out=tmp_path / "run", scale="smoke")
    assert not (tmp_path / "run").exists()


def test_test_kwargs_make_the_test_split():
    settings = {"kwargs": {"length": 3}, "test_kwargs": {"colour": [0, 255, 0]}, "frame_stack": 1}
    for split, channel in (("train", 0), ("test", 1)):
        with make(AIM, split=split, **settings) as env:
            assert env.reset()[0].max(axis=(1, 2)).argmax() == channel
            assert [env.step([[0]]).ended[0] for _ in range(3)] == [False, False, True]


def test_an_environment_that_does_not_replay_is_resumed_and_recorded_as_inexact(
    environments, tmp_path, capsys
):
    settings = {"task": f"{environments}:Unseeded", "size": 0, "time_limit": 10}
    repscope.train(
        "gymnasium", {"env": settings}, "agent.encoder=small", out=tmp_path, scale="smoke"
    )
    assert repscope.train(tmp_path, "steps=384").metrics[-1]["mean_length"] == 10
    assert "did not replay exactly" in capsys.readouterr().err
    assert json.loads((tmp_path / "run.json").read_text())["inexact_resumes"] == [256]


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("CartPoll-v1", {}, "Did you mean: `CartPole`"),
        ("{environments}:Switches", {}, "must be all discrete"),
        ("{environments}:Blind", {"pictures": "render"}, "cannot be rendered"),
        ("{environments}:not_an_env", {}, "must give a gymnasium.Env"),
        ("{environments}:always_the_same", {"num_envs": 2}, "a new environment at each call"),
        ("{environments}:Clok", {}, "Did you mean Clock?"),
        ("{environments}:Clock", {"kwargs": {"speed": 1}}, "unexpected keyword argument 'speed'"),
        ("{environments}:Clock", {"kwargs": {"shape": {1, 2}}}, "must fit in TOML"),
        ("CartPole-v1", {"pictures": "observation"}, "holds no image"),
    ],
)
def test_an_unsuitable_environment_is_refused(environments, task, settings, message):
    with pytest.raises(repscope.UserError) as error:
        make(task.format(environments=environments), **settings)
    assert message in str(error.value)
