"""Checkpoints: all that a run needs to go on exactly, in files that cannot execute code.

A buffer is gigabytes, so each of its blocks is a file of its own, written once.
"""

import pickle
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope.agents.blocks import Block
from repscope.components.state import State
from repscope.errors import DamagedError
from repscope.store.migrations import FORMAT_VERSION, upgraded
from repscope.system.files import atomic
from repscope.system.messages import logger

_KEPT = 2
_ARRAY, _BLOCK = "numpy.ndarray", "repscope.Block"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    RuntimeError,
    EOFError,
    ValueError,
    KeyError,
    FileNotFoundError,
)


def save_checkpoint(folder: Path, step: int, state: State) -> None:
    """Write a checkpoint, and drop all that neither it nor the one before needs."""
    blocks = []

    def pack(node: Any) -> Any:
        if isinstance(node, Block):
            blocks.append(node.name)
            file = _block_file(folder, node.name)
            if not file.exists():
                _write(file, _map_tree(pack, _map_tree(_own_storage, node.data)))
            return {_BLOCK: node.name}
        # PyTorch's restricted loader reads tensors but not arrays.
        return {_ARRAY: torch.from_numpy(node.copy())} if isinstance(node, np.ndarray) else node

    path = folder / f"step-{step:012d}.pt"
    packed = _map_tree(pack, state) | {"format_version": FORMAT_VERSION}
    _write(path, {"state": packed, "blocks": blocks})
    _keep_only([each for each in _newest_first(folder) if each <= path][:_KEPT], blocks)


def keep_last_checkpoint(folder: Path) -> None:
    """Drop all that the newest checkpoint does not need, provided that it is whole."""
    for newest in _newest_first(folder)[:1]:
        with suppress(*_DAMAGE):
            _keep_only([newest], _read(newest, mapped=True)["blocks"])


def _keep_only(kept: list[Path], blocks: list[str]) -> None:
    """`blocks` are those of the first of these checkpoints."""
    folder = kept[0].parent
    for earlier in kept[1:] if any(folder.glob("block-*.pt")) else []:
        with suppress(*_DAMAGE):
            blocks += _read(earlier)["blocks"]
    for file in set(folder.glob("*.pt")) - {*kept, *(_block_file(folder, b) for b in blocks)}:
        file.unlink()


def load_checkpoint(folder: Path) -> State | None:
    """The newest checkpoint that is whole, on the CPU, or None if none was written.

    Blocks are mapped, not read, so that a buffer is not in memory twice while it is restored.
    """
    reading: Path

    def unpack(node: Any) -> Any:
        nonlocal reading
        if isinstance(node, dict) and _BLOCK in node:
            reading = _block_file(folder, node[_BLOCK])
            return Block(_map_tree(_unpack_array, _read(reading, mapped=True)), node[_BLOCK])
        return _unpack_array(node)

    paths = _newest_first(folder)
    for path in paths:
        reading = path
        try:
            return upgraded("checkpoint", _map_tree(unpack, _read(path)["state"]), path)
        except _DAMAGE:
            part = "" if reading == path else f" in its buffer's {reading.name}"
            logger.warning(f"the checkpoint {path} is damaged{part}, and is passed over.")
    if paths:
        raise DamagedError(all_damaged(folder))
    return None


def peek_checkpoint(folder: Path, *, with_blocks: bool = False) -> State | None:
    """The newest checkpoint whose own file is whole, without its buffer.

    `with_blocks` passes over one whose buffer has a file that is missing or cut short.
    """
    for path in _newest_first(folder):
        with suppress(*_DAMAGE):
            contents = _read(path, mapped=True)
            blocks = (_block_file(folder, name) for name in contents["blocks"] if with_blocks)
            if all(map(zipfile.is_zipfile, blocks)):
                return upgraded("checkpoint", _map_tree(_unpack_array, contents["state"]), path)
    return None


def all_damaged(folder: Path) -> str:
    return (
        f"every checkpoint in {folder} is damaged. Restore them from a backup; or move "
        f"{folder.parent} away, and the command that made it trains it anew."
    )


def newest_step(folder: Path) -> int | None:
    """The step of the newest checkpoint, by its name."""
    return next((int(path.stem.removeprefix("step-")) for path in _newest_first(folder)), None)


def copied(state: dict[str, Any]) -> State:
    """A state that further training leaves as it is, provided that it writes to no block."""

    def copy(node: Any) -> Any:
        if isinstance(node, torch.Tensor):
            return node.clone()
        return node.copy() if isinstance(node, np.ndarray) else node

    return dict(_map_tree(copy, state))


def _unpack_array(node: Any) -> Any:
    return node[_ARRAY].numpy() if isinstance(node, dict) and _ARRAY in node else node


def _own_storage(node: Any) -> Any:
    """PyTorch would save all that a view looks into."""
    return node.to("cpu", copy=True) if isinstance(node, torch.Tensor) else node


def _write(path: Path, contents: Any) -> None:
    with atomic(path) as stream:
        torch.save(contents, stream)


def _read(path: Path, *, mapped: bool = False) -> Any:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile("a checksum is wrong")
    return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)


def _block_file(folder: Path, name: str) -> Path:
    return folder / f"block-{int(name, 16):032x}.pt"


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.pt"), reverse=True)


def _map_tree(change: Callable[[Any], Any], node: Any) -> Any:
    node = change(node)
    if isinstance(node, dict):
        return {key: _map_tree(change, value) for key, value in node.items()}
    if isinstance(node, list):
        return [_map_tree(change, value) for value in node]
    return node
