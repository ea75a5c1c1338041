"""The contents of a run's JSON files. The docs on the run folder say what each field means."""

from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict

from repscope.analysis.results import Measurement, Metrics, ProbeFields
from repscope.dotted import Keys


class RunRecord(BaseModel):
    """`run.json`. It also has the dates, the command and what the environment says of itself."""

    model_config = ConfigDict(frozen=True, extra="allow")

    status: Literal["running", "stopped", "failed", "complete"]
    step: int
    scale: str
    error: str | None = None
    modified: list[str] = []
    inexact_resumes: list[int] = []
    versions: dict[str, str] = {}
    device: str = "an unknown device"
    wandb_id: str | None = None


class Stamp(TypedDict):
    """What a result was made from. One with another stamp is stale."""

    step: int
    shift: int | None
    scale: str
    modified: list[str]
    settings: Keys
    version: str


class Returns(TypedDict):
    mean_return: float
    mean_length: float
    score: NotRequired[float]
    episodes: int
    std_return: float
    min_return: float
    max_return: float
    correlation: NotRequired[float]


class Episodes(TypedDict):
    levels: list[int]
    returns: list[float]


class Evaluation(TypedDict):
    by_episode: NotRequired[dict[str, Episodes]]
    """By split, or by scenario."""
    splits: dict[str, Returns]
    correlations: NotRequired[dict[str, Returns]]
    scenarios: NotRequired[dict[str, Returns]]
    world: dict[str, str]


class Generalisation(TypedDict):
    gap: float
    empirical_bound: float | None
    largest_return: float


class RunMeasurement(Measurement):
    optimal: NotRequired[Metrics]
    snapshots: NotRequired[dict[str, Metrics]]
    """By step."""
    world: dict[str, str]


class SaliencyEntry(TypedDict):
    picture: str
    completeness_error: float
    on_body: float | None
    totals: list[float]
    gradient_on_body: NotRequired[float | None]
    moves: NotRequired[dict[str, list[float]]]
    """By factor and feature."""


class RunSaliency(TypedDict):
    encoders: dict[str, SaliencyEntry]
    outputs: dict[str, SaliencyEntry]
    body_share: float | None
    untrained_gradient_on_body: NotRequired[float | None]


class EvaluationFile(Stamp, Evaluation):
    env: NotRequired[Keys]
    """The keys that moved the agent to another environment. Such a result is not saved."""


class InformationFile(Stamp, RunMeasurement):
    generalisation: NotRequired[Generalisation]
    """Written last."""


class SaliencyFile(Stamp, RunSaliency):
    env: NotRequired[Keys]


class Erasure(TypedDict):
    rank: int
    directions: int
    """In which the latent varies."""
    splits: dict[str, Returns]
    random: list[dict[str, Returns]]
    """The splits again, for each random subspace."""
    probe: dict[str, ProbeFields | None]
    """`before` and `after`."""
    notes: list[str]


class InterventionFile(Stamp):
    intact: dict[str, Returns]
    erased: dict[str, Erasure]


class ComparisonResult(Measurement):
    steps: dict[str, int]
    """Of each run's weights."""
    settings: Keys


def means(evaluation: Evaluation | None) -> dict[str, float]:
    """An evaluation's means by flat names, such as `test_return` and `A_blue_score`."""
    if not evaluation:
        return {}
    sections = evaluation["splits"] | evaluation.get("correlations", {})
    return {
        f"{name.replace(' ', '_')}_{kind}": mean
        for name, returns in (sections | evaluation.get("scenarios", {})).items()
        for kind, mean in (("return", returns["mean_return"]), ("score", returns.get("score")))
        if mean is not None and name != "training"  # which is the split called train
    }
