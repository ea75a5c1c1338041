import math

import numpy as np
import pytest
import torch

import repscope
from repscope.envs.suites.correlated.settings import ACTION_REPEATS


def at_random(env):
    generator = np.random.default_rng(0)
    return lambda images: env.actions.random(len(images), generator)


def test_a_colour_blind_encoder_shows_no_colour_though_it_goes_with_the_variant():
    def blind(images):
        light = images[:, -2] + images[:, -1]
        return torch.cat([light.sum(dim=1), light.sum(dim=2)], dim=1)

    def one_feature_sees(images):
        return torch.cat([blind(images), (images[:, -1] - images[:, -2]).sum((1, 2))[:, None]], 1)

    with repscope.make_env("shortcut", num_envs=16, correlation=1.0) as env:
        transitions = repscope.collect(env, at_random(env), steps=640)
    encoders = {"blind": blind, "seeing": one_feature_sees}
    found = repscope.measure(transitions, encoders, rows=300, observation=False)["factors"]
    colour, seeing = found["colour"]["blind"], found["colour"]["seeing"]
    assert (colour["neighbours"]["no_information"], colour["gathered"], max(colour["moves"])) == (
        True,
        None,
        0,
    )
    assert found["variant"]["blind"]["neighbours"]["nats"] == pytest.approx(math.log(2), abs=0.02)
    assert seeing["features"][-1] == pytest.approx(math.log(2), abs=0.02)
    assert np.flatnonzero(seeing["moves"]).tolist() == [32]


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("shortcut", {"greyscale": True}),
        *(("correlated", {"task": t, "size": 32}) for t in ACTION_REPEATS),
    ],
)
def test_a_pose_repainted_in_its_own_scenario_is_the_frame_that_was_seen(preset, settings):
    with repscope.make_env(preset, num_envs=3, correlation=0.5, **settings) as env:
        steps = repscope.collect(env, at_random(env), steps=12)
    poses, levels = steps._scenes.poses.reshape(12, -1), steps.levels.ravel()
    frames = steps.observations[:, :, -3:].reshape(12, 3, *steps.observations.shape[-2:])
    np.testing.assert_array_equal(steps._scenes.repaint(poses, levels // 2, levels % 2), frames)


def test_a_factor_that_no_episode_changes_is_taken_once_an_episode():
    generator = np.random.default_rng(0)
    fingerprints = generator.normal(size=(150, 3)).repeat(10, axis=0)
    speed = generator.normal(size=1500)
    transitions = repscope.Transitions(
        observations=np.c_[fingerprints, speed].reshape(-1, 4, 1, 1),
        actions=np.zeros(1500, int),
        rewards=np.zeros(1500),
        ended=np.arange(1500) % 10 == 9,
        factors={"hidden": generator.choice(["x", "y"], 150).repeat(10), "speed": speed},
    )
    encoders = {"z": lambda images: images.flatten(1)}
    found = repscope.measure(transitions, encoders, rows=500, observation=False)["factors"]
    hidden = found["hidden"]["z"]["neighbours"]
    assert (hidden["rows"], hidden["no_information"]) == (150, True)
    assert (found["speed"]["z"]["probe"]["rows"], np.argmax(found["speed"]["z"]["features"])) == (
        500,
        3,
    )


def test_a_factor_that_the_level_fixes_is_taken_once_a_level():
    generator = np.random.default_rng(0)
    levels = generator.integers(60, size=400).repeat(4)
    transitions = repscope.Transitions(
        observations=generator.normal(size=(60, 3, 1, 1))[levels],
        actions=np.zeros(1600, int),
        rewards=np.zeros(1600),
        ended=np.arange(1600) % 4 == 3,
        levels=levels,
        factors={"hidden": generator.integers(2, size=60)[levels]},
    )
    encoders = {"z": lambda images: images.flatten(1)}
    found = repscope.measure(transitions, encoders, rows=200, observation=False)["factors"]
    hidden = found["hidden"]["z"]["neighbours"]
    assert (hidden["rows"], hidden["no_information"]) == (60, True)
