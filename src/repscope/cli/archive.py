"""Reading a user's `.npz` file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repscope.analysis.arrays import as_array
from repscope.errors import UserError, unknown


def read_arrays(path: Path, names: list[str | None]) -> list[NDArray[Any] | None]:
    """The named arrays, with None for None."""
    arrays = read_archive(path, [name for name in names if name is not None])
    return [None if name is None else arrays[name] for name in names]


def read_archive(path: Path, names: list[str] | None = None) -> dict[str, NDArray[Any]]:
    """Some arrays, or all. Pickled ones are refused, since loading them could run code."""
    if not path.is_file():
        raise UserError(f"{path} is not a file.")
    if not zipfile.is_zipfile(path):
        raise UserError(
            f"{path} is not a whole .npz file. Write one with numpy.savez(path, x=..., y=...)."
        )
    arrays: dict[str, NDArray[Any]] = {}
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files if names is None else names:
            if name not in archive:
                raise unknown("array", name, archive.files)
            try:
                array = archive[name]
            except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                advice = ""
                if "pickle" in str(error):
                    advice = ". Save it with .astype(str) or .astype(float)."
                raise UserError(
                    f"cannot read the array {name} in {path}: {error}{advice}"
                ) from error
            arrays[name] = as_array(array, f"the array {name}")
    return arrays
