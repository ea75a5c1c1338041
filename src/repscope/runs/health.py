"""Noticing, during training, an encoder that has collapsed or a policy that is stuck."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from repscope.agents.learner import Learner
from repscope.analysis.geometry.shape import dormant_share, effective_rank, relative_spread, spread
from repscope.envs.actions import Actions, Box
from repscope.networks.chunks import in_chunks
from repscope.networks.recurrent import Recurrent
from repscope.networks.targets import in_evaluation_mode
from repscope.system.messages import logger

_ROWS, _CHUNK = 256, 64
_LEAST_ENTROPY = 1e-4
"""Of a discrete policy. One that has solved the assembly line keeps about 1e-2."""
_LEAST_KL = 1e-7
"""Of a continuous policy's update. A healthy one has 1e-4 or more."""
_STUCK_UPDATES = 3
_SOLVED_SCORE = 0.9
_MEASURES = {
    "effective_rank": effective_rank,
    "dormant_share": dormant_share,
    "relative_spread": relative_spread,
    "spread": spread,
}


def geometry(learner: Learner) -> dict[str, float]:
    """Metrics for the log."""
    agent, store, metrics = learner.agent, learner.replay.store, dict[str, float]()
    rows = learner.replay.spread(_ROWS)
    observations = agent.routes.for_encoders(agent.routes.space.unpack(store.packed(rows)))
    for name, encoder in agent.encoders().items():
        with torch.no_grad(), torch.random.fork_rng(devices=[]), in_evaluation_mode(encoder):
            if isinstance(encoder, Recurrent):
                found, _ = encoder(observations, store.column(f"{name} memory", rows))
            else:
                found = in_chunks(encoder, observations, _CHUNK)
        latents = found.cpu().numpy()
        if len(latents) > 1 and np.isfinite(latents).all():  # a divergence has its own message
            metrics |= {f"{name}/{key}": measure(latents) for key, measure in _MEASURES.items()}
    return metrics


class Health(NamedTuple):
    """Of an encoder. More is healthier in each."""

    rank: float
    awake: float
    relative_spread: float
    spread: float

    @classmethod
    def logged(cls, row: dict[str, float], encoder: str) -> "Health | None":
        """The encoder's health in a row of the log, if that row has it."""
        if f"{encoder}/relative_spread" not in row:
            return None
        relative = row[f"{encoder}/relative_spread"]
        return cls(
            rank=row[f"{encoder}/effective_rank"],
            awake=1 - row[f"{encoder}/dormant_share"],
            relative_spread=relative,
            spread=row.get(f"{encoder}/spread", relative),  # format 1 logs only the relative one
        )

    def has_fallen_from(self, best: "Health") -> bool:
        """Rank and dormancy are blind to scale, so they miss features that shrink together.

        A healthy critic may keep only a third of its rank. An untrained encoder may have a relative
        spread below 0.2, and a healthy one on `distractors` keeps only two fifths of its best.
        That of SAC's critic falls further, but only because its mean grows with the values.
        """
        nearly_constant = self.relative_spread < min(0.2, 0.25 * best.relative_spread)
        shrunk = nearly_constant and self.spread < 0.25 * best.spread
        return shrunk or self.rank <= 0.1 * best.rank or self.awake <= 0.1 * best.awake


class CollapseWatch:
    """Judges each encoder against its own best, as what is healthy depends on the task."""

    def __init__(
        self, encoders: Iterable[str], history: list[dict[str, float]], advice: str
    ) -> None:
        self._best = dict.fromkeys(encoders, Health(0, 0, 0, 0))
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
                logger.warning(
                    f"at step {step:,} the {name} encoder {verdict} collapsed. Its "
                    f"effective rank is {now.rank:.1f} (at best {best.rank:.1f}), its "
                    f"spread {now.spread:.2g} (at best {best.spread:.2g}), and {1 - now.awake:.0%} "
                    f"of its units are dormant. {self._advice}".rstrip()
                )

    def _judge(self, row: dict[str, float]) -> None:
        for name, best in self._best.items():
            if now := Health.logged(row, name):
                self._best[name] = Health(*map(max, best, now))
                self._collapsed.pop(name, None)
                if now.has_fallen_from(best):
                    self._collapsed[name] = now


class StuckPolicyWatch:
    """Notices from its log that an on-policy agent's policy can no longer change.

    A discrete policy is stuck once it has no entropy, as it then tries no other action. A
    continuous one is stuck once its updates have no KL, as when the tanh of its mean saturates.
    A policy that has solved its task need not change, and is not reported.
    """

    def __init__(
        self, actions: Actions, anneal_steps: int, history: list[dict[str, float]]
    ) -> None:
        self._continuous, self._anneal_steps = isinstance(actions, Box), anneal_steps
        self._largest_kl = 0.0
        self._first_return: float | None = None
        self._best_return = -np.inf
        self._stuck_steps: list[int] = []
        """The steps of the newest updates in a row that left the policy stuck."""
        for row in history:
            self._judge(int(row["step"]), row)

    def add(self, step: int, metrics: dict[str, float], *, last: bool) -> None:
        """Take in a row of the log. Warn as the policy sticks, and again if it is so at the end."""
        self._judge(step, metrics)
        updates = len(self._stuck_steps)
        if updates < _STUCK_UPDATES or (updates > _STUCK_UPDATES and not last):
            return
        if self._continuous:
            sign = (
                f"Its KL per update is {metrics['approximate_kl']:.2g}, as happens when actions "
                "stick at their bounds"
            )
            remedy = "a lower actor.learning_rate, and agent.scale_rewards=true"
        else:
            sign = f"Its entropy is {metrics['entropy']:.2g}, so it tries no other action"
            remedy = "a lower actor.learning_rate, or a higher agent.entropy_weight"
        logger.warning(
            f"at step {step:,} the policy can no longer change, and has been stuck since "
            f"step {self._stuck_steps[0]:,}. {sign}. Start again with {remedy}."
        )

    def _judge(self, step: int, row: dict[str, float]) -> None:
        if "approximate_kl" not in row or "entropy" not in row:
            return
        self._largest_kl = max(self._largest_kl, row["approximate_kl"])
        if "mean_return" in row:
            self._best_return = max(self._best_return, row["mean_return"])
            if self._first_return is None:
                self._first_return = row["mean_return"]
        if self._is_still(step, row) and not self._is_solved(row):
            self._stuck_steps.append(step)
        else:
            self._stuck_steps.clear()

    def _is_still(self, step: int, row: dict[str, float]) -> bool:
        if not self._continuous:
            return row["entropy"] < _LEAST_ENTROPY
        # The KL follows the square of the learning rate, which may be annealed or always tiny.
        rate_left = max(0, 1 - step / self._anneal_steps) if self._anneal_steps else 1
        least = min(_LEAST_KL, self._largest_kl / 1000) * rate_left**2
        return rate_left > 0 and row["approximate_kl"] <= least

    def _is_solved(self, row: dict[str, float]) -> bool:
        """Without a score, a discrete policy is if its return rose clearly and has stayed up."""
        if "score" in row:
            return row["score"] >= _SOLVED_SCORE
        if self._continuous or self._first_return is None or "mean_return" not in row:
            return False
        best_gain = self._best_return - self._first_return
        rose = best_gain > 0.25 * abs(self._first_return)
        return rose and row["mean_return"] - self._first_return >= 0.8 * best_gain
