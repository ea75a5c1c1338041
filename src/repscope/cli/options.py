"""Arguments that several commands take."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from repscope.system.files import to_json

T = TypeVar("T")
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings. `repscope list PRESET` shows them."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
ScaleName = Annotated[
    str | None,
    typer.Option(
        "--scale",
        metavar="paper|small|smoke",
        help="How much to run. paper is the full size and the default. small takes about an hour a "
        "run on a CPU. smoke takes seconds, and only checks that everything works.",
    ),
]


def show(result: T, table: Callable[[T], None], *, json: bool) -> None:
    """Print a result as `--json` asks."""
    print(to_json(result)) if json else table(result)
