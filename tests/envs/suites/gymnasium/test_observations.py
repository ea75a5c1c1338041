"""The rule by which a Gymnasium observation is read."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box

import repscope
from repscope.envs.suites.gymnasium import environment
from tests.envs.scripted import make

RAMP = np.arange(6 * 8 * 3).reshape(6, 8, 3)
BYTES = Box(0, 255, RAMP.shape, np.uint8)
SEEN = RAMP.transpose(2, 0, 1)
ODD = RAMP % 2


def first(space, *frames, **keys):
    with make(space, frames, **keys) as env:
        return env.reset()[0]


@pytest.mark.parametrize(
    ("space", "frame", "expected"),
    [
        (BYTES, RAMP.astype(float), SEEN),
        (BYTES, RAMP / 255, SEEN),
        (BYTES, RAMP.tolist(), SEEN),
        (BYTES, ODD == 1, 255 * (SEEN % 2)),
        (Box(0, 255, RAMP.shape), RAMP.astype(np.float32), SEEN),
        (Box(0, 1, RAMP.shape), RAMP / 255, SEEN),
        (Box(0, 1, RAMP.shape), RAMP.astype(np.uint8), SEEN),
        (Box(-1, 1, RAMP.shape), RAMP / 127.5 - 1, SEEN),
        (Box(0, 1, RAMP.shape, bool), ODD == 1, 255 * (SEEN % 2)),
        (Box(0, 1, RAMP.shape, np.uint8), ODD.astype(np.uint8), 255 * (SEEN % 2)),
        (spaces.MultiBinary(RAMP.shape), ODD.astype(np.int8), 255 * (SEEN % 2)),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Dict(c=BYTES)), {"b": {"c": RAMP}}, SEEN),
        (spaces.Tuple([Box(0, 1, (4,)), BYTES]), (0, RAMP), SEEN),
        (Box(0, 255, (2, 6, 8, 3), np.uint8), [RAMP, RAMP + 1], np.r_[SEEN, SEEN + 1]),
    ],
)
def test_every_usual_form_gives_the_same_frame(space, frame, expected):
    np.testing.assert_array_equal(first(space, frame, pictures="observation"), expected)


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((7, 7, 12), (12, 7, 7)),
        ((4, 4, 16), (16, 4, 4)),
        ((20, 10, 10), (20, 10, 10)),
        ((4, 84, 84), (4, 84, 84)),
        ((12, 84, 96), (12, 84, 96)),
        ((210, 160, 3), (3, 210, 160)),
    ],
)
def test_the_channels_are_found_by_the_shape(shape, seen):
    assert first(Box(0, 255, shape, np.uint8), np.zeros(shape, np.uint8)).shape == seen


@pytest.mark.parametrize(
    ("space", "frame", "key", "value", "expected"),
    [
        (Box(0, 255, (3, 8, 3), np.uint8), RAMP[:3], "layout", "channels_first", RAMP[:3]),
        (Box(0, 255, (3, 8, 3), np.uint8), RAMP[:3], "layout", "channels_last", SEEN[:, :3]),
        (Box(0, 65535, RAMP.shape, np.uint16), 4 * RAMP, "pixel_range", [0, 1020], SEEN),
        (Box(-np.inf, np.inf, RAMP.shape), RAMP - 9.0, "pixel_range", [-9, 246], SEEN),
        (Box(0, 1, RAMP.shape), RAMP.astype(float), "pixel_range", [0, 255], SEEN),
        (spaces.Dict(a=BYTES, b=BYTES), {"a": ODD, "b": RAMP}, "observation_key", "b", SEEN),
    ],
)
def test_what_is_ambiguous_names_the_key_that_settles_it(space, frame, key, value, expected):
    with pytest.raises(repscope.UserError, match=f"env.{key}"):
        first(space, frame, pictures="observation")
    np.testing.assert_array_equal(first(space, frame, **{key: value}), expected)


@pytest.mark.parametrize(
    ("later", "message"),
    [(RAMP / 255, "env.pixel_range"), (RAMP * np.nan, "NaN"), (RAMP[1:], "has shape")],
)
def test_a_later_frame_that_contradicts_the_reading_is_refused(later, message):
    with make(BYTES, [0.0 * RAMP, later]) as env, pytest.raises(repscope.UserError, match=message):
        env.step([0])


def test_the_reading_is_printed_once(capsys):
    environment._tell_once.cache_clear()
    for _ in range(2):
        make(spaces.Dict(image=BYTES), [{"image": RAMP}], size=4).close()
    (line,) = capsys.readouterr().err.splitlines()
    assert "observation image, 6 × 8 × 3, channels last, from 0 to 255" in line
    assert line.endswith("The agent sees image (a 3 × 4 × 4 image).")


@pytest.mark.parametrize(
    ("task", "image"),
    [("ALE/Pong-v5", lambda o: o), ("MiniGrid-Empty-5x5-v0", lambda o: o["image"])],
)
def test_atari_and_minigrid_need_no_prefix(task, image):
    keys = {"num_envs": 1, "size": 0, "frame_stack": 1, "pictures": "observation"}
    with repscope.make_env("gymnasium", task=task, **keys) as env:
        env.reset()
        step = env.step([1])
    with gymnasium.make(task) as plain:
        plain.reset(seed=int(step.level[0]))
        expected = image(plain.step(1)[0])
    np.testing.assert_array_equal(step.observation[0].transpose(1, 2, 0), expected)
