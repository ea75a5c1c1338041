"""The parts of an agent's state that are large and never change."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4


@dataclass(frozen=True)
class Block:
    """In a `state_dict`, data that is written once, however many checkpoints hold it."""

    data: dict[str, Any]
    name: str = field(default_factory=lambda: uuid4().hex)
