"""Any Gymnasium environment that has pictures, as a batch that keeps the step contract."""

import importlib.util
import zlib
from collections import deque
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal, final

import numpy as np
import tomli_w
from numpy.typing import ArrayLike, NDArray
from pydantic import field_validator

from repscope.envs.contract import (
    Environment,
    EnvSettings,
    Pictures,
    Restart,
    Split,
    Step,
    member_seeds,
)
from repscope.errors import MissingExtraError, UserError
from repscope.seeding import derive_seed
from repscope.settings import Count, Whole

if TYPE_CHECKING:
    from repscope.envs.gymnasium_adapter import Adapter


class GymnasiumSettings(EnvSettings):
    """The `env.*` keys of a Gymnasium environment."""

    task: str = "CartPole-v1"
    """A Gymnasium id; or a class or factory, as FILE.py:NAME or MODULE:NAME."""
    pictures: Literal["auto", "observation", "render"] = "auto"
    """Where pictures come from. auto takes the observation if it is one, else renders."""
    size: Whole = 64
    """Pictures are resized to this many pixels a side. 0 keeps their size."""
    frame_stack: Count = 3
    """Frames in an observation, oldest first."""
    action_repeat: Count = 1
    """Environment steps for each action. Their rewards are summed."""
    rescale_actions: bool = True
    """Bounded actions run from -1 to 1, like a policy's mean. If false, over their own range."""
    time_limit: Count = 10_000
    """An episode that has not ended by this many environment steps is truncated."""
    kwargs: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Arguments of the environment, such as env.kwargs.gravity=9.8."""
    test_kwargs: dict[str, Any] = {}  # noqa: RUF012
    """Arguments that replace those on the test split."""

    @field_validator("kwargs", "test_kwargs")
    @classmethod
    def _can_be_saved(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            tomli_w.dumps(arguments)
        except TypeError as error:
            raise UserError(f"an environment's arguments must fit in TOML: {error}.") from error
        return arguments

    @property
    def steps_per_action(self) -> int:
        return self.action_repeat

    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        if importlib.util.find_spec("gymnasium") is None:
            raise MissingExtraError("A Gymnasium environment", "control")
        from repscope.envs.gymnasium_adapter import Adapter

        arguments = self.kwargs | (self.test_kwargs if split == "test" else {})
        adapter = partial(
            Adapter,
            self.task,
            arguments,
            pictures=self.pictures,
            size=self.size,
            rescale=self.rescale_actions,
        )
        members = [
            _Member(adapter(), self, split, each) for each in member_seeds(seed, split, num_envs)
        ]
        return Gymnasium(members, len(self.levels(split)), self.action_repeat)


class _Member:
    """One environment. Its level is its reset seed, so replaying its actions restores it."""

    def __init__(
        self, adapter: "Adapter", settings: GymnasiumSettings, split: Split, seed: int
    ) -> None:
        self.adapter, self._settings, self._seed = adapter, settings, seed
        self._levels = settings.levels(split)
        self._frames: deque[Pictures] = deque(maxlen=settings.frame_stack)
        self.begin(0)

    def begin(self, episode: int) -> None:
        """Start this member's episode of that number."""
        self.episode, self._time = episode, 0
        self.level = self._levels[derive_seed(self._seed, episode) % len(self._levels)]
        self._history: list[NDArray[Any]] = []
        self._frames.extend([self.adapter.reset(self.level)] * self._settings.frame_stack)

    def step(self, action: NDArray[Any]) -> tuple[float, bool, bool]:
        """The summed reward, `terminated` and `truncated`."""
        self._history.append(action)
        total = 0.0
        for _ in range(self._settings.action_repeat):
            reward, terminated, truncated = self.adapter.step(action)
            total, self._time = total + reward, self._time + 1
            truncated = truncated or self._time >= self._settings.time_limit
            if terminated or truncated:
                break
        self._frames.append(self.adapter.picture())
        return total, terminated, truncated and not terminated

    def observation(self) -> Pictures:
        return np.concatenate(self._frames)

    def state_dict(self) -> dict[str, Any]:
        checksum = zlib.crc32(self.observation().tobytes())
        return {"episode": self.episode, "history": np.array(self._history), "checksum": checksum}

    def replay(self, state: dict[str, Any]) -> bool:
        """Go back to a state. If that gives another picture, start the episode again, and fail."""
        self.begin(state["episode"])
        ended = any(any(self.step(action)[1:]) for action in state["history"])
        if ended or self.state_dict()["checksum"] != state["checksum"]:
            self.begin(state["episode"])
            return False
        return True


@final
class Gymnasium(Environment):
    """Members that step one after another."""

    def __init__(self, members: list[_Member], num_levels: int, action_repeat: int) -> None:
        self._members = members
        self.num_envs, self.num_levels = len(members), num_levels
        self.steps_per_action = action_repeat
        self.actions = members[0].adapter.actions
        channels, height, width = members[0].observation().shape
        self.observation_shape = channels, height, width
        self.frame_channels = len(members[0].adapter.picture())

    def reset(self) -> Pictures:
        for member in self._members:
            member.begin(member.episode + 1)
        return self._observe()

    def step(self, actions: ArrayLike) -> Step:
        pairs = zip(self._members, self.actions.executed(actions, self.num_envs), strict=True)
        outcomes = [member.step(action) for member, action in pairs]
        reward, terminated, truncated = map(np.array, zip(*outcomes, strict=True))
        level = np.array([member.level for member in self._members], np.int64)
        last_observation = self._observe()
        for index in np.flatnonzero(terminated | truncated):
            self._members[index].begin(self._members[index].episode + 1)
        return Step(
            observation=self._observe(),
            reward=reward.astype(np.float32),
            terminated=terminated,
            truncated=truncated,
            last_observation=last_observation,
            level=level,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"members": [member.state_dict() for member in self._members]}

    def load_state_dict(self, state: dict[str, Any]) -> Restart | None:
        pairs = zip(self._members, state["members"], strict=True)
        exact = np.array([member.replay(saved) for member, saved in pairs])
        return None if exact.all() else Restart(~exact, self._observe())

    def provenance(self) -> dict[str, str]:
        return {"renderer": f"gymnasium {version('gymnasium')}"}

    def close(self) -> None:
        for member in self._members:
            member.adapter.close()

    def _observe(self) -> Pictures:
        return np.stack([member.observation() for member in self._members])
