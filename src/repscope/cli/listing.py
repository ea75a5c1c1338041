"""What `repscope list` shows."""

from pathlib import Path

from repscope.cli.printing import print_table
from repscope.components.settings import help_line, show_value
from repscope.config.building import key_help
from repscope.config.experiment import layered, read_source
from repscope.config.keys import read_overrides
from repscope.config.objective_keys import loadable
from repscope.config.presets import PRESETS, find_preset
from repscope.errors import UserError, unknown
from repscope.objectives.catalogue import BUILT_IN as OBJECTIVES
from repscope.studies.study import BUILT_IN as STUDIES
from repscope.studies.study import read_study


def print_catalogue() -> None:
    """Everything that can be named."""
    catalogue = {
        "preset": {name: preset.description for name, preset in PRESETS.items()},
        "study": {name: read_study(name)[1].description for name in STUDIES},
        "objective": {name: kind.__doc__ or "" for name, kind in OBJECTIVES.items()},
    }
    for kind, entries in catalogue.items():
        print_table([kind, ""], entries.items())
        print()
    print("For a preset's or an objective's keys, or a study's file, run: repscope list NAME")


def print_entry(name: str, overrides: list[str]) -> None:
    """A built-in study's file, or an objective's or a preset's keys."""
    if overrides and (name in STUDIES or name in OBJECTIVES):
        raise UserError(f"KEY=VALUE applies only to a preset, and {name} is not a preset.")
    if name in STUDIES:
        print(STUDIES[name].read_text("utf-8"), end="")
    elif name in OBJECTIVES:
        fields = OBJECTIVES[name].Settings.model_fields
        rows = [
            [f"{name}.{key}", show_value(field.default), help_line(field)]
            for key, field in fields.items()
        ]
        print_table(["key", "default", "help"], rows)
        prefixes = (f"{role}.objectives." for role in OBJECTIVES[name].roles)
        print(f"\nEach goes after {' or '.join(prefixes)}")
    elif name in PRESETS or Path(name).exists():
        _print_keys(name, overrides)
    else:
        raise unknown("name", name, [*PRESETS, *STUDIES, *OBJECTIVES])


def _print_keys(source: str, overrides: list[str]) -> None:
    """Every key of a preset, with the value that `train` would give it."""
    config = layered(read_source(source), "paper", read_overrides(overrides))
    values, unused, rows = config.flat(), config.unused_keys(), []
    helps = key_help(config.preset, config.agent.algorithm)
    for key, kind, _ in loadable(values):
        helps |= {f"{key}.{n}": help_line(f) for n, f in kind.Settings.model_fields.items()}
    for key in key_help(config.preset, config.agent.algorithm):
        rows.append(
            [key, "(unused)" if key in unused else show_value(values.get(key, "")), helps[key]]
        )
        inner = (each for each in values if each.startswith(f"{key}."))
        rows += [[each, show_value(values[each]), helps.get(each, "")] for each in inner]
    print_table(["key", "value", "help"], rows)
    tasks = find_preset(config.preset).tasks
    if tasks:
        print(f"\nTasks: {', '.join(tasks)}")
    print(
        "\nThe defaults depend on the algorithm. To see another's, add a key such as "
        "agent.algorithm=ppg."
    )
