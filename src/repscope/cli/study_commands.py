"""The commands that make or read many runs."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from repscope.cli.options import Overrides, ScaleName
from repscope.errors import UserError
from repscope.system.messages import logger

Out = Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")]
Names = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="Use these in place of the study's own.")
]


def demo(out: Out = Path("runs/demo")) -> None:
    """Train and measure six small agents, and write a report. It takes a few minutes."""
    study("specialisation", out)


def study(
    source: Annotated[
        str,
        typer.Argument(
            metavar="NAME_OR_TOML",
            help="A built-in study, a study file, a preset or a study's folder.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The study's folder.")] = None,
    overrides: Overrides = None,
    scale: ScaleName = None,
    tasks: Names = None,
    methods: Names = None,
    seeds: Names = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[METHOD:]KEY=A,B,...",
            help="Run each method with each value of a key. Repeat it for a grid.",
        ),
    ] = None,
    best_of: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Use only the swept values that did best in this earlier study."
        ),
    ] = None,
    on: Annotated[
        str, typer.Option(metavar="local|ray|slurm", help="Where the runs go.")
    ] = "local",
    workers: Annotated[
        int | None,
        typer.Option(
            help="How many runs at a time. By default one for each GPU or core, or as many as a "
            "cluster takes."
        ),
    ] = None,
    cpus: Annotated[int | None, typer.Option(help="Ray, Slurm: cores for each run.")] = None,
    gpus: Annotated[float | None, typer.Option(help="Ray, Slurm: GPUs for each run.")] = None,
    memory: Annotated[
        float | None, typer.Option(metavar="GB", help="Ray, Slurm: memory for each run.")
    ] = None,
    hours: Annotated[
        float | None, typer.Option(help="Slurm: the time limit, at which a run is requeued.")
    ] = None,
    partition: Annotated[
        str | None, typer.Option(metavar="NAME", help="Slurm: the partition.")
    ] = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION=VALUE", help="Slurm: any other option. May be repeated."),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Ray: the cluster. By default RAY_ADDRESS, or a new local one.",
        ),
    ] = None,
    keep_checkpoints: Annotated[
        bool,
        typer.Option(
            "--keep-checkpoints/--drop-checkpoints",
            help="Dropping deletes a finished run's checkpoint. It can then not be extended.",
        ),
    ] = True,
    rerun_outdated: Annotated[
        bool, typer.Option("--rerun-outdated", help="Set aside outdated runs, and train them anew.")
    ] = False,
    trust_code: Annotated[
        bool,
        typer.Option(
            "--trust-code",
            help="Allow the Python code that is saved in the study's folder to be run.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what the command would do or refuse, and stop.")
    ] = False,
) -> None:
    """Train, evaluate and measure methods × tasks × seeds, and write the report.

    The same command again skips finished runs and resumes the others.
    """
    from repscope.cli.study_tables import print_failures, print_plan
    from repscope.config.keys import read_overrides, read_sweeps
    from repscope.studies.running import carry_out, checked_groups, make_launcher, plan_study

    plan = plan_study(
        source,
        out,
        read_overrides(overrides or ()),
        scale=scale,
        tasks=_split(tasks),
        methods=_split(methods),
        seeds=_seeds(seeds),
        sweep=read_sweeps(sweep or ()),
        best_of=best_of,
        rerun_outdated=rerun_outdated,
        trust_code=trust_code,
    )
    launcher = make_launcher(
        on,
        plan,
        keep_checkpoints=keep_checkpoints,
        workers=workers,
        cpus=cpus,
        gpus=gpus,
        memory=memory,
        hours=hours,
        partition=partition,
        sbatch=_options(sbatch),
        address=address,
    )
    if dry_run:
        print_plan(launcher, rerun_outdated=rerun_outdated)
        checked_groups(launcher, rerun_outdated=rerun_outdated)
        return
    try:
        ended = carry_out(launcher, rerun_outdated=rerun_outdated)
    except KeyboardInterrupt:
        logger.info("stopped. The same command goes on from each run's last checkpoint.")
        raise
    if not ended:
        logger.info(f"To follow the runs: repscope status {shlex.quote(str(plan.out))}")
        return
    report([plan.out])
    if print_failures(plan):
        raise typer.Exit(1)


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study, or any folder of runs.")],
) -> None:
    """Show each run's state and progress, and why it has failed or is outdated."""
    from repscope.cli.study_tables import print_status

    print_status(folder)


def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Studies, runs, or tidy tables as CSV files."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, report.html in the first DIR.")
    ] = None,
    headline: Annotated[
        str | None,
        typer.Option(
            metavar="MEASURE,...",
            help="The measures to put first, such as critic/effective_rank,test_score.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Compare with this method.")
    ] = None,
    normalise: Annotated[
        str | None,
        typer.Option(
            metavar="range|baseline",
            help="Put tasks on one scale, by each task's known range or by the baseline's return.",
        ),
    ] = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Show only these, in this order.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="METHOD=TEXT", help="What to call a method. May be repeated."),
    ] = None,
    math: Annotated[
        bool, typer.Option("--math", help="Typeset the text between two $ in a label as maths.")
    ] = False,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="welch|paired", help="The t-test between methods, if not the study's."
        ),
    ] = None,
    band: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="What to draw around a mean: interval, standard-error, range or none.",
        ),
    ] = None,
    width: Annotated[
        float, typer.Option(metavar="INCHES", help="Of the PDF figures and LaTeX tables.")
    ] = 5.5,
) -> None:
    """Write one HTML page, with PDF figures and CSV and LaTeX tables beside it."""
    from repscope.cli.study_tables import print_summary
    from repscope.report.data.reading import compare
    from repscope.report.render.page import write_page
    from repscope.studies.iterating import outdated_in

    comparison = compare(
        folders,
        headline=headline,
        band=band,
        baseline=baseline,
        normalise=normalise,
        methods=_split(methods),
        labels=label or (),
        math=math,
        test=test,
    )
    comparison.outdated = {k: why for each in folders for k, why in outdated_in(each).items()}
    page = write_page(comparison, out, width)
    print_summary(comparison)
    print(f"\nReport: {page}")


def _split(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def _options(given: list[str] | None) -> dict[str, str | bool] | None:
    """OPTION=VALUE, or a flag by itself."""
    parts = [each.partition("=") for each in given or ()]
    return {option: value if equals else True for option, equals, value in parts} or None


def _seeds(text: str | None) -> list[int] | None:
    names = _split(text)
    if names is None:
        return None
    if not all(name.isdecimal() and len(name) < 20 for name in names):
        raise UserError(f"--seeds takes whole numbers and commas, such as 0,1,2, not {text}.")
    return [int(name) for name in names]
