"""Which view of the image goes where. This is all in which SAC, DrQ and SVEA differ.

|      | the target is from       | the critic's loss                  | the actor sees |
| ---- | ------------------------ | ---------------------------------- | -------------- |
| SAC  | o′                       | l(o)                               | o              |
| DrQ  | two shifts of o′ (mean)  | l(shift₁ o) + l(shift₂ o)          | shift₁ o       |
| SVEA | shift o′                 | ½·l(shift o) + ½·l(randconv o)     | shift o        |

DrQ is by Yarats et al. (2021), and SVEA by Hansen et al. (2021).
"""

from typing import NamedTuple

import torch

from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.sample import Sample
from repscope.components.observations import Tensors


class Views(NamedTuple):
    """Of o, each with its weight in the critic's loss; and of o′. The actor sees the first."""

    current: list[Tensors]
    weights: list[float]
    next: list[Tensors]


def draw_views(agent: OffPolicySettings, sample: Sample, generator: torch.Generator) -> Views:
    """Every shift has offsets of its own. The sample keeps the views that objectives can use."""
    o, o_next = sample.observations, sample.next_observations
    if not agent.augments:
        return Views([o], [1.0], [o_next])
    sample.shifted = sample.shift(o, generator)
    current, weights = [sample.shifted], [1.0]
    if agent.algorithm == "drq":
        current, weights = [*current, sample.shift(o, generator)], [1.0, 1.0]
    elif agent.algorithm == "svea":
        sample.convolved = sample.convolve(o, generator)
        current.append(sample.convolved)
        weights = [agent.shifted_weight, agent.convolved_weight]
    sample.shifted_next = sample.shift(o_next, generator)
    second = [sample.shift(o_next, generator)] if agent.algorithm == "drq" else []
    return Views(current, weights, [sample.shifted_next, *second])
