"""Steps as Gymnasium's vector environments and sampled buffers really give them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import repscope
from repscope.analysis.data.rows import draw_rows


class Echo(gymnasium.Env):
    """Shows the time and the last action, and ends after 4 to 7 steps."""

    observation_space = gymnasium.spaces.Box(0, 255, (1, 1, 2), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, sparse):
        self.sparse = sparse

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.length = 0, self.np_random.integers(4, 8)
        return self.frame(0), {}

    def step(self, action):
        self.time += 1
        ended = self.time == self.length
        return self.frame(action), float(ended or not self.sparse), ended, False, {}

    def frame(self, action):
        return np.array([[[30 * self.time, 20 * action]]], np.uint8)


def recorded(mode, sparse=False, steps=150):
    envs = SyncVectorEnv([lambda: Echo(sparse)] * 4, autoreset_mode=mode)
    (observation, _), generator, rows = envs.reset(seed=0), np.random.default_rng(0), []
    for _ in range(steps):
        action = generator.integers(2, size=4)
        following, reward, terminated, truncated, _ = envs.step(action)
        rows.append((observation, action, reward, terminated | truncated))
        observation = following
    names = "observations", "actions", "rewards", "ended"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_each_row_is_a_real_step_in_either_autoreset_mode(mode, sparse, named):
    steps = repscope.Transitions(**recorded(mode, sparse), autoreset=mode if named else None)
    rows = draw_rows(steps, 10_000, 1.0, seed=0)
    now, following = (
        each[:, 0, 0].astype(int) for each in (rows.observations, rows.next_observations)
    )
    assert set(now[:, 0]) == {0, 60, 120}
    np.testing.assert_array_equal(following, np.c_[now[:, 0] + 30, 20 * rows.actions])


def test_a_mode_that_the_steps_contradict_or_that_does_not_exist_is_refused():
    arrays = recorded(AutoresetMode.SAME_STEP)
    with pytest.raises(repscope.UserError, match='Did you mean autoreset="same_step"'):
        repscope.Transitions(**arrays, autoreset="next_step")
    with pytest.raises(repscope.UserError, match="unknown autoreset mode"):
        repscope.Transitions(**arrays, autoreset="later")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("flat", [False, True])
def test_rows_from_a_sampled_buffer_are_refused(seed, flat):
    arrays = recorded(AutoresetMode.SAME_STEP)
    if flat:
        arrays = {name: np.concatenate(each) for name, each in arrays.items()}
    rows = np.random.default_rng(seed).integers(len(arrays["ended"]), size=len(arrays["ended"]))
    sampled = {name: each[rows] for name, each in arrays.items()}
    with pytest.raises(repscope.UserError, match="not in time order"):
        repscope.Transitions(**sampled)
    assert len(repscope.Transitions(**sampled, in_order=True)) == 600


def test_shuffled_rows_with_made_up_episodes_are_pointed_out():
    arrays = recorded(AutoresetMode.SAME_STEP)
    rows = np.random.default_rng(0).permutation(150)
    arrays = {name: each[rows] for name, each in arrays.items()}
    arrays["ended"] = np.tile(np.arange(150)[:, None] % 10 == 9, 4)
    result = repscope.measure(repscope.Transitions(**arrays), {}, rows=50, probes=False)
    assert any("were shuffled" in note for note in result["notes"])


@pytest.mark.parametrize("preset", ["assembly", "shortcut", "minigrid"])
def test_steps_of_a_real_environment_pass_without_a_word(preset):
    generator = np.random.default_rng(0)
    with repscope.make_env(preset, num_envs=2) as env:
        steps = repscope.collect(
            env, lambda images: env.actions.random(2, generator), steps=300, level_rows=0
        )
    names = "observations", "actions", "rewards", "ended"
    again = repscope.Transitions(**{name: getattr(steps, name) for name in names})
    assert not any("shuffled" in note for note in again._notes)


@pytest.mark.parametrize("stored", [np.float32, lambda a: np.eye(2, dtype=np.float32)[a]])
def test_discrete_actions_are_discrete_in_any_type(stored):
    arrays = recorded(AutoresetMode.SAME_STEP)

    def inverse(actions):
        steps = repscope.Transitions(**arrays | {"actions": actions})
        entry = repscope.measure(steps, {}, rows=150, shuffles=0)["encoders"]["observation"]
        return entry["inverse"]["nats"], entry["inverse"]["neighbours"]["nats"]

    assert inverse(stored(arrays["actions"])) == pytest.approx(inverse(arrays["actions"]), abs=0.01)


def test_a_masked_array_is_refused_by_name():
    arrays = recorded(AutoresetMode.SAME_STEP)
    arrays["rewards"] = np.ma.masked_where(arrays["ended"], arrays["rewards"])
    with pytest.raises(repscope.UserError, match="rewards has masked entries"):
        repscope.Transitions(**arrays)


def test_any_of_several_saved_latents_may_show_the_order():
    generator = np.random.default_rng(0)
    ended = generator.random(600) < 0.1
    latents = {"noise": generator.normal(size=(600, 2)), "clock": np.sin(np.arange(600) / 5)}
    steps = repscope.Transitions(ended=ended, autoreset="same_step")
    notes = repscope.measure(steps, latents, probes=False, shuffles=0)["notes"]
    assert not any("shuffled" in note for note in notes)
    steps = repscope.Transitions(ended=ended, autoreset="same_step")
    with pytest.raises(repscope.UserError, match="not in time order"):
        repscope.measure(steps, {"noise": latents["noise"]})
