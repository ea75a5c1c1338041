"""The commands that need no run."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from repscope.cli.options import Json, Overrides, show
from repscope.errors import UserError

File = Annotated[Path, typer.Argument(metavar="FILE.npz", help="Arrays from numpy.savez.")]
X = Annotated[str, typer.Option("--x", metavar="NAME", help="The first array.")]
Y = Annotated[str, typer.Option("--y", metavar="NAME", help="The second array.")]
Groups = Annotated[
    str | None, typer.Option(metavar="NAME", help="Each row's group, such as its episode.")
]
Discrete = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="An array of labels. Repeat it, or use commas."),
]


def probe(
    file: File,
    x: X,
    y: Y,
    groups: Groups = None,
    discrete: Discrete = None,
    seed: Annotated[int, typer.Option(help="The seed of the folds.")] = 0,
    json: Json = False,
) -> None:
    """Probe how much one saved array tells about another, in nats."""
    from repscope.analysis.probes import probe as probes
    from repscope.cli.archive import read_arrays
    from repscope.cli.information_tables import print_probe

    labels = _labels(discrete, [x, y, groups])
    if x in labels and x != y:
        raise UserError(f"a probe reads from numbers, so only --y can be --discrete, not {x}.")
    first, second, grouped = read_arrays(file, [x, y, groups])
    found = probes.probe(first, second, groups=grouped, discrete_y=y in labels, seed=seed)
    show(asdict(found), lambda _: print_probe(f"I({x}; {y})", found), json=json)


def mi(
    file: File,
    x: X,
    y: Y,
    given: Annotated[str | None, typer.Option(metavar="NAME", help="Condition on this.")] = None,
    groups: Groups = None,
    discrete: Discrete = None,
    k: Annotated[int, typer.Option("--k", help="The number of nearest neighbours.")] = 3,
    shuffles: Annotated[
        int, typer.Option(help="How often to repeat it on shuffled data, to find its noise.")
    ] = 20,
    seed: Annotated[int, typer.Option(help="The seed of the shuffles.")] = 0,
    json: Json = False,
) -> None:
    """Estimate the mutual information between saved arrays from nearest neighbours, in nats."""
    from repscope.analysis.estimators.mutual_information import mutual_information
    from repscope.cli.archive import read_arrays
    from repscope.cli.information_tables import print_estimate

    labels = _labels(discrete, [x, y, given, groups])
    first, second, condition, grouped = read_arrays(file, [x, y, given, groups])
    estimate = mutual_information(
        first,
        second,
        given=condition,
        groups=grouped,
        k=k,
        discrete_x=x in labels,
        discrete_y=y in labels,
        discrete_given=given in labels,
        shuffles=shuffles,
        seed=seed,
    )
    name = f"I({x}; {y})" if given is None else f"I({x}; {y} | {given})"
    show(asdict(estimate), lambda _: print_estimate(name, estimate), json=json)


def preview(
    source: Annotated[str, typer.Argument(metavar="PRESET", help="A preset or a TOML file.")],
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The image to write.")],
    overrides: Overrides = None,
) -> None:
    """Draw some training and test observations as an image."""
    from repscope.runs import environments

    print(environments.preview(source, *overrides or (), out=out))


def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A preset, study or objective.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """List the presets, studies and objectives, or show the keys of one."""
    from repscope.cli.listing import print_catalogue, print_entry

    if name is None:
        print_catalogue()
    else:
        print_entry(name, overrides or [])


def doctor() -> None:
    """Check what works on this machine, and say how to install what is missing."""
    from repscope.cli.doctor import print_checks

    if not print_checks():
        raise typer.Exit(1)


def _labels(discrete: list[str] | None, names: list[str | None]) -> set[str]:
    labels = {part.strip() for each in discrete or () for part in each.split(",")}
    stray = sorted(labels - set(names))
    if stray:
        in_use = ", ".join(filter(None, names))
        raise UserError(f"--discrete {stray[0]} is none of the arrays in use: {in_use}.")
    return labels
