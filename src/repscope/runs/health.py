"""The geometry of each encoder's latents during training, and noticing a collapse from it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from repscope.agents.learner import Learner
from repscope.analysis.geometry import dormant_share, effective_rank, relative_spread
from repscope.networks.chunks import in_chunks
from repscope.networks.targets import in_evaluation_mode
from repscope.progress import say

_ROWS, _CHUNK = 256, 64
_MEASURES = {
    "effective_rank": effective_rank,
    "dormant_share": dormant_share,
    "relative_spread": relative_spread,
}


def geometry(learner: Learner) -> dict[str, float]:
    """Metrics for the log."""
    images, metrics = learner.observations(_ROWS), dict[str, float]()
    for name, encoder in learner.model.encoders().items():
        with torch.no_grad(), torch.random.fork_rng(devices=[]), in_evaluation_mode(encoder):
            latents = in_chunks(encoder, images, _CHUNK).cpu().numpy()
        if len(latents) > 1 and np.isfinite(latents).all():  # a divergence has its own message
            metrics |= {f"{name}/{key}": measure(latents) for key, measure in _MEASURES.items()}
    return metrics


class Health(NamedTuple):
    """Of an encoder. More is healthier in each."""

    rank: float
    awake: float
    spread: float

    def has_fallen_from(self, best: "Health") -> bool:
        """Rank and dormancy are blind to scale, so they miss features that shrink together.

        A healthy critic may keep only a third of its rank, and an untrained encoder may have a
        spread below 0.2.
        """
        shrunk = self.spread < min(0.2, 0.8 * best.spread)
        return shrunk or self.rank <= 0.1 * best.rank or self.awake <= 0.1 * best.awake


class CollapseWatch:
    """Judges each encoder against its own best, as what is healthy depends on the task."""

    def __init__(
        self, encoders: Iterable[str], history: list[dict[str, float]], advice: str
    ) -> None:
        self._best = dict.fromkeys(encoders, Health(0, 0, 0))
        self._advice, self._collapsed = advice, dict[str, Health]()
        for row in history:
            self._judge(row)

    @property
    def collapsed(self) -> list[str]:
        """The encoders that have collapsed, as of the newest row."""
        return list(self._collapsed)

    def add(self, step: int, metrics: dict[str, float], *, last: bool) -> None:
        """Take in a row of the log. Warn as a collapse begins, and again if it lasts to the end."""
        known = set() if last else set(self._collapsed)
        self._judge(metrics)
        for name, now in self._collapsed.items():
            best, verdict = self._best[name], "has" if last else "may have"
            if name not in known:
                say(
                    f"warning: at step {step:,} the {name} encoder {verdict} collapsed. Its "
                    f"effective rank is {now.rank:.1f} (at best {best.rank:.1f}), its relative "
                    f"spread {now.spread:.2f} (at best {best.spread:.2f}), and {1 - now.awake:.0%} "
                    f"of its units are dormant. {self._advice}".rstrip()
                )

    def _judge(self, row: dict[str, float]) -> None:
        for name, best in self._best.items():
            if all(f"{name}/{key}" in row for key in _MEASURES):
                rank, dormant, spread = (row[f"{name}/{key}"] for key in _MEASURES)
                now = Health(rank, 1 - dormant, spread)
                self._best[name] = Health(*map(max, best, now))
                self._collapsed.pop(name, None)
                if now.has_fallen_from(best):
                    self._collapsed[name] = now
