"""The commands that make or read one run."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from repscope.cli.options import Json, Overrides, ScaleName, show
from repscope.errors import DamagedError, UserError
from repscope.system.messages import logger

if TYPE_CHECKING:
    from repscope.runs.run import Run
    from repscope.store.results import EvaluationFile

T = TypeVar("T")
_FILE_KEYS = (
    "agent.discount",
    "seed",
    *(f"measurement.{key}" for key in ("rows", "neighbours", "shuffles", "lags")),
)
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Runs = Annotated[
    Path,
    typer.Argument(metavar="RUN_OR_STUDY", help="A run, or a folder of runs to do each of them."),
]
OverTraining = Annotated[
    bool, typer.Option("--over-training", help="Also do it for the weights kept during training.")
]
At = Annotated[
    str | None,
    typer.Option(
        metavar="final|shift|STEP",
        help="Which weights to use. By default the final ones. If training moved to the test "
        "split, it is those from just before.",
    ),
]
TrustCode = Annotated[
    bool,
    typer.Option(
        "--trust-code", help="Allow the Python code that is saved in the run folder to be run."
    ),
]
Again = Annotated[bool, typer.Option("--again", help="Compute it even if the result is saved.")]

LayersFlag = Annotated[
    bool, typer.Option("--layers", help="Also probe each stage of the encoders.")
]
References = Annotated[
    list[str] | None,
    typer.Option(metavar="hf:OWNER/MODEL[@112px]", help="Also measure this pretrained encoder."),
]


def train(
    source: Annotated[
        str,
        typer.Argument(metavar="PRESET_OR_TOML", help="A preset, a TOML file, or a run to resume."),
    ],
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(metavar="RUN", help="The run folder.")] = None,
    scale: ScaleName = None,
    trust_code: TrustCode = False,
) -> None:
    """Train an agent, then evaluate it.

    The same command again resumes the run, or says that it is complete. To train for longer, set a
    larger steps.
    """
    from repscope.cli.tables import print_evaluation
    from repscope.config import code
    from repscope.runs import training
    from repscope.runs.run import load_run

    try:
        run = training.train(source, *overrides or (), out=out, scale=scale, trust_code=trust_code)
    except KeyboardInterrupt:
        logger.info("stopped. The same command goes on from the last checkpoint.")
        raise
    result = run.evaluate()
    print_evaluation(result)
    final = load_run(run.path, at="final")
    if result["step"] < final.step:
        print()
        print_evaluation(final.evaluate())
    needs_code = any(".objectives." not in key for key in code.references(dict(run.config)))
    command = f"repscope measure {shlex.quote(str(run.path))}" + " --trust-code" * needs_code
    logger.info(f"To see what its encoders hold, run: {command}")


def evaluate(
    run: Runs,
    overrides: Overrides = None,
    at: At = None,
    again: Again = False,
    trust_code: TrustCode = False,
    video: Annotated[bool, typer.Option("--video", help="Also record some episodes.")] = False,
    over_training: OverTraining = False,
    json: Json = False,
) -> None:
    """Play a trained agent, and give its returns on the training and the test split."""
    from repscope.cli.tables import print_evaluation
    from repscope.store.folder import RunFolder

    keys = overrides or ()

    def work(loaded: "Run") -> "EvaluationFile":
        result = loaded.evaluate(*keys, again=again)
        for step in RunFolder(loaded.path).snapshot_steps() if over_training else ():
            splits = _open(loaded.path, str(step), trust_code).evaluate(*keys, again=again)[
                "splits"
            ]
            logger.info(
                f"step {step:,}: "
                + ", ".join(f"{k} {v['mean_return']:.3f}" for k, v in splits.items())
            )
        for path in loaded.record(*keys) if video else ():
            logger.info(f"Video: {path}")
        return result

    _for_each(run, at, trust_code, work, lambda result, _: print_evaluation(result), json=json)


def measure(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN_OR_FILE", help="A run, a folder of runs, or saved steps in a .npz file."
        ),
    ],
    overrides: Overrides = None,
    at: At = None,
    again: Again = False,
    trust_code: TrustCode = False,
    layers: LayersFlag = False,
    reference: References = None,
    over_training: OverTraining = False,
    json: Json = False,
) -> None:
    """Measure what a run's encoders hold about the level, return, action and next step.

    A .npz file holds latents, with actions, rewards and ended. It may also hold observations,
    next_observations, returns, levels, and named arrays such as latents.critic or targets.angle.
    For a file, set the discount with agent.discount, which is otherwise 0.99.
    """
    from repscope.cli.information_tables import print_information

    if run.is_file() or run.suffix == ".npz":
        if at or layers or reference or over_training:
            raise UserError("--at, --layers, --reference and --over-training are for runs.")
        _measure_file(run, overrides or [], json=json)
        return
    flags = {"measurement.layers=true": layers, "measurement.snapshots=true": over_training}
    keys = [key for key, given in flags.items() if given]
    keys += [*_reference_key(reference), *(overrides or ())]
    _for_each(
        run,
        at,
        trust_code,
        lambda loaded: loaded.measure(*keys, again=again),
        lambda result, _: print_information(result),
        json=json,
    )
    logger.info(f"For its pictures, run: repscope report {shlex.quote(str(run))}")


def _measure_file(path: Path, overrides: list[str], *, json: bool) -> None:
    from repscope.analysis.measuring import metrics
    from repscope.analysis.measuring.lags import plot_lags
    from repscope.cli.archive import read_archive
    from repscope.cli.information_tables import print_saved_steps
    from repscope.components.settings import listed
    from repscope.config.experiment import layered
    from repscope.config.keys import read_overrides
    from repscope.outside.archives import steps_and_latents

    keys = read_overrides(overrides)
    for key in keys.keys() - set(_FILE_KEYS):
        raise UserError(f"{key} does not apply to a file. These do: {', '.join(_FILE_KEYS)}.")
    config = layered({"preset": "assembly"}, "paper", keys)
    steps, latents, unused = steps_and_latents(read_archive(path))
    if unused:
        logger.warning(
            f"these arrays are not used: {', '.join(unused)}. See repscope measure --help."
        )
    result = metrics.measure(
        steps,
        latents,
        discount=config.agent.discount,
        rows=config.measurement.rows,
        k=config.measurement.neighbours,
        shuffles=config.measurement.shuffles,
        seed=config.seed,
        lags=[int(each) for each in listed(str(config.measurement.lags))],
    )
    show(result, print_saved_steps, json=json)
    if result.get("lags"):
        logger.info(f"Picture: {plot_lags(result, f'{path.stem}-lags.png')}")


def saliency(
    run: Runs,
    overrides: Overrides = None,
    at: At = None,
    again: Again = False,
    trust_code: TrustCode = False,
    json: Json = False,
) -> None:
    """Draw which pixels or numbers an agent's features, value and action depend on."""
    from repscope.cli.tables import print_saliency

    _for_each(
        run,
        at,
        trust_code,
        lambda loaded: loaded.saliency(*overrides or (), again=again),
        print_saliency,
        json=json,
    )


def intervene(
    run: RunPath,
    erase: Annotated[
        str, typer.Option(metavar="NAME", help="A target, a factor, action, value or level.")
    ],
    overrides: Overrides = None,
    at: At = None,
    again: Again = False,
    trust_code: TrustCode = False,
    json: Json = False,
) -> None:
    """Erase a variable from the policy's latent, and see how its returns change."""
    from repscope.cli.information_tables import print_intervention

    result = _open(run, at, trust_code).intervene(erase, *overrides or (), again=again)
    show(result, print_intervention, json=json)


def compare(
    arguments: Annotated[
        list[str], typer.Argument(metavar="RUN RUN... [KEY=VALUE]...", help="Runs, or one study.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="The picture. By default compare.png.")
    ] = None,
    at: At = None,
    layers: LayersFlag = False,
    reference: References = None,
    seed: Annotated[int, typer.Option(help="The seed of the episodes and the probes.")] = 0,
    trust_code: TrustCode = False,
    json: Json = False,
) -> None:
    """Measure every encoder of some runs on the same observations.

    Given a study, it compares its methods for each task and seed, and adds that to its report.
    """
    from repscope.cli.information_tables import print_comparison
    from repscope.runs import comparing
    from repscope.store.manifest import read_manifest

    keys = [each for each in arguments if "=" in each and not Path(each).is_dir()]
    folders = [Path(each) for each in arguments if each not in keys]
    keys += _reference_key(reference)
    if len(folders) == 1 and read_manifest(folders[0]):
        if out or at or layers or seed:
            raise UserError("--out, --at, --layers and --seed are for runs, not for a study.")
        from repscope.report.render.page import write_report
        from repscope.studies.same_data import compare_study

        files = compare_study(folders[0], keys, trust_code=trust_code)
        written = {"comparisons": list(map(str, files)), "report": str(write_report(folders[0]))}
        show(written, lambda each: print(f"Report: {each['report']}"), json=json)
        return
    runs, out = [_open(each, at, trust_code) for each in folders], out or Path("compare.png")
    result = comparing.compare(*runs, settings=keys, layers=layers, seed=seed, out=out)
    show(result, print_comparison, json=json)
    logger.info(f"Picture: {out}")


def _for_each(
    path: Path,
    at: str | None,
    trust_code: bool,
    work: Callable[["Run"], T],
    table: Callable[[T, Path], None],
    *,
    json: bool,
) -> None:
    """Work on a run; or on each trained run under a folder, whose JSON is then by run folder."""
    from repscope.store.folder import RunFolder
    from repscope.store.manifest import readable_manifest
    from repscope.store.status import find_runs

    if RunFolder(path).holds_run() or not any(path.glob("*/**/run.json")):
        show(work(_open(path, at, trust_code)), lambda result: table(result, path), json=json)
        return
    manifest = readable_manifest(path)
    removed, results = manifest.removed if manifest else [], {}
    for run in (each for each in find_runs(path) if each.name.method not in removed):
        if not (run.record and run.record.status == "complete"):
            logger.info(f"{run.name} is left out, as it is {run.state}.")
            continue
        logger.info(f"\n{run.name}") if json else print(f"\n{run.name}")
        try:
            result = work(_open(run.folder.path, at, trust_code))
        except DamagedError as error:
            logger.info(f"{run.name} is left out: {error}")
            continue
        results[str(run.folder.path)] = result
        if not json:
            table(result, run.folder.path)
    if not results:
        raise UserError(f"no run in {path} has finished training.")
    show(results, lambda _: None, json=json)


def _reference_key(names: list[str] | None) -> list[str]:
    return [f"measurement.references={','.join(names)}"] if names else []


def _open(run: Path, at: str | None, trust_code: bool) -> "Run":
    from repscope.runs.run import load_run

    return load_run(run, at=at, device="auto", trust_code=trust_code)
