"""Environments with two bodies and a colour that mostly tells which (Dunion et al., 2023).

A scenario is a variant of the body with a colour. P(blue | A) = P(green | B) = ρ.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from repscope.components.observations import Observations
from repscope.components.settings import Fraction
from repscope.envs.contract import Images, Split, env_seeds
from repscope.envs.replayed import ReplayedEnvironment, ReplayedSettings, Simulator
from repscope.errors import UserError

SCENARIOS = ("A blue", "A green", "B blue", "B green", "A other", "B other")
"""By level id."""
_RGB = {"blue": (0.0, 0.0, 1.0), "green": (0.0, 1.0, 0.0)}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_POSES_AT_A_TIME = 64


def _rgb(value: object) -> object:
    """Read a colour that is not a name as three numbers from 0 to 1."""
    if value in ("correlated", "blue", "green"):
        return value
    try:
        red, green, blue = map(float, value.split(",") if isinstance(value, str) else value)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        red = green = blue = -1
    if not all(0 <= each <= 1 for each in (red, green, blue)):
        raise UserError(
            "env.colour must be correlated, blue, green, or red, green and blue from 0 to 1, "
            f"such as 1,0.5,0; not {value}."
        )
    return [red, green, blue]


class ScenarioSettings(ReplayedSettings):
    """The `env.*` keys of such an environment."""

    correlation: Fraction = 0.95
    """In training, the chance ρ that body A is blue and that body B is green."""
    test_correlation: Fraction = 0.05
    """That chance on the test split. 0.05 reverses the correlation, and 0.5 removes it."""
    variant: Literal["either", "A", "B"] = "either"
    """The body: A, B, or either, which draws one at random for each episode."""
    colour: Annotated[str | list[float], BeforeValidator(_rgb)] = "correlated"
    """The body's colour: correlated, blue, green, or red, green and blue values such as 1,0.5,0."""
    greyscale: bool = False
    """Take the colour out of every image."""
    state: bool = False
    """Observe the joint positions too, in a dictionary of image and state."""

    @property
    def test_split(self) -> str:
        return "the test correlation"

    def observation_kind(self) -> Literal["image", "mixed"]:
        return "mixed" if self.state else "image"

    def chances(self, correlation: float) -> dict[str, float]:
        """The probability, at this ρ, of each scenario that the keys allow."""
        variants = "AB" if self.variant == "either" else self.variant
        chances: dict[str, float] = {}
        for variant in variants:
            blue = correlation if variant == "A" else 1 - correlation
            colours = {"blue": blue, "green": 1 - blue}
            if self.colour != "correlated":
                colours = {self.colour if isinstance(self.colour, str) else "other": 1.0}
            chances |= {f"{variant} {name}": p / len(variants) for name, p in colours.items()}
        return chances

    def only(self, scenario: str) -> Self:
        """The same environment, with nothing but one of those scenarios."""
        variant, colour = scenario.split()
        fixed = {"variant": variant} | ({} if colour == "other" else {"colour": colour})
        return self.model_copy(update=fixed)

    def repaint(
        self, poses: NDArray[np.float64], variants: NDArray[np.int64], colours: NDArray[np.int64]
    ) -> Images:
        """A frame for each pose, variant (0 is A, 1 is B) and colour (0 is blue, 1 is green)."""
        rgb, parts = np.array(list(_RGB.values()))[colours], []
        order = np.argsort(variants, kind="stable")
        for number in np.unique(variants):
            variant, rows = "AB"[number], order[variants[order] == number]
            with self.only(f"{variant} blue").build("train", 0, 1) as environment:
                assert isinstance(environment, ScenarioEnvironment)
                for some in np.array_split(rows, -(-len(rows) // _POSES_AT_A_TIME)):
                    parts.append(
                        environment.finish(environment.paint(variant, poses[some], rgb[some])[0])
                    )
        return np.concatenate(parts)[np.argsort(order)]


class Scenario(NamedTuple):
    """What an episode's seed decides."""

    variant: str
    colour: str
    physics_seed: int


def draw_scenario(seed: int, settings: ScenarioSettings, correlation: float) -> Scenario:
    """A scenario by its chance, and a seed for the rest of the episode."""
    generator, chances = np.random.default_rng(seed), settings.chances(correlation)
    name = list(chances)[generator.choice(len(chances), p=list(chances.values()))]
    variant, colour = name.split()
    return Scenario(variant, colour, int(generator.integers(2**32)))


class ScenarioSimulator(Simulator):
    """One env. The level's id is its scenario."""

    scenario: Scenario

    def __init__(self, settings: ScenarioSettings, correlation: float) -> None:
        self._settings, self._correlation = settings, correlation

    def reset(self, seed: int) -> int:
        self.scenario = draw_scenario(seed, self._settings, self._correlation)
        self.begin()
        return SCENARIOS.index(f"{self.scenario.variant} {self.scenario.colour}")

    @abstractmethod
    def begin(self) -> None:
        """Go to the first state of the episode that `scenario` stands for."""

    @abstractmethod
    def pose(self) -> NDArray[np.float64]:
        """The joints' positions, which mean the same in both variants."""


S = TypeVar("S", bound=ScenarioSimulator)


class ScenarioEnvironment(ReplayedEnvironment[S]):
    """The two splits differ only in their correlation."""

    num_levels = 4

    def __init__(
        self,
        settings: ScenarioSettings,
        simulator: Callable[[Any, float], S],
        split: Split,
        seed: int,
        num_envs: int,
    ) -> None:
        self.repaint, self._greyscale = settings.repaint, settings.greyscale
        self._with_state = settings.state
        self._colours = _RGB | {"other": settings.colour}
        correlation = settings.correlation if split == "train" else settings.test_correlation
        simulators = [simulator(settings, correlation) for _ in range(num_envs)]
        super().__init__(simulators, env_seeds(seed, split, num_envs), settings)

    @abstractmethod
    def paint(
        self, variant: str, poses: NDArray[np.float64], colours: NDArray[np.float64]
    ) -> tuple[Images, NDArray[np.bool_]]:
        """Frames of a variant that some env has now, each in its RGB; and their masks."""

    def finish(self, frames: Images) -> Images:
        """Frames as the agent is to see them."""
        if self._greyscale:
            frames[:] = np.einsum("c,bchw->bhw", _LUMA, frames).round()[:, None]
        return frames

    def observe(self, simulators: list[S]) -> Observations:
        frames = self.finish(self._painted(simulators)[0])
        if not self._with_state:
            return frames
        poses = np.array([each.pose() for each in simulators], np.float32)
        return {"image": frames, "state": poses}

    def body(self) -> NDArray[np.bool_]:
        return self._painted(self.simulators)[1]

    def poses(self) -> NDArray[np.float64]:
        return np.array([each.pose() for each in self.simulators])

    def level_name(self, level: int) -> str:
        return SCENARIOS[level]

    def _true_state(self) -> dict[str, NDArray[Any]]:
        return {"joint_positions": self.poses()}

    def _painted(self, simulators: list[S]) -> tuple[Images, NDArray[np.bool_]]:
        variants, parts = [each.scenario.variant for each in simulators], []
        for variant in sorted(set(variants)):
            own = [each for each in simulators if each.scenario.variant == variant]
            colours = np.array([self._colours[each.scenario.colour] for each in own])
            parts.append(self.paint(variant, np.array([each.pose() for each in own]), colours))
        places = np.argsort(np.argsort(variants, kind="stable"))
        frames, masks = (np.concatenate(each)[places] for each in zip(*parts, strict=True))
        return frames, masks
