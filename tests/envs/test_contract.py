"""One contract, over every environment."""

from dataclasses import asdict

import numpy as np
import pytest

import repscope
from repscope.envs.contract import env_seeds
from repscope.store.checkpoints import load_checkpoint, save_checkpoint
from tests.folders import EXAMPLES

ENVIRONMENTS = {
    "assembly": ("assembly", {}),
    "starpilot": ("procgen", {"task": "starpilot"}),
    "bigfish-hard": ("procgen", {"task": "bigfish", "difficulty": "hard"}),
    "gymnasium": ("gymnasium", {"task": f"{EXAMPLES}/aim.py:Aim", "action_repeat": 2, "size": 0}),
    "distractors": ("distractors", {"task": "walker2d", "size": 24, "time_limit": 25}),
    "correlated": ("correlated", {"size": 24, "time_limit": 100, "correlation": 0.5}),
    "shortcut": ("shortcut", {"correlation": 0.5}),
    "sprites": ("sprites", {"correlation": 0.5}),
    "minigrid": ("minigrid", {"task": "DoorKey-8x8-v0", "time_limit": 25}),
    "brax": ("distractors", {"physics": "brax", "size": 24, "time_limit": 25}),
}


@pytest.fixture(
    params=[pytest.param(w, marks=[pytest.mark.brax] * (w == "brax")) for w in ENVIRONMENTS]
)
def make(request):
    preset, settings = ENVIRONMENTS[request.param]
    return lambda **more: repscope.make_env(preset, **{"num_envs": 4} | settings | more)


def play(env, count, seed=0):
    generator = np.random.default_rng(seed)
    return [env.step(env.actions.random(env.num_envs, generator)) for _ in range(count)]


def assert_same(first, second):
    np.testing.assert_equal([asdict(step) for step in first], [asdict(step) for step in second])


def test_a_step_has_the_promised_types_and_shapes(make):
    with make() as env:
        first = env.reset()
        for step in play(env, 20):
            for images in (first, step.observation, step.last_observation):
                assert (images.dtype, images.shape) == (np.uint8, (4, *env.observation_shape))
            fields = step.reward, step.terminated, step.truncated, step.level
            assert [each.dtype for each in fields] == [np.float32, bool, bool, np.int64]
            assert {each.shape for each in fields} == {(4,)}


def test_the_last_observation_differs_only_where_an_episode_ended(make):
    with make() as env:
        env.reset()
        steps = play(env, 300)
    assert sum(step.ended.sum() for step in steps) >= 4
    for step in steps:
        differs = (step.observation != step.last_observation).any(axis=(1, 2, 3))
        np.testing.assert_array_equal(differs, step.ended)
        assert not (step.terminated & step.truncated).any()


def test_the_level_changes_only_after_an_episode_ends(make):
    with make() as env:
        env.reset()
        steps = play(env, 300)
    changed = np.diff([step.level for step in steps], axis=0) != 0
    ended = np.array([step.ended for step in steps[:-1]])
    assert changed.any()
    assert not (changed & ~ended).any()


def test_later_steps_leave_earlier_arrays_alone(make):
    with make() as env:
        env.reset()
        (step,) = play(env, 1)
        before = asdict(step)
        play(env, 100)
    np.testing.assert_equal(asdict(step), before)


def test_training_and_test_levels_are_disjoint(make, request):
    if any(name in request.node.name for name in ("correlated", "shortcut", "sprites")):
        pytest.skip("its splits differ in how often each scenario comes")
    seen = {}
    for split in ("train", "test"):
        with make(split=split, num_levels=5, num_envs=16) as env:
            seen[split] = set()
            for _ in range(8):
                env.reset()
                seen[split] |= set(play(env, 1)[0].level.tolist())
    assert seen["train"] == {0, 1, 2, 3, 4}
    assert min(seen["test"]) >= 5
    assert len(seen["test"]) == 128


def test_a_seed_fixes_everything_and_another_changes_it(make):
    played = []
    for seed in (1, 1, 2):
        with make(seed=seed, split="test") as env:
            env.reset()
            played.append(play(env, 150))
    assert_same(played[0], played[1])
    first, _, other = (
        {step.observation[m].tobytes() for step in each[:3] for m in range(4)} for each in played
    )
    assert len(first & other) < len(first) / 2
    first, _, other = ({level for step in each for level in step.level} for each in played)
    assert not first & other or max(first | other) < 4  # correlated control has only four


def test_an_env_does_not_depend_on_how_many_there_are(make):
    with make(num_envs=2) as few, make(num_envs=5) as many:
        np.testing.assert_array_equal(few.reset(), many.reset()[:2])


def test_a_state_saved_in_mid_episode_goes_on_exactly(make, tmp_path):
    with make() as env, make() as restored:
        env.reset()
        play(env, 203)
        save_checkpoint(tmp_path, 0, env.state_dict())
        expected = play(env, 150, seed=1)
        for each in (restored, env):
            each.load_state_dict(load_checkpoint(tmp_path))
            assert_same(play(each, 150, seed=1), expected)


@pytest.mark.parametrize(
    "actions", [[0, 0], [0, 0, 0, 99], [0, 0, 0, -1], [0, 0, 0, 0.5], [[np.nan]] * 4]
)
def test_wrong_actions_are_refused(make, actions):
    with make() as env:
        env.reset()
        with pytest.raises(repscope.UserError, match="actions"):
            env.step(actions)


def test_no_two_envs_seeds_or_splits_share_a_stream():
    seeds = [env_seeds(seed, split, 64) for seed in range(10) for split in ("train", "test")]
    assert len(np.unique(seeds)) == 10 * 2 * 64


def test_an_unknown_split_or_setting_is_named():
    with pytest.raises(repscope.UserError, match=r"unknown split tets\. Did you mean test"):
        repscope.make_env("assembly", split="tets")
    with pytest.raises(repscope.UserError, match=r"Did you mean env\.num_envs"):
        repscope.make_env("assembly", numenvs=3)
