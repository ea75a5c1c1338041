"""A Stable-Baselines3 `VecEnv` as an `Environment`, so that `collect` can record it."""

from collections.abc import Sequence
from typing import Any, NoReturn, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repscope.components.observations import Observations, ObservationSpace, for_each_entry
from repscope.envs.contract import Environment, Step
from repscope.envs.suites.gymnasium import BuildableSettings
from repscope.envs.suites.gymnasium.action_spaces import ActionMap
from repscope.errors import UserError


@final
class VecEnvironment(Environment):
    """It gives only what `collect` asks for. Images get their channels first, and nothing else."""

    num_levels = 0
    observation_space = ObservationSpace({})

    def __init__(self, env: Any, seed: int) -> None:
        self._env, self.num_envs = env, env.num_envs
        self._action_map = ActionMap(env.action_space, BuildableSettings(rescale_actions=False))
        self.actions = self._action_map.actions
        env.seed(seed % 2**31)

    def reset(self) -> Observations:
        observation = self._env.reset()
        self._infos = list(self._env.unwrapped.reset_infos)
        return self._read(observation)

    def step(self, actions: ArrayLike) -> Step:
        executed = self.actions.executed(actions, self.num_envs)
        native = np.array([self._action_map.native(each) for each in executed])
        observation, rewards, ended, infos = self._env.step(native)
        resets = self._env.unwrapped.reset_infos
        self._infos = [
            resets[env_id] if ended[env_id] else self._infos[env_id] | info
            for env_id, info in enumerate(infos)
        ]
        seen, levels = self._read(observation), np.zeros(self.num_envs, np.int64)
        # `collect` reads neither the last observation nor why an episode ended.
        return Step(seen, rewards, ended, np.zeros_like(ended), seen, levels)

    def targets(self, info: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        for name in (name for name in info for each in self._infos if name not in each):
            raise UserError(f"the environment's reset() has no {name} in its info.")
        by_env = [
            dict(each.get("targets", {})) | {k: each[k] for k in info} for each in self._infos
        ]
        return {name: np.array([each[name] for each in by_env]) for name in by_env[0]}

    def state_dict(self) -> NoReturn:
        raise NotImplementedError

    def load_state_dict(self, state: Any) -> NoReturn:
        raise NotImplementedError

    def _read(self, observation: Any) -> Observations:
        def entry(values: NDArray[Any]) -> NDArray[Any]:
            channels_last = values.ndim == 4 and values.shape[3] < values.shape[1]
            return np.array(np.moveaxis(values, -1, 1) if channels_last else values)

        read: Observations = for_each_entry(entry, observation)
        return read
