"""Checkpoints: all that a run needs to go on exactly, in files that cannot execute code."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope.errors import UserError
from repscope.files import atomic
from repscope.progress import say

_KEPT = 2
_ARRAY = "numpy.ndarray"


def save_checkpoint(folder: Path, step: int, state: dict[str, Any]) -> None:
    """Write a checkpoint, and drop all but it and the one before."""
    path = folder / f"step-{step:012d}.pt"
    with atomic(path) as stream:
        torch.save(_map_tree(_pack, state), stream)
    for other in [each for each in _newest_first(folder) if each <= path][_KEPT:]:
        other.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, on the CPU, or None if none was written."""
    paths = _newest_first(folder)
    for path in paths:
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile("a checksum is wrong")
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError):
            say(f"warning: the checkpoint {path} is damaged, and is passed over.")
        else:
            return dict(_map_tree(_unpack, state))
    if paths:
        raise UserError(f"every checkpoint in {folder} is damaged. Train again with another --out.")
    return None


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.pt"), reverse=True)


def _pack(node: Any) -> Any:
    """PyTorch's restricted loader reads tensors but not arrays, so arrays travel as tensors."""
    return {_ARRAY: torch.from_numpy(node.copy())} if isinstance(node, np.ndarray) else node


def _unpack(node: Any) -> Any:
    return node[_ARRAY].numpy() if isinstance(node, dict) and _ARRAY in node else node


def _map_tree(change: Callable[[Any], Any], node: Any) -> Any:
    node = change(node)
    if isinstance(node, dict):
        return {key: _map_tree(change, value) for key, value in node.items()}
    if isinstance(node, list):
        return [_map_tree(change, value) for value in node]
    return node
