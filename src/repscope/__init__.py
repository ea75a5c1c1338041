"""Train pixel-based actor-critic agents, shape their representations, and measure them.

The names in `__all__` are the public interface. Every other submodule is private, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repscope.version import VERSION

if TYPE_CHECKING:
    from repscope import toolkit
    from repscope.agents.own.interface import Agent
    from repscope.analysis.collecting import collect
    from repscope.analysis.estimators.mutual_information import Estimate, mutual_information
    from repscope.analysis.metrics import measure
    from repscope.analysis.probes.probe import Probe, probe
    from repscope.analysis.saliency.attribution import Saliency, saliency
    from repscope.analysis.transitions import Transitions
    from repscope.envs.contract import Environment, Step
    from repscope.errors import DivergedError, UserError
    from repscope.objectives.interface import Batch, Host, Objective
    from repscope.report.data.results import load_curves, load_runs
    from repscope.report.render.page import write_report
    from repscope.runs.comparing import compare
    from repscope.runs.environments import make_env, preview
    from repscope.runs.run import Run, load_run
    from repscope.runs.training import train
    from repscope.studies.running import run_study

__version__ = VERSION
__all__ = [
    "Agent",
    "Batch",
    "DivergedError",
    "Environment",
    "Estimate",
    "Host",
    "Objective",
    "Probe",
    "Run",
    "Saliency",
    "Step",
    "Transitions",
    "UserError",
    "collect",
    "compare",
    "load_curves",
    "load_run",
    "load_runs",
    "make_env",
    "measure",
    "mutual_information",
    "preview",
    "probe",
    "run_study",
    "saliency",
    "toolkit",
    "train",
    "write_report",
]

_HOMES = {
    "agents.own.interface": ("Agent",),
    "analysis.estimators.mutual_information": ("Estimate", "mutual_information"),
    "analysis.metrics": ("measure",),
    "analysis.saliency.attribution": ("Saliency", "saliency"),
    "analysis.transitions": ("Transitions",),
    "analysis.collecting": ("collect",),
    "analysis.probes.probe": ("Probe", "probe"),
    "envs.contract": ("Environment", "Step"),
    "errors": ("DivergedError", "UserError"),
    "objectives.interface": ("Batch", "Host", "Objective"),
    "report.data.results": ("load_curves", "load_runs"),
    "report.render.page": ("write_report",),
    "runs.comparing": ("compare",),
    "runs.environments": ("make_env", "preview"),
    "runs.run": ("Run", "load_run"),
    "runs.training": ("train",),
    "studies.running": ("run_study",),
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `import repscope` loads no PyTorch."""
    if name == "toolkit":
        return import_module("repscope.toolkit")
    for home in (home for home, names in _HOMES.items() if name in names):
        return getattr(import_module(f"repscope.{home}"), name)
    raise AttributeError(f"module 'repscope' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
