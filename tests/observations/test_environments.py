"""An observation is what the environment gives."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture

import repscope
from repscope.components.observations import Image, Labels, Numbers, ObservationSpace
from tests.envs.scripted import make
from tests.folders import ROOT
from tests.observations.tasks import Reach

REACH = f"{ROOT}/tests/observations/tasks.py:Reach"


def test_cartpole_is_played_as_gymnasium_plays_it_and_nothing_is_rendered():
    seen = []

    def policy(observations):
        seen.append(observations)
        return (observations[:, 2] > 0).long()

    with repscope.make_env("gymnasium", task="CartPole-v1", num_envs=1, num_levels=1) as env:
        steps = repscope.collect(env, policy, steps=20, level_rows=0)
        assert env.simulators[0].env.render_mode is None
    stock = gymnasium.make("CartPole-v1")
    expected = [stock.reset(seed=0)[0]] + [stock.step(a)[0] for a in steps.actions[:-1, 0]]
    np.testing.assert_array_equal(torch.cat(seen), expected)
    np.testing.assert_array_equal(steps.observations[:, 0], expected)


def test_a_model_gets_every_entry_in_its_own_units():
    seen = []

    def policy(observations):
        seen.append(observations)
        return torch.zeros(1, 1)

    with repscope.make_env("gymnasium", task=REACH, num_envs=1, num_levels=1) as env:
        repscope.collect(env, policy, steps=1, level_rows=0)
    first, _ = Reach().reset(seed=0)
    expected = {
        "arm.angles": first["arm"]["angles"],
        "arm.time": 1,
        "camera": first["camera"].transpose(2, 0, 1),
        "depth": first["depth"],
        "switches": first["switches"],
    }
    assert {each.dtype for each in seen[0].values()} == {torch.float32}
    np.testing.assert_equal({name: each[0].numpy() for name, each in seen[0].items()}, expected)


def test_a_tuples_entries_are_numbered():
    with repscope.make_env("gymnasium", task="Blackjack-v1", num_envs=3) as env:
        assert {name: each.shape for name, each in env.reset().items()} == dict.fromkeys(
            "012", (3,)
        )


def test_only_the_entries_that_are_named_are_kept():
    with repscope.make_env("gymnasium", task=REACH, observation_key="switches,arm.time") as env:
        assert list(env.reset()) == ["switches", "arm.time"]


def test_a_stack_of_vectors_is_oldest_first():
    frames = np.arange(16, dtype=np.float32).reshape(8, 2)
    with make(spaces.Box(0, 20, (2,)), frames, frame_stack=3) as env:
        env.reset()
        assert env.step([0]).observation.tolist() == [[0, 1, 0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("space", "frames", "message"),
    [
        (spaces.Box(-1, 1, (2,)), [[0, 0], [0, np.nan]], "holds NaN"),
        (spaces.Box(-1, 1, (2,)), [[0, 0], [0, 0, 0]], r"has shape \(3,\)"),
        (spaces.Discrete(3), [0, 3], "is 3, which is not in Discrete"),
        (spaces.Text(4), ["go"], "is a Text space"),
        (spaces.Graph(spaces.Discrete(2), None), [None], "is a Graph space"),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Text(4)), [{}], "env.observation_key=a"),
    ],
)
def test_a_bad_observation_is_named(space, frames, message):
    with pytest.raises(repscope.UserError, match=message), make(space, frames) as env:
        env.step([0])


@given(stack=st.integers(1, 3), side=st.integers(1, 3), rows=st.integers(0, 3))
def test_packing_loses_nothing_and_a_stack_is_rebuilt_from_its_frames(stack, side, rows):
    space = ObservationSpace(
        {"image": Image((stack, side, 1), 1), "x": Numbers((2,)), "n": Labels((), (range(9),))}
    )
    generator = np.random.default_rng(0)
    frames = generator.integers(256, size=(rows, 2 * stack - 1, side, 1), dtype=np.uint8)
    steps = [
        {
            "image": frames[:, time : time + stack],
            "x": generator.normal(size=(rows, 2)).astype(np.float32),
            "n": generator.integers(9, size=rows),
        }
        for time in range(stack)
    ]
    newest = torch.stack([space.newest(space.pack(each)) for each in steps], dim=1)
    rebuilt = space.unpack(space.stacked(newest))
    np.testing.assert_equal({name: each.numpy() for name, each in rebuilt.items()}, steps[-1])


def test_a_preview_of_a_dictionary_has_each_image_and_the_numbers(tmp_path):
    heights = []
    for kept in ("", "camera", "arm.angles,arm.time,switches"):
        keys = {"env.task": REACH, "env.observation_key": kept}
        with Picture.open(repscope.preview("gymnasium", keys, out=tmp_path / "a.png")) as sheet:
            heights.append(sheet.height)
    assert heights[0] == 2 * heights[1] + heights[2]


def test_in_the_memory_task_only_the_first_step_tells_the_cue_and_the_last_action_is_paid():
    with repscope.make_env("memory", num_envs=32) as env:
        steps = repscope.collect(env, lambda seen: torch.ones(len(seen)), steps=8192, level_rows=0)
    cue, first = steps.targets["cue"], steps.observations[..., 0] == 1
    agrees = (steps.observations[..., 1] > 0) == cue
    assert (agrees[first].all(), agrees[~first].mean()) == (True, pytest.approx(0.5, abs=0.02))
    np.testing.assert_array_equal(steps.rewards, steps.ended * cue)
    np.testing.assert_array_equal(steps.ended, steps.targets["time_left"] == 0)
    delays = set(zip(steps.levels[first], steps.targets["time_left"][first], strict=True))
    assert len(delays) == len(set(steps.levels[first]))


def test_the_blind_cartpole_shows_only_the_positions_of_gymnasiums():
    with repscope.make_env("gymnasium", task="BlindCartPole-v1", num_levels=1, num_envs=1) as env:
        seen = env.reset()[0]
    whole, _ = gymnasium.make("CartPole-v1").reset(seed=0)
    np.testing.assert_array_equal(seen, whole[[0, 2]])


@pytest.mark.filterwarnings("ignore:.*-v4 is out of date")
@pytest.mark.parametrize("squash", [False, True])
def test_the_timed_hopper_is_gymnasiums_with_the_time_added(squash):
    action, stock = np.array([3.0, -0.5, 0.1], np.float32), gymnasium.make("Hopper-v4")
    stock.reset(seed=0)
    keys = {"task": "TimedHopper-v4", "num_levels": 1, "kwargs": {"squash": squash}}
    with repscope.make_env("mujoco", **keys) as env:
        env.reset()
        for step in (1, 2):
            seen = env.step(action[None]).observation[0]
            expected, *_ = stock.step(np.tanh(action) if squash else action.clip(-1, 1))
            np.testing.assert_allclose(seen, [*expected, step / 1000], rtol=1e-5)


def test_a_stock_mujoco_task_prints_no_notice_and_leaves_no_log(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repscope.make_env("mujoco", task="HalfCheetah-v5").close()
    assert ("deprecated" in "".join(capfd.readouterr()), list(tmp_path.iterdir())) == (False, [])
