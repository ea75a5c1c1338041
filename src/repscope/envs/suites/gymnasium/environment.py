"""Gymnasium environments, with their observations and actions put into repscope's form."""

import atexit
import copy
import importlib.util
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Literal, final

import gymnasium
import numpy as np
from numpy.typing import NDArray

from repscope import user_code
from repscope.components.observations import ONLY, Entry, Observations, unnamed
from repscope.envs.contract import EnvSettings, Images, Split, env_seeds, level_range
from repscope.envs.replayed import Outcome, ReplayedEnvironment, Simulator
from repscope.envs.suites.gymnasium import mujoco_contexts
from repscope.envs.suites.gymnasium.action_spaces import ActionMap
from repscope.envs.suites.gymnasium.observations import Reader, select
from repscope.envs.suites.gymnasium.settings import GymnasiumSettings
from repscope.errors import UserError
from repscope.system.messages import logger

Env = gymnasium.Env[Any, Any]

_REGISTERED_BY = {
    "repscope.envs.suites.gymnasium.own_tasks": ("BlindCartPole-", "TimedHopper-"),
    "ale_py": ("ALE/",),
    "minigrid": ("MiniGrid-", "BabyAI-"),
}
"""Packages whose ids Gymnasium knows only once they are imported."""
_tell_once = cache(logger.info)
_SPACES: dict[tuple[str, str], gymnasium.Space[Any]] = {}
_SCALARS = (float, int, np.floating, np.bool_)
_TABLES = ("factors", "targets")
_RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


@final
class Adapter(Simulator):
    """One environment. All of a batch share the first one's `reader`, so that they read alike."""

    def __init__(self, settings: GymnasiumSettings, split: Split, reader: Reader | None) -> None:
        self._settings, self.levels = settings, level_range(settings.num_levels, split)
        arguments = settings.arguments(split)
        self.env = make_gymnasium_env(settings.task, arguments)
        with _named(settings):
            selection = select(self.env.observation_space, settings)
            if settings.pictures == "render":
                self._check_renders()
        if settings.pictures == "render" and self.env.render_mode != "rgb_array":
            mujoco_contexts.close(self.env)
            self.env = make_gymnasium_env(settings.task, arguments | {"render_mode": "rgb_array"})
        self._takes_care = user_code.is_reference(settings.task) or self.env.render_mode is not None
        self._close = weakref.finalize(self, mujoco_contexts.close, self.env)
        atexit.register(self._close)  # after EGL's own hook, so as to run before it
        with _named(settings):
            self._action_map = ActionMap(self.env.action_space, settings)
        self.actions = self._action_map.actions
        if reader is None:  # from level 0 whatever the seed and the split
            first, _ = self._results("reset", lambda: self.env.reset(seed=0))
            with _named(settings):
                reader = Reader(selection, first, self.render, settings)
        self.reader = reader

    def reset(self, seed: int) -> int:
        level = self.levels[seed % len(self.levels)]
        self._observation, info = self._results("reset", lambda: self.env.reset(seed=level))
        self.info: dict[str, Any] = {kind: {} for kind in _TABLES}
        self._note(info)
        return level

    def step(self, action: NDArray[Any]) -> Outcome:
        results = self._results("step", self.env.step, self._action_map.native(action))
        self._observation, reward, terminated, truncated, info = results
        self._note(info)
        return Outcome(
            float(self._scalar("reward", reward)),
            bool(self._scalar("terminated", terminated)),
            bool(self._scalar("truncated", truncated)),
        )

    def read(self) -> dict[str, NDArray[Any]]:
        """The current observation."""
        return self.reader.read(self._observation, self.render)

    def render(self) -> Any:
        return self._call("render", self.env.render)

    def close(self) -> None:
        with user_code.blamed(self._settings.task, "close()"):
            self._close()

    def _check_renders(self) -> None:
        if "rgb_array" not in (self.env.render_mode, *self.env.metadata.get("render_modes", ())):
            raise UserError('it cannot be rendered, as it has no render mode "rgb_array".')

    def _call(self, method: str, call: Callable[..., Any], *arguments: Any) -> Any:
        """What the environment raises is shown as its own."""
        if self._takes_care:  # it may import a module, or draw
            with user_code.blamed(self._settings.task, f"{method}()"):
                return mujoco_contexts.with_context(self.env, lambda: call(*arguments))
        try:
            return call(*arguments)  # those blocks would cost as much as a small simulator's step
        except Exception:
            with user_code.blamed(self._settings.task, f"{method}()"):
                raise

    def _results(self, method: str, call: Callable[..., Any], *arguments: Any) -> Any:
        results, names = self._call(method, call, *arguments), _RESULTS[method]
        several = isinstance(results, tuple | list)
        if not (several and len(results) == len(names) and isinstance(results[-1], Mapping)):
            raise UserError(
                f"{method}() of {self._settings.task} must give ({', '.join(names)}), with a "
                "dictionary as info. The old Gym gave fewer values: for such an environment, see "
                "Gymnasium's migration guide, or wrap it with Shimmy."
            )
        return results

    def _scalar(self, name: str, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise UserError(f"{self._settings.task} must give one number as {name}, not {value!r}.")
        return array.item()

    def _note(self, info: Mapping[str, Any]) -> None:
        """An entry that a step leaves out keeps its last value, as does a factor or a target."""
        for kind in (kind for kind in _TABLES if kind in info):
            given = info[kind]
            if kind == "targets" and not isinstance(given, Mapping):  # it means something else
                given = {}
            if not isinstance(given, Mapping):
                task = self._settings.task
                raise UserError(f'info["{kind}"] of {task} must be a dictionary, by name.')
            info = {**info, kind: self.info[kind] | {str(k): v for k, v in given.items()}}
        self.info |= info


@contextmanager
def _named(settings: EnvSettings) -> Iterator[None]:
    """Put the task's name before the message of an error in the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{settings.task}: {error}") from None


@final
class Gymnasium(ReplayedEnvironment[Adapter]):
    """A batch of them."""

    def __init__(self, settings: GymnasiumSettings, split: Split, seed: int, num_envs: int) -> None:
        with ExitStack() as on_failure:
            adapters: list[Adapter] = []
            for _ in range(num_envs):
                adapters.append(Adapter(settings, split, adapters[0].reader if adapters else None))
                on_failure.callback(adapters[-1].close)
            if len({id(each.env.unwrapped) for each in adapters}) < num_envs:
                raise UserError(f"{settings.task} must make a new environment at each call.")
            self.num_levels = len(adapters[0].levels) if settings.num_levels else 0
            self._reader = adapters[0].reader
            super().__init__(adapters, env_seeds(seed, split, num_envs), settings)
            on_failure.pop_all()
        source = "render()" if settings.pictures == "render" else "observation"
        readings = [
            f"reading {source} {k}".strip() + f", {v}. " for k, v in self._reader.images.items()
        ]
        _tell_once(f"{settings.task}: {''.join(readings)}The agent sees {self.observation_space}.")

    def observe(self, simulators: list[Adapter]) -> Observations:
        try:
            by_env = [adapter.read() for adapter in simulators]
        except UserError as error:
            raise UserError(f"{self._settings.task}: {error}") from None
        entries = {name: np.array([each[name] for each in by_env]) for name in by_env[0]}
        for name, values in entries.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                subject = f"the entry {name} of an observation" if name else "an observation"
                raise UserError(f"{self._settings.task}: {subject} holds NaN or infinity.")
        return unnamed(entries)

    def describe(self, first: dict[str, NDArray[Any]]) -> dict[str, Entry]:
        return {name: self._reader.describe(name, each.shape[1:]) for name, each in first.items()}

    def frames(self, observation: Observations) -> Images:
        if self.observation_space.images:
            return super().frames(observation)
        rendered = [adapter.render() for adapter in self.simulators]
        if rendered[0] is None:
            raise UserError(f"{self._settings.task} draws nothing, so there is nothing to film.")
        return np.stack(rendered).transpose(0, 3, 1, 2)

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


def observation_kind(settings: GymnasiumSettings) -> Literal["image", "vector", "mixed"]:
    """What the keys take from the environment's observation."""
    space = observation_space(settings)
    with _named(settings):
        selection = select(space, settings)
    if not selection.images:
        return "vector"
    return "image" if ONLY in selection.images else "mixed"


def observation_space(settings: GymnasiumSettings) -> gymnasium.Space[Any]:
    """Gymnasium's own. Making an environment can be slow, so those that ship with it are kept."""
    spec = gymnasium.registry.get(settings.task)
    is_stock = spec and str(spec.entry_point).startswith("gymnasium.envs.")
    known = _SPACES if is_stock else {}
    key = settings.task, repr(settings.arguments("train"))
    if key not in known:
        env = make_gymnasium_env(settings.task, settings.arguments("train"))
        known[key] = env.observation_space
        mujoco_contexts.close(env)
    return known[key]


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
