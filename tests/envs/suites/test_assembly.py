import numpy as np
import pytest
from scipy import stats

import repscope
from repscope.envs.episodes import EpisodeTally, summarise
from repscope.envs.suites.assembly import (
    ACCEPT,
    REJECT,
    _uniforms,
    design,
    parts_left,
    right_action,
)


def describe(image):
    """An image, read pixel by pixel: its specifications, its parts and the marker's place."""
    cells = [[tuple(image[:, 2 * row, 2 * i]) for i in range(8)] for row in range(3)]
    specifications, parts = ([cell for cell in row if any(cell)] for row in cells[:2])
    return specifications, parts, cells[2].index((255, 255, 255))


def test_rewards_and_endings_follow_from_the_image():
    env, generator = repscope.make_env("assembly", num_envs=8), np.random.default_rng(0)
    observation = env.reset()
    for _ in range(200):
        actions = generator.integers(2, size=8)
        step = env.step(actions)
        for env_id, image in enumerate(observation):
            specifications, parts, marker = describe(image)
            right = REJECT if parts[marker] != specifications[marker] else ACCEPT
            missed = right == REJECT and actions[env_id] == ACCEPT
            assert step.reward[env_id] == (1 if actions[env_id] == right else -1)
            assert step.terminated[env_id] == (missed or marker == len(parts) - 1)
            assert right_action(observation)[env_id] == right
            assert parts_left(observation)[env_id] == len(parts) - marker
            assert describe(step.observation[env_id])[2] == (
                0 if step.ended[env_id] else marker + 1
            )
        observation = step.observation


def test_the_optimal_policy_scores_one():
    env, tally = repscope.make_env("assembly", split="test"), EpisodeTally(64)
    observation, episodes = env.reset(), []
    for _ in range(40):
        step = env.step(right_action(observation))
        observation, episodes = step.observation, episodes + tally.add(step)
    assert summarise(episodes, env)["score"] == 1


def test_levels_are_drawn_as_specified():
    parts, specifications, probability = design(np.arange(6000))
    assert set(parts) == {3, 4, 5, 6, 7, 8}
    assert stats.chisquare(np.bincount(parts)[3:]).pvalue > 0.001
    assert stats.chisquare(np.bincount(specifications.ravel(), minlength=4)).pvalue > 0.001
    assert stats.kstest(probability, stats.uniform(0.2, 0.3).cdf).pvalue > 0.001


def test_a_level_fixes_the_specifications_but_not_the_defects():
    described = map(describe, repscope.make_env("assembly", num_levels=1, num_envs=3000).reset())
    specifications, parts, _ = map(np.array, zip(*described, strict=True))
    assert (specifications == specifications[0]).all()
    defect_rates = (parts != specifications).any(axis=2).mean(axis=0)
    assert defect_rates == pytest.approx(design(np.array([0]))[2][0], abs=0.035)


def test_the_random_stream_is_splitmix64():
    draws, _ = _uniforms(np.array([0], np.uint64), 2)
    assert draws[0].tolist() == [
        (n >> 11) / 2**53 for n in (0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4)
    ]


def test_the_optimal_representations_hold_what_theory_says():
    env = repscope.make_env("assembly")
    transitions = repscope.collect(env, right_action, steps=2**14)
    result = repscope.measure(
        transitions, env.optimal_encoders(), rows=1500, shuffles=0, observation=False
    )
    actor, critic = (result["encoders"][name] for name in ("actor", "critic"))
    action_entropy = stats.entropy(np.bincount(transitions.actions.ravel()))
    assert actor["inverse"]["neighbours"]["nats"] == pytest.approx(action_entropy, abs=0.02)
    assert actor["forward"]["neighbours"]["nats"] == pytest.approx(0, abs=0.01)
    assert critic["value"]["neighbours"]["nats"] == pytest.approx(
        critic["value"]["neighbours"]["ceiling"], abs=1e-9
    )
    assert critic["inverse"]["neighbours"]["nats"] == pytest.approx(0, abs=0.01)
