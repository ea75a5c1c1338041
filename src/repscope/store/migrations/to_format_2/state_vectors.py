"""Format 1 kept a state vector beside each image. Format 2 has both in one observation."""

from typing import Any

import numpy as np

from repscope.store.migrations.to_format_2.keys import config
from repscope.system.files import Json


def with_state_in_observations(learner: Json, keys: Json) -> Json:
    """The learner's state. The current state vectors were not saved, so its episodes restart."""
    from repscope.config.building import build_config  # which a supervisor of workers never needs

    space = build_config(config(keys)).env.spaces().observations
    images = learner["collector"]["observation"]
    unknown = np.full((len(images), *space.entries["state"].shape), np.nan, np.float32)
    observation = {"image": images, "state": unknown}
    env = learner["collector"]["env"] | {"observation": observation}
    learner = learner | {
        "collector": learner["collector"] | {"observation": observation, "env": env, "previous": {}}
    }
    if "buffer" not in learner:
        return learner
    buffer = learner["buffer"]
    if "until_phase" in buffer:
        return learner | {
            "buffer": buffer | {"blocks": [_rollout(each, space) for each in buffer["blocks"]]}
        }
    blocks = [_transitions(each, space.newest_frame) for each in buffer["blocks"]]
    return learner | {"buffer": buffer | {"blocks": blocks, "names": {}}}


def _rollout(block: Any, space: Any) -> Any:
    """One that waits for the auxiliary phase."""
    if not hasattr(block, "data"):
        return block
    data, columns = block.data, dict(block.data["columns"])
    states, next_states = columns.pop("states"), columns.pop("next_states")
    beside = {
        "observations": states,
        "last_observations": next_states[data["stops"]],
        "earlier_observations": states[:: data["length"]],
    }
    packed = {k: space.pack({"image": data[k], "state": own}) for k, own in beside.items()}
    return type(block)(data | packed | {"columns": columns})


def _transitions(block: Any, space: Any) -> Any:
    """Some slots of a replay buffer, with the first frames of the episodes that they hold."""
    if not hasattr(block, "data"):
        return block
    pieces, first_states = [], dict[int, Any]()
    for piece in map(dict, block.data["pieces"]):
        states, next_states = piece.pop("states"), piece.pop("next_states")
        for start, state in zip(piece["starts"].tolist(), states, strict=True):
            first_states.setdefault(start, state)
        pieces.append(
            piece | {"frames": space.pack({"image": piece["frames"], "state": next_states})}
        )
    firsts = {
        start: space.pack({"image": frame[None], "state": first_states[start][None]})[0]
        for start, frame in block.data["first_frames"].items()
    }
    return type(block)({"pieces": pieces, "first_frames": firsts})
