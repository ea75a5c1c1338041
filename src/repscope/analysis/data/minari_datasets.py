"""The episodes of a Minari dataset, as the arrays that `Transitions` takes."""

from typing import Any

import numpy as np

from repscope.analysis.data.records import flat_entries
from repscope.components.observations import unnamed
from repscope.errors import UserError, require_extra


def minari_arrays(dataset: Any, steps: int) -> dict[str, Any]:
    """Whole episodes end to end. Minari stores one more observation than actions for each."""
    if isinstance(dataset, str):
        require_extra("A Minari dataset", "minari", "minari")
        import minari

        try:
            dataset = minari.load_dataset(dataset)
        except FileNotFoundError as error:
            raise UserError(f"cannot find {dataset}. Run: minari download {dataset}") from error
    episodes, held = [], 0
    for episode in dataset.iterate_episodes():
        episodes.append(episode)
        held += len(episode.rewards)
        if held >= steps:
            break
    if not held:
        raise UserError("this Minari dataset holds no steps.")

    def joined(field: str, rows: slice = slice(None)) -> dict[str, Any]:
        parts = [flat_entries(getattr(episode, field)) for episode in episodes]
        return {name: np.concatenate([each[name][rows] for each in parts]) for name in parts[0]}

    def channels_first(entries: dict[str, Any]) -> Any:
        """Gymnasium's images have their channels last."""
        last = [k for k, v in entries.items() if v.ndim == 4 and v.shape[3] < v.shape[1]]
        return unnamed(entries | {name: entries[name].transpose(0, 3, 1, 2) for name in last})

    ended = np.zeros(held, bool)
    ended[np.cumsum([len(episode.rewards) for episode in episodes]) - 1] = True
    return {
        "observations": channels_first(joined("observations", slice(-1))),
        "next_observations": channels_first(joined("observations", slice(1, None))),
        "actions": np.column_stack([each.reshape(held, -1) for each in joined("actions").values()]),
        "rewards": np.concatenate([episode.rewards for episode in episodes]),
        "ended": ended,
    }
