"""What `repscope list` shows."""

from pathlib import Path

from repscope.cli.printing import print_table
from repscope.errors import unknown
from repscope.runs.config import key_help
from repscope.runs.experiment import layered, read_source
from repscope.runs.keys import flatten, read_overrides
from repscope.runs.presets import PRESETS, find_preset
from repscope.settings import show_value
from repscope.studies.study import BUILT_IN, read_study


def print_catalogue() -> None:
    """Everything that can be named."""
    print_table(["preset", ""], [[name, preset.description] for name, preset in PRESETS.items()])
    print()
    print_table(["study", ""], [[name, read_study(name)[1].description] for name in BUILT_IN])
    print("\nFor a preset's keys, or a study's file to copy, run: repscope list NAME")


def print_entry(name: str, overrides: list[str]) -> None:
    """A built-in study's file, or a preset's keys."""
    if name in BUILT_IN:
        print(BUILT_IN[name].read_text("utf-8"), end="")
    elif name in PRESETS or Path(name).exists():
        _print_keys(name, overrides)
    else:
        raise unknown("preset or study", name, [*PRESETS, *BUILT_IN])


def _print_keys(source: str, overrides: list[str]) -> None:
    """Every key of a preset, with the value that `train` would give it."""
    config = layered(read_source(source), "paper", read_overrides(overrides))
    values, used = flatten(config.model_dump()), config.flat()
    print_table(
        ["key", "value", "help"],
        [
            [key, show_value(values[key]) if key in used else "(unused)", text]
            for key, text in key_help(config.preset).items()
        ],
    )
    print(f"\nTasks: {', '.join(find_preset(config.preset).tasks)}")
    print("Values follow the agent: add agent.shared_encoder=false to see a decoupled one's.")
