"""Whether CMID is doing its work: its discriminator, the features, and who moves the encoder.

Run: python benchmarks/cmid_health.py PRESET UPDATES [KEY=VALUE ...]

Each row is a mean over a tenth of the updates. A step is the Euclidean length of the change that
one optimiser makes to the encoder's weights, and the cosine is that between the two changes.
Live units are those of the discriminator's second hidden layer that still fire.
With critic.objectives.cmid.weight=0 the agent is per-frame SVEA alone, which is the control.
"""

import sys

import pandas as pd
import torch
from timing import configured, print_header, print_row
from torch.nn.functional import cosine_similarity

from repscope.system.machine import tune_process

COLUMNS = {
    "critic/cmid/discriminator_loss": "discriminator's loss",
    "live": "its live units",
    "feature_deviation": "features' std",
    "critic": "critic's step",
    "cmid": "CMID's step",
    "cosine": "cosine",
}


class Steps:
    """The change that an optimiser last made to an encoder."""

    def __init__(self, optimiser: torch.optim.Optimizer, encoder: torch.nn.Module) -> None:
        self._encoder = encoder
        self.last = torch.zeros_like(self._weights())
        optimiser.register_step_pre_hook(self._before)
        optimiser.register_step_post_hook(self._after)

    def _weights(self) -> torch.Tensor:
        return torch.cat([each.detach().flatten() for each in self._encoder.parameters()])

    def _before(self, *_: object) -> None:
        self._start = self._weights()

    def _after(self, *_: object) -> None:
        self.last = self._weights() - self._start


class LiveUnits:
    """How many units of a ReLU layer fired for some row of its last batch."""

    def __init__(self, layer: torch.nn.Module) -> None:
        self.last = torch.tensor(0)
        layer.register_forward_hook(self._count)

    def _count(self, _layer: object, _inputs: object, output: torch.Tensor) -> None:
        self.last = output.any(dim=0).sum()


def main(preset: str, updates: int, overrides: list[str]) -> None:
    config = configured(preset, "critic.objectives=cmid", *overrides)
    tune_process()
    with config.runtime.applied(), config.env.make("train", config.seed) as env:
        learner = config.make_learner(env)
        trainer, encoder = learner.agent.trainer, learner.agent.critic.encoder
        critic = Steps(trainer.adams["critic"], encoder)
        objective = trainer.objectives["critic"].attached["critic/cmid"]
        cmid, live = Steps(objective.encoder_adam, encoder), LiveUnits(objective.discriminator[-2])

        def update() -> dict[str, float]:
            return learner.collect_and_update().means() | {
                "live": live.last.item(),
                "critic": critic.last.norm().item(),
                "cmid": cmid.last.norm().item(),
                "cosine": cosine_similarity(critic.last, cmid.last, dim=0).item(),
            }

        for _ in range(config.agent.random_steps):
            learner.collect_and_update().means()
        print_header("updates", *COLUMNS.values())
        tenth = max(1, updates // 10)
        for done in range(tenth, updates + 1, tenth):
            means = pd.DataFrame(update() for _ in range(tenth)).mean()
            print_row(
                f"{done:,}", *(f"{means[name]:.4f}" if name in means else "" for name in COLUMNS)
            )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
