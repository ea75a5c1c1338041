"""What a run records of the software and the machine that trained it."""

import platform
import shlex
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from repscope.envs.contract import Environment

_PACKAGES = ("repscope", "torch", "numpy", "scipy", "envpool", "gymnasium", "mujoco", "dm_control")


def installed_version(package: str) -> str | None:
    """A distribution's version, or None if it is not installed."""
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def provenance(env: Environment, device: torch.device) -> dict[str, Any]:
    """The entries of `run.json` that describe this process."""
    installed = {name: installed_version(name) for name in _PACKAGES}
    versions = {name: version for name, version in installed.items() if version}
    versions["torch"] = str(torch.__version__)  # PyPI's metadata leaves out the build, as +cu130
    return {
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "versions": {"python": platform.python_version(), **versions},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        **env.provenance(),
    }
