"""Atari, against ale-py with the field's preprocessing written out."""

import json

import cv2
import numpy as np
import pytest
from ale_py import Action, ALEInterface, LoggerMode, roms

import repscope
from repscope.config.experiment import resolve
from tests.agents.making import collect
from tests.training import train, weights


class Literal:
    """One frame without an action, FIRE if the game has it, and then four frames an action."""

    def __init__(self, game, mode=None):
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0)
        self.ale.loadROM(str(roms.get_rom_path(game)))
        if mode is not None:
            self.ale.setMode(mode)
        self.ale.reset_game()
        self.actions = self.ale.getMinimalActionSet()
        self.ale.act(Action.FIRE if Action.FIRE in self.actions else Action.NOOP)
        self.stack = [self.frame([self.ale.getScreenGrayscale()])] * 4

    def frame(self, screens):
        return cv2.resize(np.max(screens, axis=0), (84, 84), interpolation=cv2.INTER_AREA)

    def step(self, action):
        reward, screens, lives = 0, [], self.ale.lives()
        for _ in range(4):
            if not self.ale.game_over():
                reward += self.ale.act(self.actions[action])
                screens.append(self.ale.getScreenGrayscale())
        self.stack = [*self.stack[1:], self.frame(screens[-2:])]
        return reward, 0 < self.ale.lives() < lives


@pytest.mark.parametrize(
    ("game", "mode"),
    [("breakout", None), ("space_invaders", 2), ("ms_pacman", None), ("pong", None)],
)
def test_a_whole_games_frames_rewards_and_lives_are_those_of_ale_py(game, mode):
    literal, generator, total = Literal(game, mode), np.random.default_rng(0), 0
    options = {"noop_starts": 1, "test_mode": -1 if mode is None else mode}
    with repscope.make_env("atari", split="test", task=game, num_envs=1, **options) as env:
        np.testing.assert_array_equal(env.reset()[0], literal.stack)
        while not literal.ale.game_over():
            step = env.step(actions := env.actions.random(1, generator))
            assert (step.reward[0], step.life_lost[0]) == literal.step(actions[0])
            assert step.terminated[0] == literal.ale.game_over()
            if not step.terminated[0]:
                np.testing.assert_array_equal(step.observation[0], literal.stack)
            total += abs(step.reward[0])
    assert total > 0


def test_the_agent_learns_from_signs_and_lives_and_the_log_has_whole_games():
    keys = {"env.task": "space_invaders", "env.num_envs": 1, "agent.rollout_length": 1600}
    config = resolve({"preset": "atari"}, "paper", keys).config
    with config.env.make("train", 0) as env:
        learner = config.make_learner(env)
        rollout = collect(learner)
        game, score = learner.collector.episodes.recent[0], env.score(np.array([148, 1668.7]), None)
    assert set(rollout["rewards"].tolist()) == {0, 1}
    assert game.total_reward >= 5 * rollout["rewards"][: game.length].sum()
    assert (rollout["terminated"][: game.length].sum(), score.tolist()) == (3, [0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("sticky", [0, 0.25])
def test_a_resume_is_exact_or_recorded_as_not(tmp_path, sticky):
    keys = (
        "env.task=breakout",
        "env.time_limit=90",
        f"env.sticky_actions={sticky}",
        "env.num_envs=2",
    )
    keys += "evaluation.episodes=1", "actor.epochs=1"
    train(tmp_path / "resumed", *keys, "steps=256", preset="atari")
    repscope.train(tmp_path / "resumed", "steps=512")
    inexact = json.loads((tmp_path / "resumed/run.json").read_text())["inexact_resumes"]
    assert inexact == [256] * bool(sticky)
    if not sticky:
        train(tmp_path / "alone", *keys, "steps=512", preset="atari")
        assert weights(tmp_path / "resumed") == weights(tmp_path / "alone")


@pytest.mark.parametrize(
    ("keys", "message"),
    [("env.task=Breakout", "Did you mean breakout?"), ("env.test_mode=99", "pong has no mode 99")],
)
def test_a_game_or_mode_that_does_not_exist_is_refused(cli, tmp_path, keys, message):
    status, _, error = cli("train", "atari", keys, "--out", tmp_path / "run")
    assert (status, message in error, (tmp_path / "run").exists()) == (2, True, False), error
