"""The keys of what is done around training: the shift, evaluation, measurement and saliency."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from repscope.components.settings import (
    MOST_ROWS,
    MOST_SHUFFLES,
    Count,
    Episodes,
    Few,
    Listed,
    NumEnvs,
    Settings,
    Whole,
    listed,
    with_commas,
)
from repscope.envs.contract import Split
from repscope.errors import UserError
from repscope.networks.pretrained import short_name


class ShiftSettings(Settings):
    """The `shift.*` keys: how the task changes during training. Nothing of the agent is reset."""

    step: Whole = 0
    """The correlation shift: train on the test split from here on. 0 has none."""
    sequence: list[dict[str, Any]] = []  # noqa: RUF012 (pydantic copies defaults)
    """Tables of env keys to train under in turn, such as [{kwargs={g=5}},{kwargs={g=15}}]."""
    interval: Whole = 0
    """Steps under each of those tables. After the last, the sequence begins again."""


class DiagnosticsSettings(Settings):
    """The `diagnostics.*` keys."""

    interval: Whole | Literal["auto"] = "auto"
    """Steps between logs of every layer's ranks, idle units and norms. 0 logs none."""
    capacity: bool = False
    """Also log how well each network can still fit a new target. It takes 200 steps of Adam."""


class EvaluationSettings(Settings):
    """The `evaluation.*` keys."""

    episodes: Episodes = 1000
    """Episodes on each split; or, in an environment with scenarios, of each scenario."""
    num_envs: NumEnvs = 64
    """Envs that share them out."""
    interval: Whole = 0
    """Also evaluate every so many steps of training, into the log. 0 never does."""
    interval_episodes: Episodes = 3
    """Episodes of those evaluations, but for the ones at the shift and the end."""


def _are_lags(lags: str | int) -> str:
    if not all(each.isdecimal() for each in listed(str(lags))):
        raise UserError(
            f"measurement.lags must be whole numbers from 0, such as 0,1,2; not {lags}."
        )
    return str(lags)


class MeasurementSettings(Settings):
    """The `measurement.*` keys."""

    steps: Annotated[Count, Field(le=100_000_000)] = 2**16
    """Agent steps to collect. More are, if these give too few rows."""
    num_envs: NumEnvs = 64
    """Envs that collect them."""
    rows: Annotated[Count, Field(le=MOST_ROWS)] = 4096
    """n, the rows drawn for every metric and encoder."""
    neighbours: Count = 3
    """k, of the estimator."""
    shuffles: Annotated[Whole, Field(le=MOST_SHUFFLES)] = 20
    """Shuffles behind each estimate's no-information level."""
    interval: Whole = 0
    """Also measure, and keep the weights, every so many steps of training. 0 never does."""
    layers: Annotated[bool | str, BeforeValidator(with_commas)] = False
    """Also probe each stage of a built-in encoder; or these submodules, with commas between."""
    targets: Listed = ""
    """Entries of a Gymnasium environment's info to probe for, with commas between."""
    lags: Annotated[Listed | int, AfterValidator(_are_lags)] = ""
    """Also probe for each target as it was so many steps earlier, such as 0,1,2,4."""
    references: Listed = ""
    """Pretrained encoders to measure on the same rows, such as hf:facebook/dinov2-small@112px."""
    snapshots: bool = False
    """Also measure the weights that were kept during training, on the same rows."""

    @field_validator("references")
    @classmethod
    def _are_pretrained(cls, names: str) -> str:
        if len({short_name(name) for name in listed(names)}) < len(listed(names)):
            raise UserError(f"measurement.references names a model twice: {names}.")
        return names


class InterventionSettings(Settings):
    """The `intervention.*` keys."""

    erase: Listed = ""
    """Variables to erase from the acting latent as soon as training ends, with commas between."""
    controls: Few = 3
    """Erasures of random subspaces that stand beside each."""


class SaliencySettings(Settings):
    """The `saliency.*` keys."""

    after_training: bool = False
    """Draw it as soon as training ends, so that a study's report has it."""
    observations: Few = 4
    """Observations that the numbers are taken over. The images show the first."""
    split: Split = "train"
    """train or test: where those come from."""
    played: Annotated[Whole, Field(le=1_000_000)] = 10
    """Agent steps played before they are taken."""
    steps: Annotated[Count, Field(ge=2, le=10_000)] = 50
    """Points on the paths from the baselines. More lower the completeness error."""
    baseline: Annotated[float, Field(ge=0, le=255)] | Literal["frames"] = "frames"
    """Where those paths start: at other frames of the environment, or at a grey from 0 to 255."""
