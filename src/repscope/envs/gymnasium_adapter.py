"""Gymnasium environments, with their pictures and actions put into repscope's form."""

import os
import sys
from collections.abc import Mapping
from typing import Any, final

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from PIL import Image

from repscope import user_code
from repscope.envs.actions import Actions, Box, Discrete
from repscope.envs.contract import LARGEST_SIZE, Pictures, Split, level_range, member_seeds
from repscope.envs.gymnasium import GymnasiumSettings
from repscope.envs.replayed import Outcome, ReplayedWorld, Simulator
from repscope.errors import UserError

Env = gymnasium.Env[Any, Any]
_MOST_CHANNELS = 4


@final
class Adapter(Simulator):
    """One environment. Its pictures come out as uint8, with channels first."""

    def __init__(self, settings: GymnasiumSettings, split: Split) -> None:
        task, pictures = settings.task, settings.pictures
        arguments = settings.kwargs | (settings.test_kwargs if split == "test" else {})
        self._task, self._size = task, settings.size
        self.levels = level_range(settings.num_levels, split)
        _draw_without_a_screen()
        self._env = _make(task, arguments)
        space = self._env.observation_space
        if pictures == "observation" and not _is_picture(space):
            raise UserError(f"the observations of {task} are not pictures: {space}.")
        self._renders = pictures == "render" or not _is_picture(space)
        if self._renders and self._env.render_mode != "rgb_array":
            if "rgb_array" not in self._env.metadata.get("render_modes", ()):
                raise UserError(
                    f"{task} gives no pictures. It needs image observations (uint8, or floats "
                    'from 0 to 1), or render_mode="rgb_array".'
                )
            self._env.close()
            self._env = _make(task, arguments | {"render_mode": "rgb_array"})
        self._rescale = settings.rescale_actions
        self.actions = self._actions()

    def reset(self, seed: int) -> int:
        level = self.levels[seed % len(self.levels)]
        self._observation, info = self._env.reset(seed=level)
        self.factors = self._factors(info)
        return level

    def step(self, action: NDArray[Any]) -> Outcome:
        self._observation, reward, terminated, truncated, info = self._env.step(
            self._native(action)
        )
        self.factors |= self._factors(info)
        return Outcome(float(reward), bool(terminated), bool(truncated))

    def picture(self) -> Pictures:
        """The current frame."""
        frame = np.asarray(self._render() if self._renders else self._observation)
        if frame.dtype.kind == "f":
            frame = np.round(255 * frame.clip(0, 1))
        frame = np.atleast_3d(frame).astype(np.uint8)
        if frame.shape[2] <= _MOST_CHANNELS or frame.shape[2] < frame.shape[0]:
            frame = frame.transpose(2, 0, 1)
        if self._size and frame.shape[1:] != (self._size, self._size):
            size, box = (self._size, self._size), Image.Resampling.BOX
            frame = np.stack([np.asarray(Image.fromarray(c).resize(size, box)) for c in frame])
        if max(frame.shape[1:]) > LARGEST_SIZE:
            raise UserError(
                f"the pictures of {self._task} are over {LARGEST_SIZE} pixels a side. Set env.size."
            )
        return np.ascontiguousarray(frame)

    def close(self) -> None:
        self._env.close()

    def _factors(self, info: dict[str, Any]) -> dict[str, NDArray[Any]]:
        if not isinstance(factors := info.get("factors", {}), Mapping):
            raise UserError(f'info["factors"] of {self._task} must be a dictionary, by name.')
        return {str(name): np.array(value) for name, value in factors.items()}

    def _render(self) -> Any:
        try:
            return self._env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise UserError(f"{self._task} cannot be drawn: {error}") from error

    def _actions(self) -> Actions:
        space = self._env.action_space
        if isinstance(space, spaces.Discrete):
            return Discrete(int(space.n))
        if not isinstance(space, spaces.Box):
            raise UserError(f"the actions of {self._task} must be Discrete or a Box, not {space}.")
        rescaled = self._rescaled(space)
        low, high = np.where(rescaled, -1, space.low), np.where(rescaled, 1, space.high)
        return Box(tuple(map(float, low.ravel())), tuple(map(float, high.ravel())))

    def _rescaled(self, space: spaces.Box) -> NDArray[np.bool_]:
        """The entries of an action that run from -1 to 1 here, whatever their own range."""
        return np.asarray(self._rescale & space.bounded_below & space.bounded_above)

    def _native(self, action: NDArray[Any]) -> Any:
        space = self._env.action_space
        if isinstance(space, spaces.Discrete):
            return int(action) + int(space.start)
        assert isinstance(space, spaces.Box)
        native, bounded = action.reshape(space.shape).astype(np.float64), self._rescaled(space)
        low, high = space.low[bounded], space.high[bounded]
        native[bounded] = low + (native[bounded] + 1) / 2 * (high - low)
        return native.astype(space.dtype).clip(space.low, space.high)


@final
class Gymnasium(ReplayedWorld[Adapter]):
    """A batch of them."""

    def __init__(self, settings: GymnasiumSettings, split: Split, seed: int, num_envs: int) -> None:
        adapters = [Adapter(settings, split) for _ in range(num_envs)]
        self.num_levels = len(adapters[0].levels)
        super().__init__(adapters, member_seeds(seed, split, num_envs), settings)

    def draw(self, simulators: list[Adapter]) -> Pictures:
        return np.stack([adapter.picture() for adapter in simulators])

    def factors(self) -> dict[str, NDArray[Any]]:
        """The entries of `info["factors"]`. One that a step leaves out keeps its last value."""
        members = [adapter.factors for adapter in self.simulators]
        if any(each.keys() != members[0].keys() for each in members):
            raise UserError(
                f'every reset of {self._settings.task} must give the same info["factors"].'
            )
        return {name: np.array([each[name] for each in members]) for name in members[0]}

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"gymnasium {gymnasium.__version__}"}


def _draw_without_a_screen() -> None:
    """On a server, keep pygame from searching for a screen and a sound card."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(driver, "dummy")


def _make(task: str, arguments: dict[str, Any]) -> Env:
    name = task
    if user_code.is_reference(task):
        _, name = user_code.load_module(task)  # for MODULE:Id-v0, importing registers the id
    try:
        if name != task and name.isidentifier():
            env = user_code.load(task)(**arguments)
        else:
            env = gymnasium.make(name, disable_env_checker=True, **arguments)
    except (gymnasium.error.Error, TypeError, ImportError) as error:
        raise UserError(f"cannot make the environment {task}: {error}") from error
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"{task} must give a gymnasium.Env, not {type(env).__name__}.")
    return env


def _is_picture(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return False
    top = 1 if np.issubdtype(space.dtype, np.floating) else 255
    return bool(space.low.min() >= 0 and space.high.max() <= top)
