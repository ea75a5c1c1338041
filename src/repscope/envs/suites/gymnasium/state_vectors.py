"""The parts of a Gymnasium observation that are no image, as one vector."""

from functools import reduce
from operator import getitem
from typing import Any, final

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from repscope.components.settings import listed
from repscope.envs.suites.gymnasium.observations import Path, Space, entries
from repscope.errors import UserError, unknown

_NUMERIC = spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete


@final
class StateReading:
    """Numbers are taken as they are, and discrete entries one-hot."""

    def __init__(self, space: Space, image: Path | None, keys: str) -> None:
        known = {
            ".".join(map(str, path)): (path, each)
            for path, each in entries(space)
            if path != image and isinstance(each, _NUMERIC) and len(each.shape or ()) < 3
        }
        named = listed(keys)
        for key in (key for key in named if key not in known):
            raise unknown("entry of env.state_keys,", key, known)
        self._entries = [known[key] for key in named or known]
        self.size = sum(spaces.flatdim(each) for _, each in self._entries)

    def vector(self, observation: Any) -> NDArray[np.float32]:
        try:
            parts = [
                spaces.flatten(each, reduce(getitem, path, observation))
                for path, each in self._entries
            ]
            vector = np.concatenate([[], *parts]).astype(np.float32).reshape(self.size)
        except (LookupError, TypeError, ValueError) as error:
            raise UserError("an observation does not fit its observation_space.") from error
        if not np.isfinite(vector).all():
            raise UserError("its state vector holds NaN or infinity.")
        return vector
