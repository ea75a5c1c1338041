"""The Arcade Learning Environment (Bellemare et al., 2013) through EnvPool, with its own ROMs."""

import zlib
from typing import Annotated, Any, final

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from repscope.components.observations import Image
from repscope.components.settings import Few, Fraction, NumEnvs, TimeLimit
from repscope.components.state import State
from repscope.envs.actions import Discrete
from repscope.envs.contract import Environment, EnvSettings, Split, env_seeds
from repscope.envs.envpool_loader import make_pool
from repscope.envs.pooled import Ids, Info, PoolEnvironment
from repscope.envs.suites.atari.scores import RANDOM_AND_HUMAN
from repscope.errors import UserError, unknown

Mode = Annotated[int, Field(ge=-1, lt=256)]

_SIDE = 84


class AtariSettings(EnvSettings):
    """The `env.*` keys of Atari. An episode is a whole game, with its raw rewards."""

    task: str = "pong"
    """One of the 57 games, such as breakout or space_invaders."""
    num_envs: NumEnvs = 8
    """Envs that step together in training."""
    frame_stack: Few = 4
    """Frames in an observation, oldest first."""
    action_repeat: Few = 4
    """Frames for each action. The agent sees the brighter of the last two at each pixel."""
    time_limit: TimeLimit = 108_000
    """A game that has not ended by this many frames is truncated."""
    noop_starts: Few = 30
    """A game begins with a random number of no-op frames, up to this many."""
    sticky_actions: Fraction = 0.0
    """The chance that a frame repeats the last action. Machado et al. (2018) advise 0.25."""
    mode: Mode = -1
    """The game's mode in ALE. -1 is its default."""
    difficulty: Mode = -1
    """The game's difficulty in ALE. -1 is its default."""
    test_mode: Mode = -1
    """The mode on the test split. -1 keeps that of training."""
    test_difficulty: Mode = -1
    """The difficulty on the test split. -1 keeps that of training."""

    @field_validator("task")
    @classmethod
    def _is_a_game(cls, task: str) -> str:
        if task not in RANDOM_AND_HUMAN:
            raise unknown("Atari game", task, RANDOM_AND_HUMAN)
        return task

    @property
    def steps_per_action(self) -> int:
        return self.action_repeat

    @property
    def test_split(self) -> str:
        own = self.test_mode in (-1, self.mode) and self.test_difficulty in (-1, self.difficulty)
        return "new episodes of the same game" if own else "another variation of the game"

    def has_continuous_actions(self) -> bool:
        return False

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        mode, difficulty = (
            test if split == "test" and test >= 0 else own
            for own, test in ((self.mode, self.test_mode), (self.difficulty, self.test_difficulty))
        )
        return Atari(self, mode, difficulty, env_seeds(seed, split, num_envs))


@final
class Atari(PoolEnvironment):
    """Grey frames of 84 × 84. A game has one level."""

    num_levels = 1
    frame_rate = 15

    def __init__(
        self, settings: AtariSettings, mode: int, difficulty: int, seeds: list[int]
    ) -> None:
        self._settings, self._mode, self._difficulty = settings, mode, difficulty
        self.steps_per_action = settings.action_repeat
        super().__init__(seeds, Image((settings.frame_stack, _SIDE, _SIDE), frame_channels=1))
        self.actions = Discrete(int(self._pool.action_space.n))

    def score(self, returns: NDArray[np.float64], levels: Ids) -> NDArray[np.float64] | None:
        """Human-normalised. People played the default mode, so a run with another has none."""
        settings = self._settings
        if (
            max(settings.mode, settings.difficulty, settings.test_mode, settings.test_difficulty)
            >= 0
        ):
            return None
        random, human = RANDOM_AND_HUMAN[settings.task]
        return (returns - random) / (human - random)

    def level_name(self, level: int) -> str:
        return "default mode" if self._mode < 0 else f"mode {self._mode}"

    def _make_pool(self, **options: Any) -> Any:
        settings = self._settings
        self._lives = np.zeros(self.num_envs, np.int64)
        self._memory = np.zeros((self.num_envs, 128), np.uint8)
        try:
            return make_pool(
                f"{settings.task.title().replace('_', '')}-v5",
                stack_num=settings.frame_stack,
                frame_skip=settings.action_repeat,
                max_episode_steps=-(-settings.time_limit // settings.action_repeat),
                noop_max=settings.noop_starts,
                repeat_action_probability=settings.sticky_actions,
                mode=self._mode,
                difficulty=self._difficulty,
                **options,
            )
        except RuntimeError as error:
            asked = f"mode {self._mode} at difficulty {self._difficulty}"
            raise UserError(f"{settings.task} has no {asked}: {error}") from None

    def _levels_of(self, info: Info) -> Ids:
        return np.zeros(self.num_envs, np.int64)

    def _lives_lost(self, info: Info) -> NDArray[np.bool_]:
        """Some games show no lives for a while before they end."""
        return np.asarray((info["lives"] < self._lives) & (info["lives"] > 0))

    def _note_reset(self, env_ids: Ids, info: Info) -> None:
        self._lives[env_ids], self._memory[env_ids] = info["lives"], info["ram"]

    def _note_step(self, env_ids: Ids, actions: Ids, info: Info) -> None:
        self._note_reset(env_ids, info)

    def _checksums(self) -> Ids:
        rows = zip(self._memory, super()._checksums().tolist(), strict=True)
        return np.array([zlib.crc32(memory.tobytes(), frames) for memory, frames in rows])

    def _astray(self, state: State) -> NDArray[np.bool_]:
        """Sticky actions draw from a stream that every earlier frame has moved."""
        sticky = (self._resets > 1) & (self._settings.sticky_actions > 0)
        return np.asarray(super()._astray(state) | sticky)
