"""A checkpoint of format 1. Those of repscope 0.1.0 lack some parts, which start out empty."""

import zlib

import numpy as np

from repscope.store.migrations.to_format_2.keys import config
from repscope.store.migrations.to_format_2.state_vectors import with_state_in_observations
from repscope.system.files import Json

_NO_MOVE = 4  # of Procgen's actions


def checkpoint(state: Json) -> Json:
    """The state of the training loop, with that of its learner."""
    learner = dict(state["learner"])
    collector = {"stillness": {"longest": -1}, "previous": {}, "memories": {}} | learner.pop(
        "player"
    )
    collector["env"] = _environment(collector["env"], collector["observation"], state["keys"])
    learner["collector"] = collector
    for name in learner.keys() & {"shared", "actor", "critic"}:
        learner[name] = {"number": 0} | learner[name]
    if "until_phase" in learner.get("buffer", {}):
        blocks = [_rollout(block) for block in learner["buffer"]["blocks"]]
        learner["buffer"] = learner["buffer"] | {"blocks": blocks}
    if state["keys"].get("agent.state_vector", "none") != "none":
        learner = with_state_in_observations(learner, state["keys"])
    upgraded = {"keys": config(state["keys"]), "learner": learner}
    return {"unreported": None, "log_tail": ""} | state | upgraded


def _environment(state: Json, observation: np.ndarray, keys: Json) -> Json:
    """Without its videos' positions, `distractors` restarts its episodes, and says so."""
    if keys["preset"] == "distractors":
        return state | {"video_positions": []}
    if keys["preset"] == "procgen":
        checksums = np.array([zlib.crc32(frame.tobytes()) for frame in observation])
        return {
            "checksums": checksums,
            "carried_moves": np.full(len(observation), _NO_MOVE),
        } | state
    return state


def _rollout(block: object) -> object:
    """A rollout that waits for the auxiliary phase. No objective of 0.1.0 read what it lacks."""
    import torch  # which a process that only supervises workers never needs

    from repscope.agents.blocks import Block

    if not isinstance(block, Block) or block.data.get("earlier_observations") is not None:
        return block
    data, actions = block.data, block.data["columns"]["actions"]
    lacking = {
        "first": torch.zeros(len(actions), dtype=torch.bool),
        "previous_actions": torch.zeros_like(actions),
    }
    earlier = data["observations"][:: data["length"]]
    return Block(data | {"earlier_observations": earlier, "columns": lacking | data["columns"]})
