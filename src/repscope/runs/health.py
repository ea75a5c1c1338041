"""The geometry of each encoder's latents during training, and noticing a collapse from it."""

from collections.abc import Iterable

import numpy as np
import torch

from repscope.agents.learner import Learner
from repscope.analysis.geometry import dormant_share, effective_rank
from repscope.networks.chunks import in_chunks
from repscope.networks.targets import in_evaluation_mode
from repscope.progress import say

_ROWS, _CHUNK = 256, 64
_LEFT = 0.1
"""The share of its best that an encoder may fall to."""


def geometry(learner: Learner) -> dict[str, float]:
    """Metrics for the log."""
    images, metrics = learner.observations(_ROWS), {}
    for name, encoder in learner.model.encoders().items():
        with torch.no_grad(), torch.random.fork_rng(devices=[]), in_evaluation_mode(encoder):
            latents = in_chunks(encoder, images, _CHUNK).cpu().numpy()
        if len(latents) > 1 and np.isfinite(latents).all():  # a divergence has its own message
            metrics[f"{name}/effective_rank"] = effective_rank(latents)
            metrics[f"{name}/dormant_share"] = dormant_share(latents)
    return metrics


class CollapseWatch:
    """Judges each encoder against its own best, as what is healthy depends on the task."""

    def __init__(
        self, encoders: Iterable[str], history: list[dict[str, float]], advice: str
    ) -> None:
        self._best = dict.fromkeys(encoders, (0.0, 0.0))
        self._advice, self._collapsed = advice, set[str]()
        for row in history:
            self._judge(row)

    def add(self, step: int, metrics: dict[str, float]) -> None:
        """Take in a row of the log, and warn of each collapse once."""
        for name in sorted(self._judge(metrics)):
            rank, dormant = metrics[f"{name}/effective_rank"], metrics[f"{name}/dormant_share"]
            say(
                f"warning: at step {step:,} the {name} encoder's effective rank is {rank:.1f}, "
                f"from {self._best[name][0]:.1f} at its best, and {dormant:.0%} of its units are "
                f"dormant. If it stays so, it has collapsed. {self._advice}".rstrip()
            )

    def _judge(self, row: dict[str, float]) -> set[str]:
        """The encoders that have newly collapsed."""
        before = set(self._collapsed)
        for name, (best_rank, most_awake) in self._best.items():
            if (rank := row.get(f"{name}/effective_rank")) is not None:
                awake = 1 - row[f"{name}/dormant_share"]
                self._best[name] = max(best_rank, rank), max(most_awake, awake)
                fallen = rank <= _LEFT * best_rank or awake <= _LEFT * most_awake
                (self._collapsed.add if fallen else self._collapsed.discard)(name)
        return self._collapsed - before
