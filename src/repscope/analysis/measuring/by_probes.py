"""Held-out probes of latents for the four metrics and any targets, with episodes as the groups."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import varying_units
from repscope.analysis.data.rows import Rows
from repscope.analysis.data.transitions import EPISODES_A_LEVEL, LevelRows
from repscope.analysis.encoding.layers import narrowed
from repscope.analysis.estimators.mutual_information import TooFewRowsError
from repscope.analysis.probes.probe import pair_information, predictive_information
from repscope.analysis.results import ProbeFields, Probes

_LONE_SHARE = 0.05


class Prober:
    """Probes on one set of rows. It takes latents in the parts that `encode_rows` gives."""

    def __init__(self, rows: Rows, seed: int, note: Callable[[str], None]) -> None:
        self._rows, self.seed, self.note = rows, seed, note
        self._levels = rows.level_rows
        if not rows.level_rows and rows.levels is not None:
            self._levels = LevelRows(rows.observations, rows.levels, rows.episode_ids)
        lone = _lone_share(self._levels) if self._levels else 0
        if lone > _LONE_SHARE:
            note(
                f"For {lone:.0%} of the rows no other episode of their level was drawn, so the "
                f"probe of level reads low. It needs about {EPISODES_A_LEVEL} episodes a level: "
                "collect more steps, draw more rows, or train on fewer levels."
            )

    def metrics(self, parts: list[Any], *, mlp: bool = True) -> Probes:
        """Those of the four that the rows and the latents can support."""
        latents, next_latents, *more = (None if each is None else narrowed(each) for each in parts)
        assert latents is not None
        rows, found = self._rows, {}
        if self._levels:
            _, levels, episodes = self._levels
            own: Any = more[0] if more else latents
            found["level"] = self.probe("level", own, levels, episodes, discrete=True, mlp=mlp)
        if rows.values is not None:
            found["value"] = self.probe("value", latents, rows.values, rows.episode_ids, mlp=mlp)
        if next_latents is not None and rows.actions is not None:
            pair = np.hstack([latents, next_latents - latents])
            found["inverse"] = self.probe("inverse", pair, rows.actions, rows.episode_ids, mlp=mlp)
        if next_latents is not None:
            both = map(_without_rounding, (latents, next_latents))
            found["forward"] = self._attempt(
                "forward", pair_information, *both, groups=rows.episode_ids, mlp=mlp
            )
        return {metric: each for metric, each in found.items() if each}

    def targets(self, latents: Mapping[str, NDArray[Any]]) -> dict[str, Probes]:
        """By target and encoder."""
        episodes, narrow = self._rows.episode_ids, {k: narrowed(v) for k, v in latents.items()}
        by_target = {}
        for target, values in self._rows.targets.items():
            found = {k: self.probe(target, each, values, episodes) for k, each in narrow.items()}
            by_target[target] = {name: probe for name, probe in found.items() if probe}
        return by_target

    def probe(
        self,
        name: str,
        latents: NDArray[Any],
        values: NDArray[Any],
        groups: NDArray[Any] | None,
        *,
        discrete: bool = False,
        mlp: bool = True,
    ) -> ProbeFields | None:
        """Unless they are known to be `discrete`, floats are continuous and all else labels."""
        options = {"groups": groups, "discrete_y": discrete or values.dtype.kind != "f", "mlp": mlp}
        return self._attempt(
            name, predictive_information, _without_rounding(latents), values, **options
        )

    def _attempt(
        self, name: str, probe: Callable[..., Any], *arrays: NDArray[Any], **options: Any
    ) -> ProbeFields | None:
        try:
            found = cast(ProbeFields, asdict(probe(*arrays, seed=self.seed, **options)))
        except TooFewRowsError as error:
            self.note(f"{name} was not probed, with episodes as its groups: {error}")
            return None
        if self._rows.held_out_by != "episodes":
            found["held_out_by"] = self._rows.held_out_by
        return found


def _without_rounding(latents: NDArray[Any]) -> NDArray[Any]:
    """With 0 for each unit that only rounding moves."""
    return np.where(varying_units(latents, np.abs(latents).max(initial=0)), latents, 0)


def _lone_share(rows: LevelRows) -> float:
    """Of rows whose level has only one episode among them."""
    _, levels = np.unique(rows.levels, return_inverse=True)
    _, firsts = np.unique(rows.episode_ids, return_index=True)
    return float((np.bincount(levels[firsts], minlength=levels.max() + 1)[levels] < 2).mean())
