"""The one step contract that every environment keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from repscope.components.observations import Observations, ObservationSpace, named, unnamed
from repscope.components.seeding import derive_seed
from repscope.components.settings import NumEnvs, Settings
from repscope.components.state import State
from repscope.envs.actions import Actions, Box
from repscope.errors import UserError, unknown
from repscope.system.machine import machine_memory

Split = Literal["train", "test"]
SPLITS: tuple[Split, ...] = ("train", "test")
Images = NDArray[np.uint8]
"""[envs, channels, height, width]"""
Repaint = Callable[[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]], Images]
"""A frame for each pose, variant (0 is A, 1 is B) and colour (0 is blue, 1 is green)."""

LEVEL_LIMIT = 2**31 - 1
LARGEST_SIZE = 1024
"""Pixels a side of any image."""
MOST_PIXELS = 2**23
"""In one observation, over all the frames of its stack."""
_BYTES_A_PIXEL = 12  # three channels, in the four copies of an observation that a step holds


@dataclass(frozen=True)
class Step:
    """What one action of each env led to. Envs are on the first axis of every field.

    The arrays are the caller's to keep: no later step writes to them.
    """

    observation: Observations
    """To act on next. Where an episode ended, this is the first observation of the next one."""
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    """The episode reached an end of its own, so nothing follows it."""
    truncated: NDArray[np.bool_]
    """A time limit cut the episode short. Never true together with `terminated`."""
    last_observation: Observations
    """What the action led to. It differs from `observation` where an episode ended."""
    level: NDArray[np.int64]
    """The level in which the action was taken."""
    life_lost: NDArray[np.bool_] | None = None
    """In a game with several lives, where the action cost one."""

    @property
    def ended(self) -> NDArray[np.bool_]:
        """Where the episode is over, for either reason."""
        return self.terminated | self.truncated


class Restart(NamedTuple):
    """The envs that could not be restored, and so began their episodes again."""

    envs: NDArray[np.bool_]
    observation: Observations
    """Every env's."""


class Spaces(NamedTuple):
    """What an agent's networks have to fit."""

    observations: ObservationSpace
    actions: Actions


class Environment(ABC):
    """A batch of environments (envs) that step together, with no filler step between episodes.

    An observation is an array, or a flat dictionary of arrays, with the envs on its first axis.
    Images are [envs, channels, height, width].
    """

    num_envs: int
    num_levels: int
    """How many there are on this split. With 0, every episode has a new seed."""
    observation_space: ObservationSpace
    actions: Actions
    steps_per_action: int = 1
    """The action repeat."""
    frame_rate: int = 30
    """Steps a second, in a video."""
    repaint: Repaint | None = None
    """In an environment with variants and colours, draws `poses` again in any of them."""
    pose_names: Sequence[str] = ()

    @property
    def spaces(self) -> Spaces:
        return Spaces(self.observation_space, self.actions)

    @property
    def observation_shape(self) -> tuple[int, ...] | dict[str, tuple[int, ...]]:
        """That of one env's observation, or of each of its entries."""
        return unnamed({name: each.shape for name, each in self.observation_space.entries.items()})

    @property
    def frame_channels(self) -> int:
        """Of one frame of an image. An image may stack several, oldest first."""
        return self.observation_space.frame_channels

    @abstractmethod
    def reset(self) -> Observations:
        """Start a new episode in every env."""

    @abstractmethod
    def step(self, actions: ArrayLike) -> Step:
        """Take one action in each env, and start a new episode wherever one ends."""

    @abstractmethod
    def state_dict(self) -> State:
        """All that is needed to go on exactly from here, as arrays, numbers, lists and dicts."""

    @abstractmethod
    def load_state_dict(self, state: State) -> Restart | None:
        """Go back to a state saved by an environment with the same settings and seed.

        Only one that does not repeat itself from a seed can fail to, and then it says where.
        """

    def score(
        self, returns: NDArray[np.float64], levels: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        """Episodes' returns on a scale where 1 is the best, if this environment has one."""
        return None

    def level_name(self, level: int) -> str:
        """What to call a level in an image."""
        return f"level {level}"

    def frames(self, observation: Observations) -> Images:
        """What a video shows of each env, given its current observation."""
        space = self.observation_space
        for name, image in space.images.items():
            return np.array(
                named(space.for_agent(observation))[name][:, -image.frame_channels :].numpy()
            )
        raise UserError("this environment has no images, so there is nothing to film.")

    def factors(self) -> dict[str, NDArray[Any]]:
        """What the environment tells of each env's current state, such as its colour, by name."""
        return {}

    def targets(self, info: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Each env's true state, and those entries of its `info`, by name, for probes to read."""
        if info:
            raise UserError(
                f"{info[0]} must come from the info dictionary of a Gymnasium environment, and "
                "this is not one."
            )
        return self._true_state()

    def _true_state(self) -> dict[str, NDArray[Any]]:
        return {}

    def poses(self) -> NDArray[np.float64] | None:
        """Each env's joint positions, if the environment can `repaint` them."""
        return None

    def named(self, poses: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
        """Each joint's column of some poses, by its name."""
        return dict(zip(self.pose_names, poses.T, strict=True))

    def body(self) -> NDArray[np.bool_] | None:
        """Where the body is in each env's newest frame, if that is known."""
        return None

    def optimal_encoders(self) -> dict[str, Callable[[Any], Any]]:
        """The optimal representations, of the actor and the critic, if they are known."""
        return {}

    def provenance(self) -> dict[str, str]:
        """What decides this environment's images beyond its settings, for the run's record."""
        return {}

    def close(self) -> None:  # noqa: B027 (most environments hold nothing to release)
        """Release the simulator."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class EnvSettings(Settings, ABC):
    """The `env.*` keys. Each environment extends them, and builds itself from them."""

    task: str
    num_envs: NumEnvs = 64
    """Envs that step together in training."""

    @model_validator(mode="after")
    def _has_observations_of_a_usable_size(self) -> Self:
        check_observation_size(self._pixels())
        return self

    @property
    def steps_per_action(self) -> int:
        """The action repeat."""
        return 1

    @property
    def test_split(self) -> str:
        """What the test split has that training has not. It completes the words "On …"."""
        return "unseen levels"

    @abstractmethod
    def build(self, split: Split, seed: int, num_envs: int) -> Environment:
        """This environment, on one split."""

    def make(self, split: Split, seed: int) -> Environment:
        """This environment as a user asks for it, with `num_envs` envs."""
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        need = _BYTES_A_PIXEL * self.num_envs * self._pixels()
        if need > machine_memory():
            raise UserError(
                f"the observations of {self.num_envs:,} envs need about {need / 1e9:,.1f} GB, "
                "which is more memory than this machine has. "
                "Lower env.num_envs, env.size or env.frame_stack."
            )
        return self.build(split, seed, self.num_envs)

    def _pixels(self) -> int:
        """In one observation; or 0, if no key sets the size of a frame."""
        return int(getattr(self, "size", 0) ** 2 * getattr(self, "frame_stack", 1))

    def spaces(self) -> Spaces:
        """The observations and the actions."""
        with self.build("train", 0, 1) as env:
            return env.spaces

    def observation_kind(self) -> Literal["image", "vector", "mixed"]:
        """One image; no image; or a dictionary with images. Defaults may depend on it."""
        return "image"

    def for_video(self) -> Self:
        """The same environment, ready to give `frames`."""
        return self

    def has_continuous_actions(self) -> bool:
        return isinstance(self.spaces().actions, Box)


def check_observation_size(pixels: int) -> None:
    """Refuse a stack of frames that has too many pixels in all."""
    if pixels > MOST_PIXELS:
        raise UserError(
            f"an observation would have {pixels:,} pixels, and may have at most {MOST_PIXELS:,}. "
            "Lower env.size or env.frame_stack."
        )


def level_range(num_levels: int, split: Split) -> range:
    """The level ids of a split: the first `num_levels`, or all the rest."""
    if num_levels >= LEVEL_LIMIT:
        raise UserError(f"env.num_levels must be below {LEVEL_LIMIT}, to leave test levels.")
    num_levels = num_levels or LEVEL_LIMIT // 2  # without levels, each split has half the seeds
    return range(num_levels) if split == "train" else range(num_levels, LEVEL_LIMIT)


def env_seeds(seed: int, split: Split, num_envs: int) -> list[int]:
    """A random stream for each env. Other seeds and the other split get unrelated ones."""
    # "member" is part of every stored run's seeds. Another word would give them other levels.
    return [derive_seed(seed, "member", split, env_id) for env_id in range(num_envs)]
