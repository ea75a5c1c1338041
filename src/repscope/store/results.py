"""The contents of a run's JSON files. The manual's reference is made from the docstrings."""

from typing import Literal, NotRequired

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict  # pydantic cannot read typing's own on Python 3.11

from repscope.analysis.results import Measurement, Metrics, ProbeFields
from repscope.components.dotted import Keys


class SourceRecord(TypedDict):
    """The weights that a run started from."""

    run: str
    file: str
    step: int
    sha256: str


class RunRecord(BaseModel):
    """`run.json`. It also has the dates, the command and what the environment says of itself."""

    model_config = ConfigDict(frozen=True, extra="allow")

    status: Literal["running", "stopped", "failed", "complete"]
    step: int
    scale: Literal["paper", "small", "smoke"]
    error: str | None = None
    modified: list[str]
    threads: int = 0
    compiled: bool = False
    sources: dict[str, SourceRecord] = {}
    inexact_resumes: list[int] = []
    corrections: dict[str, int] = {}
    """What a later repscope does otherwise, each with the step from which this run has had it."""
    versions: dict[str, str] = {}
    device: str = "an unknown device"
    wandb_id: str | None = None


class Stamp(TypedDict):
    """What a result was made from. One with another stamp is stale."""

    format_version: int
    """Of the file."""
    step: int
    """Of the weights."""
    shift: int | None
    """The step of the run's correlation shift, if it has one."""
    scale: str
    """`paper`, `small` or `smoke`."""
    modified: list[str]
    """The keys that differ from the preset's."""
    settings: Keys
    """The keys that it was made with."""
    version: str
    """Of repscope."""


class Returns(TypedDict):
    mean_return: float
    """Undiscounted, from raw rewards."""
    mean_length: float
    """Of an episode."""
    score: NotRequired[float]
    """If the environment has one."""
    episodes: int
    """How many were played."""
    std_return: float
    """Over those."""
    min_return: float
    """The least."""
    max_return: float
    """The greatest."""
    correlation: NotRequired[float]
    """The ρ at which scenarios were weighted."""


class Episodes(TypedDict):
    levels: list[int]
    returns: list[float]


class Evaluation(TypedDict):
    by_episode: NotRequired[dict[str, Episodes]]
    """By split or scenario: each episode's entry in `levels` and `returns`."""
    splits: dict[str, Returns]
    """`train` and `test`."""
    test_split: NotRequired[str]
    """What sets the test split apart, in words."""
    correlations: NotRequired[dict[str, Returns]]
    """With scenarios: `training`, `reversed` and `uncorrelated`."""
    scenarios: NotRequired[dict[str, Returns]]
    """Each by itself."""
    world: dict[str, str]
    """The renderer, physics or videos."""


class Generalisation(TypedDict):
    gap: float
    """The mean training return less the mean test return."""
    empirical_bound: float | None
    """The paper's bound on that gap, for the acting encoder."""
    largest_return: float
    """In absolute value: half of that bound's D."""


class RunMeasurement(Measurement):
    optimal: NotRequired[Metrics]
    """As `encoders`, for the optimal representations where they are known."""
    snapshots: NotRequired[dict[str, Metrics]]
    """As `encoders`, by step."""
    world: dict[str, str]
    """The renderer, physics or videos."""


class SaliencyEntry(TypedDict):
    picture: str
    """Its PNG file."""
    completeness_error: float
    """The share by which attributions fail to add up. Raise `saliency.steps` to lower it."""
    on_body: float | None
    """The share of absolute attribution on the body, where the image or a baseline has it. Read it
    against `on_body_by_chance`."""
    totals: list[float]
    """Each feature's sum of absolute attributions."""
    gradient_on_body: NotRequired[float | None]
    """The same share of the absolute gradient. Read it against `untrained_gradient_on_body`."""
    moves: NotRequired[dict[str, list[float]]]
    """By factor and feature."""


class RunSaliency(TypedDict):
    encoders: dict[str, SaliencyEntry]
    """By name."""
    outputs: dict[str, SaliencyEntry]
    """The same for the value and the chosen action."""
    body_share: float | None
    """The body's share of the pixels."""
    on_body_by_chance: NotRequired[float | None]
    """`on_body` for an encoder that weighs every pixel alike."""
    untrained_gradient_on_body: NotRequired[float | None]
    """`gradient_on_body` with the first weights."""


class EvaluationFile(Stamp, Evaluation):
    env: NotRequired[Keys]
    """The keys that moved the agent to another environment. Such a result is not saved."""


class InformationFile(Stamp, RunMeasurement):
    generalisation: NotRequired[Generalisation]
    """Written last."""


class SaliencyFile(Stamp, RunSaliency):
    env: NotRequired[Keys]


class ProbesAround(TypedDict):
    before: ProbeFields | None
    after: ProbeFields | None


class Erasure(TypedDict):
    rank: int
    """How many directions were erased."""
    directions: int
    """Those in which the latent varies."""
    splits: dict[str, Returns]
    """The returns with the variable erased."""
    random: list[dict[str, Returns]]
    """The splits again, for each random subspace."""
    probe: ProbesAround
    """`before` and `after`."""
    notes: list[str]
    """What may mislead."""


class InterventionFile(Stamp):
    intact: dict[str, Returns]
    """The splits' returns with nothing erased."""
    erased: dict[str, Erasure]
    """By variable."""


class ComparisonResult(Measurement):
    steps: dict[str, int]
    """Of each run's weights."""
    settings: Keys
    runs: NotRequired[dict[str, str]]
    """In a study's file: by method, a text that changes with its experiment."""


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
