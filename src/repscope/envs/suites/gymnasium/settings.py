"""The `env.*` keys of any Gymnasium environment that has images."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field, field_validator

from repscope.components.settings import Count, Listed, TimeLimit, Whole
from repscope.envs.arguments import from_saved, to_saved, with_changes
from repscope.envs.contract import LARGEST_SIZE, Split
from repscope.envs.replayed import ReplayedSettings
from repscope.errors import UserError


class GymnasiumSettings(ReplayedSettings):
    """A level is a reset seed."""

    task: str = "CartPole-v1"
    """A Gymnasium id; or a class or factory, as FILE.py:NAME or MODULE:NAME."""
    num_levels: Count = 200
    """Training levels, with ids from 0. All later ids are test levels."""
    pictures: Literal["auto", "observation", "render"] = "auto"
    """Where images come from. auto takes the observation if it is one, else renders."""
    observation_key: str | int = ""
    """Which entry of a Dict or Tuple is the image, if there are several. Dots lead further in."""
    state_keys: Listed | int = ""
    """The entries that make the state vector, with commas between. By default all but images."""
    layout: Literal["auto", "channels_first", "channels_last"] = "auto"
    """Which axis of an image holds its channels. auto goes by its shape."""
    pixel_range: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """The values of black and white, such as [-1,1]. By default they follow from the space."""
    size: Annotated[Whole, Field(le=LARGEST_SIZE)] = 64
    """Images are resized to this many pixels a side. 0 keeps their size."""
    rescale_actions: bool = True
    """Bounded actions run from -1 to 1, like a policy's mean. If false, over their own range."""
    time_limit: TimeLimit = 10_000
    """An episode that has not ended by this many environment steps is truncated."""
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    """Arguments of the environment, such as env.kwargs.gravity=9.8."""
    test_kwargs: dict[str, Any] = {}  # noqa: RUF012
    """Arguments that replace those on the test split. A table keeps its other entries."""

    @field_validator("pixel_range")
    @classmethod
    def _is_a_range(cls, ends: list[float]) -> list[float]:
        if ends and not (len(ends) == 2 and ends[0] < ends[1]):
            raise UserError(f"env.pixel_range must be [LOW,HIGH], such as [-1,1], not {ends}.")
        return ends

    @field_validator("kwargs", "test_kwargs")
    @classmethod
    def _can_be_saved(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        saved: dict[str, Any] = to_saved(arguments)
        try:
            tomli_w.dumps(saved)
        except TypeError as error:
            raise UserError(f"an environment's arguments must fit in TOML: {error}.") from error
        return saved

    def arguments(self, split: Split) -> dict[str, Any]:
        """The keyword arguments of the environment on one split."""
        saved = with_changes(self.kwargs, self.test_kwargs if split == "test" else {})
        return dict(from_saved(saved))
