"""What `repscope list` shows."""

from repscope.cli.printing import print_table
from repscope.runs.config import key_help
from repscope.runs.experiment import layered, read_source
from repscope.runs.keys import flatten, read_overrides, show_value
from repscope.runs.presets import PRESETS, find_preset


def print_catalogue() -> None:
    """Everything that can be named."""
    print_table(["preset", ""], [[name, preset.summary] for name, preset in PRESETS.items()])
    print("\nFor a preset's keys, run: repscope list PRESET")


def print_keys(source: str, overrides: list[str]) -> None:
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
