"""The `env.*` keys of any Gymnasium environment."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field, field_validator

from repscope.components.settings import Listed, TimeLimit, Whole
from repscope.envs.arguments import from_saved, to_saved, with_changes
from repscope.envs.contract import LARGEST_SIZE, Split
from repscope.envs.replayed import ReplayedSettings
from repscope.errors import UserError


class GymnasiumSettings(ReplayedSettings):
    """A level is a reset seed."""

    task: str = "CartPole-v1"
    """A Gymnasium id; or a class or factory, as FILE.py:NAME or MODULE:NAME."""
    num_levels: Whole = 200
    """Training repeats this many reset seeds, which are called levels. With 0, every episode has a
    new seed."""
    pictures: Literal["auto", "observation", "render"] = "auto"
    """What the agent sees. With "auto" it sees the whole observation, with "observation" only the
    image in it, and with "render" a frame from render()."""
    observation_key: Listed | int = ""
    """Keep only these entries of a Dict or Tuple, with commas between. Name a nested entry with
    dots, as in arm.angles."""
    state: bool = False
    """Observe a dictionary of one image and one state vector, which joins all the other entries."""
    state_keys: Listed | int = ""
    """The entries that make the state vector, with commas between. By default all but images."""
    layout: Literal["auto", "channels_first", "channels_last"] = "auto"
    """Which axis of an image holds its channels. auto goes by its shape."""
    pixel_range: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """Turn images into bytes, with these values for black and white, such as [-1,1]."""
    size: Annotated[Whole, Field(le=LARGEST_SIZE)] = 64
    """Images are resized to this height and width, in pixels. 0 keeps their size."""
    rescale_actions: bool = True
    """If true, bounded actions run from -1 to 1, and are mapped onto the environment's own
    range."""
    time_limit: TimeLimit = 10_000
    """An episode that has not ended by this many environment steps is truncated."""
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    """Arguments of the environment, such as env.kwargs.gravity=9.8."""
    test_kwargs: dict[str, Any] = {}  # noqa: RUF012
    """Arguments that differ on the test split. Those that it does not name stay as in
    env.kwargs."""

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

    @property
    def wants_one_image(self) -> bool:
        """Whether the keys ask for one image of bytes, and not for the whole observation."""
        return self.pictures != "auto" or self.state

    @property
    def test_split(self) -> str:
        return "other seeds, with the test arguments" if self.test_kwargs else "other seeds"

    def arguments(self, split: Split) -> dict[str, Any]:
        """The keyword arguments of the environment on one split."""
        saved = with_changes(self.kwargs, self.test_kwargs if split == "test" else {})
        return dict(from_saved(saved))
