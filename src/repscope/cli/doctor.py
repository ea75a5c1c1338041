"""Trying each part of the installation."""

import platform
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

from repscope.cli.printing import print_table
from repscope.errors import MissingExtraError, UserError, require_extra
from repscope.version import VERSION


def print_checks() -> bool:
    """Print a line for each part. False if one that is installed does not work."""
    checks: dict[str, Callable[[], tuple[str, str]]] = {
        "repscope": lambda: ("ok", f"{VERSION} on Python {platform.python_version()}"),
        "PyTorch": _pytorch,
        "GPU": _gpu,
        "TensorBoard": lambda: ("ok", import_module("tensorboard").__version__),
        **{preset: partial(_environment, preset) for preset in _presets()},
        "OpenGL": lambda: _optional("correlated", renderer="opengl"),
        "Brax": _brax,
        "pretrained": lambda: _extra("A pretrained encoder", "pretrained", "transformers"),
        "Ray": lambda: _extra("--on ray", "ray", "ray"),
        "Slurm": _slurm,
        "W&B": lambda: _extra("runtime.wandb_project", "wandb", "wandb"),
    }
    rows = [(name, *_attempt(check)) for name, check in checks.items()]
    print_table(["part", "state", ""], rows)
    return all(state != "broken" for _, state, _ in rows)


def _attempt(check: Callable[[], tuple[str, str]]) -> tuple[str, str]:
    try:
        return check()
    except MissingExtraError as error:
        return "missing", str(error)
    except UserError as error:
        return "broken", str(error)
    except Exception as error:
        return "broken", f"{error}. In repscope's folder, run: pip install --force-reinstall ."


def _presets() -> list[str]:
    """None where PyTorch does not load, which its own line then says."""
    with suppress(Exception):
        return list(import_module("repscope.config.presets").PRESETS)
    return []


def _pytorch() -> tuple[str, str]:
    import torch

    return "ok", f"{torch.__version__}, with {torch.get_num_threads()} threads"


def _gpu() -> tuple[str, str]:
    import torch

    if not torch.cuda.is_available():
        built = "sees no GPU" if torch.version.cuda else "is a build without CUDA"
        return "none", f"PyTorch {built}, so runs use the CPU"
    torch.ones(1, device="cuda").sum().item()
    return "ok", f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}"


def _optional(preset: str, **settings: Any) -> tuple[str, str]:
    try:
        return _environment(preset, **settings)
    except UserError as error:
        return "missing", str(error)


def _brax() -> tuple[str, str]:
    """Compiling a task takes too long to try here."""
    require_extra("env.physics=brax", "brax", "brax")
    found = f"{version('brax')}, with MuJoCo {version('mujoco')}"
    if not version("mujoco").startswith("3."):
        return "broken", f"{found}. It needs MuJoCo 3, in a virtual environment of its own."
    return "ok", found


def _extra(what: str, extra: str, module: str) -> tuple[str, str]:
    """It is not imported, as Ray's import resets the process's logging."""
    require_extra(what, extra, module)
    return "ok", f"{module} {version(module)}"


def _slurm() -> tuple[str, str]:
    state, found = _extra("--on slurm", "slurm", "submitit")
    return (state, found) if shutil.which("sbatch") else ("none", f"{found}, but no sbatch is here")


def _environment(preset: str, **settings: Any) -> tuple[str, str]:
    from repscope.runs.environments import make_env

    with make_env(preset, num_envs=1, **settings) as env:
        env.reset()
        actions = env.actions.random(1, np.random.default_rng(0))
        env.step(actions)
        return "ok", ", ".join([f"observes {env.observation_space}", *env.provenance().values()])
