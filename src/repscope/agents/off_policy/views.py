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
from torch import Tensor

from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.networks.augmentations import random_convolution, random_shift


class Views(NamedTuple):
    """Of o, each with its weight in the critic's loss; and of o′. The actor sees the first."""

    current: list[Tensor]
    weights: list[float]
    next: list[Tensor]


def draw_views(
    agent: OffPolicySettings,
    o: Tensor,
    o_next: Tensor,
    frame_channels: int,
    generator: torch.Generator,
) -> Views:
    """Every shift has offsets of its own."""

    def shifted(images: Tensor) -> Tensor:
        return random_shift(images, agent.padding, generator)

    if agent.algorithm == "drq":
        return Views([shifted(o), shifted(o)], [1.0, 1.0], [shifted(o_next), shifted(o_next)])
    if agent.algorithm == "svea":
        current = [shifted(o), random_convolution(o, frame_channels, generator)]
        return Views(current, [agent.shifted_weight, agent.convolved_weight], [shifted(o_next)])
    return (
        Views([shifted(o)], [1.0], [shifted(o_next)])
        if agent.shifts
        else Views([o], [1.0], [o_next])
    )
