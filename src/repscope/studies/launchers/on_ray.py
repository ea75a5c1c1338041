"""Running a study's jobs as tasks of a Ray cluster."""

import logging
import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, final

from repscope.config.footprint import show_size
from repscope.errors import UserError, require_extra
from repscope.store.manifest import MANIFEST
from repscope.studies.jobs import Group
from repscope.studies.launchers.base import Launcher
from repscope.studies.launchers.process import STOP_SECONDS, Outcome
from repscope.studies.launchers.ray_task import supervise
from repscope.studies.launchers.watching import run_all
from repscope.studies.request import Request
from repscope.system.messages import logger
from repscope.system.variables import variable_set

_RETRIES = 10
_OBJECT_STORE_BYTES = 100 * 2**20  # results go through files, so the store stays empty
_NOT_CUDA = re.compile(r"accelerator_type:(M\d(-\w+)?|Intel-GPU.*)")  # M is Apple silicon


@final
class OnRay(Launcher):
    """Joins the cluster at `address`, or else starts one on this machine for the study."""

    options = ("workers", "cpus", "gpus", "memory", "address")

    def check_resources(self) -> None:
        gpus = self.resources.gpus or 0
        if gpus > 1 and gpus % 1:
            raise UserError(f"above 1, --gpus must be a whole number, not {gpus}.")
        self.check_devices(1 if self.resources.gpus is None else self.resources.gpus)

    def check(self, groups: list[Group]) -> None:
        require_extra("--on ray", "ray", "ray")

    @contextmanager
    def ready(self, groups: list[Group]) -> Iterator[None]:
        with _connected(self._address) as ray:
            nodes = [_usable(node["Resources"]) for node in ray.nodes() if node["Alive"]]
            self._has_gpus = any("GPU" in node for node in nodes)
            for cpus, gpus, memory in {self._needs(group) for group in groups}:
                need = {"CPU": cpus, "GPU": gpus, "memory": memory}
                if not any(all(node.get(k, 0) >= v for k, v in need.items()) for node in nodes):
                    lack = f"no Ray node has {cpus} CPUs, {gpus:g} GPUs and {show_size(memory)}"
                    if not self._address:
                        raise UserError(f"{lack}. Lower --cpus, --gpus or --memory.")
                    logger.warning(f"{lack}. The runs that need them wait until one joins.")
            yield

    def launch(self, groups: list[Group]) -> None:
        import ray

        remote: Any = ray.remote(supervise)
        manifest = self.plan.out.absolute() / MANIFEST

        def start(group: Group, place: int) -> _Task:
            cpus, gpus, memory = self._needs(group)
            task = remote.options(
                name=str(group[0].name),
                num_cpus=cpus,
                num_gpus=gpus,
                memory=memory,
                max_retries=_RETRIES,
                retry_exceptions=[InterruptedError],
            )
            request = self.request(group, cpus)
            return _Task(task.remote(request, manifest, hide_gpus=not gpus), request)

        run_all(groups, self.at_a_time(groups), start)

    def describe(self, groups: list[Group]) -> str:
        return f"on Ray at {self._address}" if self._address else "on Ray"

    @property
    def _address(self) -> str | None:
        return self.resources.address or os.environ.get("RAY_ADDRESS")

    def _needs(self, group: Group) -> tuple[int, float, int]:
        """CPUs, GPUs and bytes."""
        job, gpus, gigabytes = group[0], self.resources.gpus, self.resources.memory
        if gpus is None:
            device = job.experiment.config.runtime.device
            gpus = float(self._has_gpus if device == "auto" else device != "cpu")
        memory = int(gigabytes * 1e9) if gigabytes else self.memory_of(group)
        return self.cpus, gpus, memory


class _Task:
    """A worker on some node. Ray starts it again elsewhere if that node is lost."""

    def __init__(self, reference: Any, request: Request) -> None:
        self._reference, self._request = reference, request

    def outcome(self) -> Outcome | None:
        import ray

        if not ray.wait([self._reference], timeout=0)[0]:
            return None
        try:
            outcome: Outcome = ray.get(self._reference)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            self._request.record_failure(f"Ray gave it up: {cause}")
            return "failed"
        return outcome

    def ask_to_stop(self) -> None:
        import ray

        ray.cancel(self._reference)

    def wait(self) -> None:
        import ray

        ray.wait([self._reference], timeout=STOP_SECONDS)


def _usable(node: dict[str, float]) -> dict[str, float]:
    """A node's resources, less the GPUs that Ray counts and a run cannot use."""
    foreign = any(map(_NOT_CUDA.fullmatch, node))
    return {name: amount for name, amount in node.items() if not (foreign and name == "GPU")}


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    """Ray, connected. A connection that the program already has is used, and left open."""
    with ExitStack() as undo:
        undo.enter_context(variable_set("RAY_USAGE_STATS_ENABLED", "0"))
        if not address:  # despite its name, this keeps a cluster on loopback on any system
            undo.enter_context(variable_set("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"))
        import ray

        if not ray.is_initialized():
            own: dict[str, Any] = {
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
            }
            in_main_thread = threading.current_thread() is threading.main_thread()
            if in_main_thread:
                undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            undo.callback(ray.shutdown)
            try:
                ray.init(address or "local", logging_level=logging.ERROR, **{} if address else own)
            except (ConnectionError, ValueError) as error:
                where = f"join Ray at {address}" if address else "start Ray"
                raise UserError(f"cannot {where}: {error}") from error
            if in_main_thread:  # Ray's own handler aborts, before any run has its checkpoint
                signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield ray
