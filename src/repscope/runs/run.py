"""A run, opened from its folder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from repscope.agents.interface import Agent, device_of
from repscope.agents.outside import encoders_of, policy_of
from repscope.analysis.measuring.lags import plot_lags
from repscope.analysis.measuring.notebook import as_images, as_table, html_table
from repscope.components.dotted import Keys
from repscope.components.seeding import derive_seed
from repscope.config import code
from repscope.config.experiment import Experiment, describe_scale, override
from repscope.config.keys import Override, read_overrides
from repscope.config.runtime import RuntimeSettings, check_device
from repscope.config.schema import Config
from repscope.envs.contract import Environment, Split
from repscope.errors import UserError
from repscope.evaluation import intervention
from repscope.evaluation.measurement import generalisation, measure_model
from repscope.evaluation.returns import evaluate_model
from repscope.evaluation.saliency import explain_model
from repscope.evaluation.video import record_videos
from repscope.networks.devices import accelerate
from repscope.runs.kept_weights import find_weights, result_step, weights_by_step
from repscope.store.damage import check_readable
from repscope.store.folder import RunFolder
from repscope.store.log import read_metrics
from repscope.store.migrations import FORMAT_VERSION
from repscope.store.results import (
    EvaluationFile,
    InformationFile,
    InterventionFile,
    RunMeasurement,
    RunSaliency,
    SaliencyFile,
    Stamp,
    means,
)
from repscope.store.saved_results import (
    EVALUATION,
    INFORMATION,
    INTERVENTION,
    SALIENCY,
    Result,
    ResultKind,
    SavedResults,
)
from repscope.store.status import run_status
from repscope.store.weights import load_weights, weights_step
from repscope.system.messages import logger
from repscope.version import VERSION


def load_run(
    path: str | Path, *, at: int | str | None = None, device: str = "cpu", trust_code: bool = False
) -> "Run":
    """Open a run folder. Nothing in it is executed, unless `trust_code` is set.

    Args:
        path: The folder.
        at: `"final"` for the newest weights, `"shift"`, or the step of a snapshot. By default
            the shift, if the run has passed one, as later weights have trained on test data.
        device: Where the networks go: `"cpu"`, `"cuda"`, `"cuda:N"` or `"auto"`.
        trust_code: Load the user's encoder or environment that the run names, from its copies.

    Examples:
        >>> trained = repscope.train("assembly", out="runs/first", scale="smoke")
        >>> run = repscope.load_run("runs/first")
        >>> with run.make_env("test") as env:
        ...     run.encoders["shared"](env.reset()).shape
        torch.Size([8, 64])
    """
    folder = RunFolder(path)
    check_readable(folder)
    if trust_code:
        code.trust_copies(folder.config().flat(), folder.path)
    return Run(folder, at=at, runtime=RuntimeSettings(device=check_device(device)))


class Run:
    """A run's configuration, log and networks at one step. Made by `load_run` and `train`."""

    def __init__(
        self, folder: RunFolder, *, at: int | str | None = None, runtime: RuntimeSettings
    ) -> None:
        self._folder, self._runtime = folder, runtime
        self._config = folder.config()
        self._weights_file = find_weights(folder, self._config, at)

    def __repr__(self) -> str:
        return f"<repscope.Run {self.path}>"

    def _repr_html_(self) -> str:
        """From the files alone, so that looking at a run loads and computes nothing."""
        config, record = self._config, self._folder.record()
        step = weights_step(self._weights_file) if self._weights_file.exists() else 0
        saved = run_status(self._folder).evaluation
        rows: dict[str, object] = {
            "folder": self.path,
            "agent": config.label,
            "task": config.env.task,
            "seed": config.seed,
            "step": f"{step:,} of {config.total_steps:,} ({record.status})",
            "scale": describe_scale(record.scale, record.modified),
        }
        for name, mean in means(saved if saved and saved["step"] == step else None).items():
            rows[name.replace("_", " ")] = f"{mean:.3f}"
        return html_table({name: {"run": value} for name, value in rows.items()})

    @property
    def path(self) -> Path:
        """The run folder."""
        return self._folder.path

    @property
    def config(self) -> Keys:
        """Every setting, by its dotted key."""
        return self._config.flat()

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of the training log."""
        return read_metrics(self._folder.metrics_file)

    @property
    def step(self) -> int:
        """The environment steps that these networks were trained for."""
        return self._loaded[1]

    @property
    def encoders(self) -> dict[str, Any]:
        """`actor` and `critic`, or `shared`. Each maps observations to latents.

        They take what the environment gives, and apply any normalisation themselves. With memory,
        each is a `Recurrent`.
        """
        return encoders_of(self._loaded[0])

    @cached_property
    def policy(self) -> Any:
        """Maps observations to sampled actions, likewise. It has a random stream of its own."""
        return policy_of(self._loaded[0], derive_seed(self._config.seed, "loaded policy"))

    def make_env(self, split: Split = "train", *, seed: int = 0) -> Environment:
        """The environment that this run trained in."""
        return self._as_trained(self._config).env.make(split, seed)

    def evaluate(self, *overrides: Override, again: bool = False) -> EvaluationFile:
        """The returns on both splits, as in `evaluation.json`.

        A saved result for the same step and settings is reused, unless `again` is set.
        `overrides` may change `evaluation.*` and `runtime.*`. They may also change `env.*`, to
        try the agent in another environment, and the result is then not saved.
        """
        return self._result(EVALUATION, evaluate_model, overrides, again)

    def record(self, *overrides: Override) -> list[Path]:
        """Write a video of each split into `videos`. `overrides` are as for `evaluate`."""
        config = self._overridden(overrides, "evaluation")
        with self._working(config) as agent:
            return record_videos(
                agent, self._as_trained(config), self.path / "videos" / self._stem(config)
            )

    def measure(self, *overrides: Override, again: bool = False) -> InformationFile:
        """What the encoders hold, as in `information.json`.

        A saved result for the same step and settings is reused, unless `again` is set.
        `overrides` may change `measurement.*` and `runtime.*`.
        """

        def measure(agent: Agent, config: Config) -> RunMeasurement:
            others = weights_by_step(self._folder)
            others.pop(self.step, None)
            return measure_model(agent, config, others)

        result = self._result(INFORMATION, measure, overrides, again)
        evaluation = self._saved(EVALUATION).latest(self.step)
        if evaluation is None:
            given = read_overrides(overrides).items()
            evaluation = self.evaluate({k: v for k, v in given if k.startswith("runtime.")})
        current = generalisation(result, evaluation, self._config)
        if result.get("generalisation") != current:
            result["generalisation"] = current
            self._save(INFORMATION, result)
        if result.get("lags"):
            with suppress(OSError):  # the folder may be read-only
                plot_lags(result, self.path / f"lags-step-{self.step}.png")
        return as_table(result)

    def saliency(self, *overrides: Override, again: bool = False) -> SaliencyFile:
        """Draw where the networks look into `saliency`, and give the numbers of `saliency.json`.

        A saved result for the same step and settings is reused, unless `again` is set.
        `overrides` may change `saliency.*` and `runtime.*`. They may also change `env.*`, to draw
        one scenario or another environment. Its images are then kept apart, and its numbers not.
        """

        def explain(agent: Agent, config: Config) -> RunSaliency:
            scale = self._folder.record().scale
            described = describe_scale(scale, Experiment(config, scale).modified)
            return explain_model(agent, config, folder, f"at step {self.step:,}; {described}")

        folder = self.path / "saliency" / self._stem(self._overridden(overrides, "saliency"))
        again = again or not folder.exists()
        found = self._result(SALIENCY, explain, overrides, again)
        return as_images(found, sorted(folder.glob("*.png")))

    def intervene(self, erase: str, *overrides: Override, again: bool = False) -> InterventionFile:
        """The returns with one variable erased from the acting latent, as in `intervention.json`.

        `erase` is a target, a factor, `"action"`, `"value"` or `"level"`. A saved result for the
        same step and settings is reused, unless `again` is set. `overrides` may change
        `intervention.*`, `evaluation.*`, `measurement.*` and `runtime.*`.
        """
        config = self._overridden(overrides, "intervention", "evaluation", "measurement")
        stamp = self._stamp(config, INTERVENTION.settings(config))
        result = self._saved(INTERVENTION).current(self.step, stamp["settings"])
        if again or result is None or erase not in result["erased"]:
            config = self._as_trained(config)
            with self._working(config) as agent:
                erasure = intervention.erase(agent, config, erase)
                intact = result["intact"] if result else evaluate_model(agent, config)["splits"]
            others = result["erased"] if result else {}
            result = {**stamp, "intact": intact, "erased": others | {erase: erasure}}
        self._save(INTERVENTION, result)
        return {**result, "erased": {erase: result["erased"][erase]}}

    def _as_trained(self, config: Config) -> Config:
        """With the environment that these weights last trained in, unless another is asked for."""
        is_own = config.shift.sequence and config.env == self._config.env
        return config.as_trained_at(self.step) if is_own else config

    def _stem(self, config: Config) -> str:
        """The name of images and videos: by step, and by environment if it is another."""
        own = config.env == self._config.env
        return f"step-{self.step}" + ("" if own else f"-{derive_seed(0, repr(config.env)):x}"[:7])

    def _stamp(self, config: Config, settings: Keys) -> Stamp:
        scale = self._folder.record().scale
        return {
            "format_version": FORMAT_VERSION,
            "step": self.step,
            "shift": config.correlation_shift_step,
            "scale": scale,
            "modified": Experiment(config, scale).modified,
            "settings": settings,
            "version": VERSION,
        }

    def _saved(self, kind: ResultKind[Result]) -> SavedResults[Result]:
        return SavedResults(self._folder, self._config, kind)

    def _result(
        self,
        kind: ResultKind[Result],
        compute: Callable[[Agent, Config], Mapping[str, object]],
        overrides: tuple[Override, ...],
        again: bool,
    ) -> Result:
        config = self._overridden(overrides, kind.section)
        stamp = self._stamp(config, kind.settings(config))
        own, keys = self._config.flat(), config.flat()
        elsewhere = {k: v for k, v in keys.items() if k.startswith("env.") and own.get(k) != v}
        saved, result = self._saved(kind), None
        if not (again or elsewhere):
            result = saved.current(self.step, stamp["settings"])
        if kind is SALIENCY and result != saved.latest(self.step):
            result = None  # its images have since been drawn over
        if result is None:
            with self._working(config) as agent:
                result = cast(Result, {**stamp, **compute(agent, self._as_trained(config))})
        if elsewhere:  # a result in another environment is not the run's own
            return cast(Result, {**result, "env": elsewhere})
        self._save(kind, result)
        return result

    def _overridden(self, overrides: tuple[Override, ...], *sections: str) -> Config:
        keys = read_overrides(overrides)
        config = override(self._config.model_copy(update={"runtime": self._runtime}), keys)
        free = [*sections, "runtime"]
        if sections in [("evaluation",), ("saliency",)]:
            free.append("env")
        for key in keys:
            if key.partition(".")[0] not in free:
                listed = ", ".join(f"{each}.*" for each in free)
                raise UserError(
                    f"{key} is fixed by the run. These keys can still be changed: {listed}."
                )
        if config.env != self._config.env and config.env.spaces() != self._config.env.spaces():
            raise UserError(
                "these env.* keys change the observations' shape or the actions, so the trained "
                "agent would not fit. Leave them out."
            )
        return config

    @contextmanager
    def _working(self, config: Config) -> Iterator[Agent]:
        """The agent, on the device and with the threads that `config` asks for."""
        agent = self._loaded[0]
        home = device_of(agent)
        try:
            with config.runtime.applied(), code.importable(config.flat()):
                config.runtime.prepare(agent)
                yield agent
        finally:
            accelerate(agent.to(home), bf16=False)

    def _save(self, kind: ResultKind[Result], result: Result) -> None:
        """Make it the latest: at the top of the folder, if these weights stand for the run."""
        saved = self._saved(kind)
        if result == saved.latest(self.step):
            return
        stands_for_run = result_step(self._folder, self._config)
        file = saved.main_file if self.step == stands_for_run else saved.snapshot_file(self.step)
        try:
            saved.save(result, file)
        except OSError as error:
            logger.warning(
                f"the result is not saved, as {file} cannot be written: {error.strerror}."
            )

    @cached_property
    def _loaded(self) -> tuple[Agent, int]:
        config = self._config
        if not self._weights_file.exists():
            raise UserError(
                f"{self.path} has no weights yet. To train it, run: repscope train {self.path}"
            )
        agent = config.make_agent()
        step = load_weights(self._weights_file, agent)
        return agent.eval().to(self._runtime.torch_device()), step
