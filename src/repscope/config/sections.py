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
    """At this step, training moves to the test split. That is the correlation shift. With 0 there
    is none."""
    sequence: list[dict[str, Any]] = []  # noqa: RUF012 (pydantic copies defaults)
    """Environment settings to train under, one after another, such as
    [{kwargs={g=5}},{kwargs={g=15}}]."""
    interval: Whole = 0
    """Steps under each entry of shift.sequence. After the last entry, the sequence begins again."""


class DiagnosticsSettings(Settings):
    """The `diagnostics.*` keys."""

    interval: Whole | Literal["auto"] = "auto"
    """Steps between logs of every layer's ranks, dormant units and norms. With 0 they are not
    logged."""
    capacity: bool = False
    """Also log how well each network can still fit a new target. It takes 200 steps of Adam."""


class EvaluationSettings(Settings):
    """The `evaluation.*` keys."""

    episodes: Episodes = 1000
    """Episodes to play on each split. Where there are colour scenarios, it is the number for each
    scenario."""
    num_envs: NumEnvs = 64
    """The number of envs that play those episodes together."""
    interval: Whole = 0
    """Steps between evaluations during training. With 0, the run is evaluated only at the end."""
    interval_episodes: Episodes = 3
    """Episodes in each evaluation during training."""


def _are_lags(lags: str | int) -> str:
    if not all(each.isdecimal() for each in listed(str(lags))):
        raise UserError(
            f"measurement.lags must be whole numbers from 0, such as 0,1,2; not {lags}."
        )
    return str(lags)


class MeasurementSettings(Settings):
    """The `measurement.*` keys."""

    steps: Annotated[Count, Field(le=100_000_000)] = 2**16
    """Agent steps to play for a measurement. More are played if they give too few rows."""
    num_envs: NumEnvs = 64
    """The number of envs that play those steps together."""
    rows: Annotated[Count, Field(le=MOST_ROWS)] = 4096
    """How many of those steps to draw and measure on. Each is called a row."""
    neighbours: Count = 3
    """The number of neighbours k in the nearest-neighbour estimator."""
    shuffles: Annotated[Whole, Field(le=MOST_SHUFFLES)] = 20
    """How often to repeat each neighbour estimate on shuffled data, to find its noise."""
    interval: Whole = 0
    """Steps between measurements during training, whose weights are also kept. With 0 there are
    none."""
    layers: Annotated[bool | str, BeforeValidator(with_commas)] = False
    """Also probe inside the encoder. Give true for a built-in encoder, or the names of submodules
    with commas between."""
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
    """Variables to erase from the policy's latent when training ends, with commas between."""
    controls: Few = 3
    """How many random subspaces to erase as controls, for each variable."""


class SaliencySettings(Settings):
    """The `saliency.*` keys."""

    after_training: bool = False
    """Draw the saliency maps when training ends, so that a study's report has them."""
    observations: Few = 4
    """How many observations to average over. The images show the first."""
    split: Split = "train"
    """The split that those observations come from: train or test."""
    played: Annotated[Whole, Field(le=1_000_000)] = 10
    """Agent steps to play before the observations are taken."""
    steps: Annotated[Count, Field(ge=2, le=10_000)] = 50
    """Integration steps on the way from the baseline. More steps give a smaller error."""
    baseline: Annotated[float, Field(ge=0, le=255)] | Literal["frames"] = "frames"
    """What an observation is compared with: other frames of the environment, or a grey level from 0
    to 255."""
