"""Train pixel-based actor-critic agents, shape their representations, and measure them.

The names in `__all__` are the public interface. Every submodule is private, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repscope.version import VERSION

if TYPE_CHECKING:
    from repscope.analysis.information import Estimate, mutual_information
    from repscope.analysis.metrics import measure
    from repscope.analysis.saliency import Saliency, saliency
    from repscope.analysis.transitions import Transitions, collect
    from repscope.errors import DivergedError, UserError
    from repscope.objectives.interface import Batch, Host, Objective
    from repscope.report.page import write_report
    from repscope.report.results import load_runs
    from repscope.runs.run import Run, load_run
    from repscope.runs.training import train
    from repscope.runs.worlds import make_env, preview
    from repscope.studies.running import run_study

__version__ = VERSION
__all__ = [
    "Batch",
    "DivergedError",
    "Estimate",
    "Host",
    "Objective",
    "Run",
    "Saliency",
    "Transitions",
    "UserError",
    "collect",
    "load_run",
    "load_runs",
    "make_env",
    "measure",
    "mutual_information",
    "preview",
    "run_study",
    "saliency",
    "train",
    "write_report",
]

_HOMES = {
    "Batch": "objectives.interface",
    "DivergedError": "errors",
    "Estimate": "analysis.information",
    "Host": "objectives.interface",
    "Objective": "objectives.interface",
    "Run": "runs.run",
    "Saliency": "analysis.saliency",
    "Transitions": "analysis.transitions",
    "UserError": "errors",
    "collect": "analysis.transitions",
    "load_run": "runs.run",
    "load_runs": "report.results",
    "make_env": "runs.worlds",
    "measure": "analysis.metrics",
    "mutual_information": "analysis.information",
    "preview": "runs.worlds",
    "run_study": "studies.running",
    "saliency": "analysis.saliency",
    "train": "runs.training",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `import repscope` loads no PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'repscope' has no attribute '{name}'")
    return getattr(import_module(f"repscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
