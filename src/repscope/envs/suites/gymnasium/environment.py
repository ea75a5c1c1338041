"""Gymnasium environments, with their observations and actions put into repscope's form."""

import atexit
import copy
import importlib.util
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, reduce
from operator import getitem
from typing import Any, final

import gymnasium
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from repscope import user_code
from repscope.envs.contract import LARGEST_SIZE, Images, Split, env_seeds, level_range
from repscope.envs.replayed import Outcome, ReplayedEnvironment, Simulator
from repscope.envs.suites.gymnasium import mujoco_contexts, observations
from repscope.envs.suites.gymnasium.action_spaces import ActionMap
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.envs.suites.gymnasium.state_vectors import StateReading
from repscope.errors import UserError
from repscope.system.messages import logger

Env = gymnasium.Env[Any, Any]

_REGISTERED_BY = {"ale_py": ("ALE/",), "minigrid": ("MiniGrid-", "BabyAI-")}
"""Packages whose ids Gymnasium knows only once they are imported."""
_tell_once = cache(logger.info)
_TABLES = ("factors", "targets")
_RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


@final
class Adapter(Simulator):
    """One environment. Its frames come out as uint8, with channels first."""

    def __init__(
        self, settings: GymnasiumSettings, split: Split, reading: observations.Reading | None
    ) -> None:
        self._settings, self.levels = settings, level_range(settings.num_levels, split)
        self._seen_light = False
        arguments = settings.arguments(split)
        self.env = make_gymnasium_env(settings.task, arguments)
        with self._named():
            self._path = observations.find_image(self.env.observation_space, settings)
            if self._path is None:
                self._check_renders()
        if self._path is None and self.env.render_mode != "rgb_array":
            mujoco_contexts.close(self.env)
            self.env = make_gymnasium_env(settings.task, arguments | {"render_mode": "rgb_array"})
        self._close = weakref.finalize(self, mujoco_contexts.close, self.env)
        with self._named():
            self._action_map = ActionMap(self.env.action_space, settings)
            self._state = StateReading(
                self.env.observation_space, self._path, str(settings.state_keys)
            )
        self.actions, self.state_size = self._action_map.actions, self._state.size
        self.reading = reading or self._first_reading()
        atexit.register(self._close)  # after EGL's own hook, so as to run before it

    def reset(self, seed: int) -> int:
        level = self.levels[seed % len(self.levels)]
        self._observation, info = self._results("reset", lambda: self.env.reset(seed=level))
        self.info: dict[str, Any] = {}
        self._note(info)
        return level

    def step(self, action: NDArray[Any]) -> Outcome:
        native = self._action_map.native(action)
        self._observation, *outcome, info = self._results("step", lambda: self.env.step(native))
        self._note(info)
        reward, terminated, truncated = map(self._scalar, _RESULTS["step"][1:], outcome)
        return Outcome(float(reward), bool(terminated), bool(truncated))

    def image(self) -> Images:
        """The current frame."""
        values, size = self._image(), self._settings.size
        with self._named():
            frame = self.reading.frame(values)
            if not self._seen_light and self.reading.doubts(values):
                raise UserError(
                    "its images are read from 0 to 255, but have shown nothing above 1. "
                    "Set env.pixel_range=[0,1] or [0,255]."
                )
            self._seen_light = self._seen_light or bool(frame.any())
            if not size and max(frame.shape[1:]) > LARGEST_SIZE:
                raise UserError(f"its images are over {LARGEST_SIZE} pixels a side. Set env.size.")
        if size and frame.shape[1:] != (size, size):
            box = Image.Resampling.BOX
            frame = np.stack(
                [np.asarray(Image.fromarray(c).resize((size, size), box)) for c in frame]
            )
        return np.ascontiguousarray(frame)

    def state_vector(self) -> NDArray[np.float32]:
        with self._named():
            return self._state.vector(self._observation)

    def close(self) -> None:
        with user_code.blamed(self._settings.task, "close()"):
            self._close()

    def _check_renders(self) -> None:
        if self._settings.pictures == "observation":
            raise UserError(f"its observations are not images: {self.env.observation_space}.")
        if "rgb_array" not in (self.env.render_mode, *self.env.metadata.get("render_modes", ())):
            raise UserError('it gives no images. It needs them as observations, or "rgb_array".')

    def _first_reading(self) -> observations.Reading:
        """From level 0 whatever the seed and the split, so that all of a run reads alike."""
        self._observation, _ = self._results("reset", lambda: self.env.reset(seed=0))
        space, first = self.env.observation_space, self._image()
        with self._named():
            return observations.choose_reading(space, self._path, first, self._settings)

    def _image(self) -> NDArray[Any]:
        if self._path is None:
            return np.asarray(self._call("render()", self.env.render))
        try:
            return np.asarray(reduce(getitem, self._path, self._observation))
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{self._settings.task}: an observation does not fit its observation_space."
            ) from error

    def _call(self, method: str, call: Callable[[], Any]) -> Any:
        with user_code.blamed(self._settings.task, method):
            return mujoco_contexts.with_context(self.env, call)

    def _results(self, method: str, call: Callable[[], Any]) -> Any:
        results, names = self._call(f"{method}()", call), _RESULTS[method]
        several = isinstance(results, tuple | list)
        if not (several and len(results) == len(names) and isinstance(results[-1], Mapping)):
            raise UserError(
                f"{method}() of {self._settings.task} must give ({', '.join(names)}), with a "
                "dictionary as info. The old Gym gave fewer values: for such an environment, see "
                "Gymnasium's migration guide, or wrap it with Shimmy."
            )
        return results

    def _scalar(self, name: str, value: Any) -> Any:
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise UserError(f"{self._settings.task} must give one number as {name}, not {value!r}.")
        return array.item()

    def _note(self, info: Mapping[str, Any]) -> None:
        """An entry that a step leaves out keeps its last value, as does a factor or a target."""
        for kind in _TABLES:
            given = info.get(kind, {})
            if kind == "targets" and not isinstance(given, Mapping):  # it means something else
                given = {}
            if not isinstance(given, Mapping):
                task = self._settings.task
                raise UserError(f'info["{kind}"] of {task} must be a dictionary, by name.')
            info = {**info, kind: self.info.get(kind, {}) | {str(k): v for k, v in given.items()}}
        self.info |= info

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise UserError(f"{self._settings.task}: {error}") from None


@final
class Gymnasium(ReplayedEnvironment[Adapter]):
    """A batch of them."""

    def __init__(self, settings: GymnasiumSettings, split: Split, seed: int, num_envs: int) -> None:
        with ExitStack() as on_failure:
            adapters: list[Adapter] = []
            for _ in range(num_envs):
                adapters.append(Adapter(settings, split, adapters[0].reading if adapters else None))
                on_failure.callback(adapters[-1].close)
            if len({id(each.env.unwrapped) for each in adapters}) < num_envs:
                raise UserError(f"{settings.task} must make a new environment at each call.")
            self.num_levels, self._reading = len(adapters[0].levels), adapters[0].reading
            self.state_size = adapters[0].state_size
            super().__init__(adapters, env_seeds(seed, split, num_envs), settings)
            on_failure.pop_all()
        shape = " × ".join(map(str, self.observation_shape))
        _tell_once(f"{settings.task}: reading {self._reading}. The agent sees {shape}.")

    def draw(self, simulators: list[Adapter]) -> Images:
        return np.stack([adapter.image() for adapter in simulators])

    def state_vectors(self) -> NDArray[np.float32]:
        return np.stack([adapter.state_vector() for adapter in self.simulators])

    def factors(self) -> dict[str, NDArray[Any]]:
        """The entries of `info["factors"]`."""
        return self._by_name([adapter.info["factors"] for adapter in self.simulators], "factors")

    def targets(self, info: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """The entries of `info["targets"]`, and those of `info` itself that are named."""
        infos = [adapter.info for adapter in self.simulators]
        for name in (name for name in info for each in infos if name not in each):
            known = ", ".join(sorted(map(str, infos[0].keys() - set(_TABLES)))) or "nothing"
            raise UserError(
                f"reset() of {self._settings.task} has no {name} in its info, but {known}."
            )
        return self._by_name([e["targets"] | {k: e[k] for k in info} for e in infos], "targets")

    def _by_name(self, by_env: list[dict[str, Any]], kind: str) -> dict[str, NDArray[Any]]:
        if any(each.keys() != by_env[0].keys() for each in by_env):
            task = self._settings.task
            raise UserError(f'every reset of {task} must give the same info["{kind}"].')
        return {name: np.array([each[name] for each in by_env]) for name in by_env[0]}

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"gymnasium {gymnasium.__version__}"}


def _draw_without_a_screen() -> None:
    """On a server, keep pygame from searching for a screen and a sound card."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
            os.environ.setdefault(driver, "dummy")


def make_gymnasium_env(task: str, arguments: dict[str, Any]) -> Env:
    _draw_without_a_screen()
    name = task
    if user_code.is_reference(task):
        _, name = user_code.load_module(task)  # for MODULE:Id-v0, importing registers the id

    def make() -> Any:
        own = copy.deepcopy(arguments)
        if name != task and name.isidentifier():
            return user_code.load(task)(**own)
        try:
            return gymnasium.make(_registered(name), disable_env_checker=True, **own)
        except gymnasium.error.Error as error:
            raise UserError(f"cannot make the environment {task}: {error}") from error

    with user_code.blamed(task, "its constructor"), mujoco_contexts.choosing_backend():
        env = make()
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"{task} must give a gymnasium.Env, not {type(env).__name__}.")
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise UserError(f"{task} needs an {space}, from gymnasium.spaces.")
    return env


def _registered(name: str) -> str:
    """An id, once any installed package that may register it has been imported."""
    for package, prefixes in _REGISTERED_BY.items():
        if name not in gymnasium.registry and importlib.util.find_spec(package):
            importlib.import_module(package)
        elif name not in gymnasium.registry and name.startswith(prefixes):
            raise UserError(f"{name} needs {package}. Run: pip install {package}")
    return name
