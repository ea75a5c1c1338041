import copy

import gymnasium
import mujoco
import numpy as np
import pytest
from PIL import Image

import repscope
from repscope.envs.suites.distractors.engines import GYMNASIUM_IDS


def make(**settings):
    return repscope.make_env("distractors", **{"num_envs": 1, "size": 32} | settings)


def play(env, count):
    env.reset()
    generator = np.random.default_rng(0)
    return [env.step(env.actions.random(env.num_envs, generator)) for _ in range(count)]


@pytest.fixture
def videos(tmp_path):
    """Eight clips of five frames. Red tells the clip, and green the frame."""
    for clip in range(8):
        (tmp_path / f"clip {clip}").mkdir()
        for frame in range(5):
            Image.new("RGB", (8, 8), (30 * clip, 50 * frame, 0)).save(
                tmp_path / f"clip {clip}/{frame}.png"
            )
    return str(tmp_path)


@pytest.mark.parametrize(("task", "name"), GYMNASIUM_IDS.items())
def test_it_gives_gymnasiums_rewards_and_endings(task, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where MuJoCo logs its warnings
    generator = np.random.default_rng(0)
    with make(task=task, size=8, video_mode="none") as env, gymnasium.make(name) as stock:
        env.reset()
        (runner,) = env.simulators
        stock.reset(seed=runner.level)
        for _ in range(1000):
            action = 1.5 * env.actions.random(1, generator)
            step = env.step(action)
            clipped = action[0].clip(stock.action_space.low, stock.action_space.high)
            _, reward, terminated, truncated, _ = stock.step(clipped)
            assert (step.reward[0], step.terminated[0], step.truncated[0]) == (
                np.float32(reward),
                terminated,
                truncated,
            )
            if step.ended[0]:
                break
            mujoco.mj_kinematics(stock.unwrapped.model, drawn := copy.copy(stock.unwrapped.data))
            np.testing.assert_allclose(runner.data.xpos[: len(drawn.xpos)], drawn.xpos, atol=1e-12)
    assert step.ended[0]


@pytest.mark.parametrize(("split", "clips"), [("train", {0, 1}), ("test", {2, 3, 4, 5, 6, 7})])
def test_a_level_fixes_its_clip_which_runs_on_across_episodes_and_stays_in_its_split(
    videos, split, clips
):
    with make(
        videos=videos, video_mode="background", split=split, num_envs=24, time_limit=7
    ) as env:
        steps = play(env, 21)
    clip_of_level, shown = {}, []
    for step in steps:
        for level, red in zip(step.level, step.last_observation[:, -3, 0, 0], strict=True):
            assert clip_of_level.setdefault(level, red // 30) == red // 30
        shown.append(step.last_observation[:, -2, 0, 0] // 50)
        if step.ended.all():
            shown.append(step.observation[:, -2, 0, 0] // 50)
    assert set(clip_of_level.values()) == clips
    assert len(shown) == 21 + 3
    assert (np.diff(np.array(shown, int), axis=0) % 5 == 1).all()


def test_the_video_does_not_tell_the_time_in_a_level(videos):
    with make(videos=videos, video_mode="background", num_levels=1, time_limit=7) as env:
        steps = play(env, 35)
    first_frames = [step.observation[0, -2, 0, 0] // 50 for step in steps if step.ended[0]]
    assert sorted(first_frames) == [0, 1, 2, 3, 4]


def test_a_level_fixes_the_first_pose_whatever_the_seed():
    one, other = (make(num_levels=1, seed=seed, video_mode="none") for seed in (1, 2))
    with one, other:
        np.testing.assert_array_equal(one.reset(), other.reset())


def test_a_state_from_a_later_episode_restores_the_video(videos):
    settings = {"videos": videos, "num_envs": 3, "time_limit": 7}
    with make(**settings) as env, make(**settings) as restored:
        play(env, 17)
        assert restored.load_state_dict(env.state_dict()) is None
        for _ in range(10):
            actions = env.actions.random(3, np.random.default_rng(0))
            expected = env.step(actions).observation
            np.testing.assert_array_equal(restored.step(actions).observation, expected)


def test_the_three_modes(videos):
    frames = {}
    for mode in ("none", "background", "overlay"):
        with make(videos=videos, video_mode=mode) as env:
            frames[mode] = play(env, 3)[-1].observation[0, -3:].astype(int)
    video = frames["background"][:, :1, :1]
    np.testing.assert_allclose(frames["overlay"], (frames["none"] + video) / 2, atol=0.5)
    body = (frames["background"] != video).any(axis=0)
    assert 0.01 < body.mean() < 0.2
    np.testing.assert_array_equal(frames["background"][:, body], frames["none"][:, body])


def test_a_bad_folder_of_videos_stops_a_run_before_it_starts(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    status, _, error = cli(
        "train", "distractors", f"env.videos={tmp_path}/empty", "--out", tmp_path / "run"
    )
    assert (status, f"{tmp_path}/empty" in error) == (2, True)
    assert not (tmp_path / "run").exists()
