"""The commands that need no run."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from repscope.cli.options import Json, Overrides
from repscope.errors import UserError
from repscope.files import to_json


def mi(
    file: Annotated[Path, typer.Argument(metavar="FILE.npz", help="Arrays from numpy.savez.")],
    x: Annotated[str, typer.Option("--x", metavar="NAME", help="The first array.")],
    y: Annotated[str, typer.Option("--y", metavar="NAME", help="The second array.")],
    given: Annotated[str | None, typer.Option(metavar="NAME", help="Condition on this.")] = None,
    discrete: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An array of labels. Repeat it, or use commas."),
    ] = None,
    k: Annotated[int, typer.Option("--k", help="Which neighbour sets the radius.")] = 3,
    shuffles: Annotated[int, typer.Option(help="Shuffles for the no-information level.")] = 20,
    seed: Annotated[int, typer.Option(help="The seed of the shuffles.")] = 0,
    json: Json = False,
) -> None:
    """The mutual information between saved arrays, in nats. Samples are on the first axis."""
    from repscope.analysis.estimators.mutual_information import mutual_information
    from repscope.cli.archive import read_arrays
    from repscope.cli.tables import print_estimate

    names = [x, y] if given is None else [x, y, given]
    labels = {part.strip() for each in discrete or () for part in each.split(",")}
    if stray := sorted(labels - set(names)):
        raise UserError(f"--discrete {stray[0]} is none of the arrays in use: {', '.join(names)}.")
    arrays = read_arrays(file, names)
    estimate = mutual_information(
        arrays[x],
        arrays[y],
        given=None if given is None else arrays[given],
        k=k,
        discrete_x=x in labels,
        discrete_y=y in labels,
        discrete_given=given in labels,
        shuffles=shuffles,
        seed=seed,
    )
    if json:
        print(to_json(asdict(estimate)))
    else:
        print_estimate(f"I({x}; {y})" if given is None else f"I({x}; {y} | {given})", estimate)


def preview(
    source: Annotated[str, typer.Argument(metavar="PRESET", help="A preset or a TOML file.")],
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The image to write.")],
    overrides: Overrides = None,
) -> None:
    """Draw a contact sheet of training and test observations."""
    from repscope.runs import environments

    print(environments.preview(source, *overrides or (), out=out))


def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A preset, study or objective.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """The presets, studies and objectives; or one's keys or file."""
    from repscope.cli.listing import print_catalogue, print_entry

    if name is None:
        print_catalogue()
    else:
        print_entry(name, overrides or [])


def doctor() -> None:
    """What is installed and works, with the line that fixes what does not."""
    from repscope.cli.doctor import print_checks

    if not print_checks():
        raise typer.Exit(1)
