"""Arguments that several commands take."""

from typing import Annotated

import typer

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
        help="paper (the default); small, about an hour a run on a CPU; or smoke, seconds.",
    ),
]
