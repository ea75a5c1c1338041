"""The `repscope` program: its commands, and how their errors reach the user.

Commands import what they need when they run, so that `--help` answers at once.
"""

import io
import sys
import warnings
from typing import Annotated, NoReturn

import typer

from repscope.cli import run_commands, study_commands, tool_commands
from repscope.errors import DivergedError, UserError
from repscope.system.machine import explain_out_of_memory, tune_process
from repscope.system.messages import logger, show_warning
from repscope.version import VERSION

app = typer.Typer(
    help="Train actor-critic agents, shape their representations, and measure what those hold.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    study_commands.demo,
    run_commands.train,
    run_commands.evaluate,
    run_commands.measure,
    run_commands.compare,
    run_commands.intervene,
    run_commands.saliency,
    study_commands.study,
    study_commands.status,
    study_commands.report,
    tool_commands.probe,
    tool_commands.mi,
    tool_commands.preview,
    tool_commands.list_,
    tool_commands.doctor,
):
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(command.__name__.rstrip("_"), short_help=summary)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"repscope {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2, and work that fails with 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII terminal must not crash on a name
        sys.stdout.reconfigure(errors="backslashreplace")
    tune_process()
    try:
        with explain_out_of_memory(), warnings.catch_warnings():
            warnings.showwarning = show_warning
            app(arguments, prog_name="repscope")
    except UserError as error:
        _fail(str(error), 2)
    except DivergedError as error:
        _fail(str(error), 1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}.", 2 if isinstance(error, PermissionError) else 1)


def _fail(message: str, status: int) -> NoReturn:
    logger.error(message)
    sys.exit(status)
