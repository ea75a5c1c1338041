"""What `measure` gives. The docs on metrics say what each field means."""

from typing import NotRequired, TypedDict


class EstimateFields(TypedDict):
    """Those of an `Estimate`."""

    nats: float
    shuffled: float | None
    shuffled_deviation: float | None
    ceiling: float | None
    rows: int
    dropped: int
    repeats: float
    no_information: bool | None
    saturated: bool
    mostly_repeats: bool


class MetricEntry(EstimateFields):
    compression: float | None


class FactorEntry(EstimateFields):
    features: list[float]
    gathered: float | None
    moves: NotRequired[list[float]]


class Derived(TypedDict, total=False):
    value_given_level: EstimateFields
    forward_given_level: EstimateFields
    markov: float
    bound: float


Metrics = dict[str, dict[str, MetricEntry]]
"""By encoder and metric."""


class Measurement(TypedDict):
    rows: int
    rows_per_episode: float
    largest_return: float
    encoders: Metrics
    derived: dict[str, Derived]
    factors: NotRequired[dict[str, dict[str, FactorEntry]]]
    """By factor and encoder."""
    notes: list[str]
