"""What was released keeps working: its names, flags, keys, JSON and log terms, and its run folders.

`fixtures/interface.txt` may gain lines, and must never lose one. To print the current lines, run
`python -m tests.test_compatibility`. Nothing under `fixtures/format-N` may ever change.
"""

import dataclasses
import inspect
import json
import re
import shutil
import tempfile
from operator import attrgetter

import pytest
import typer

import repscope
from repscope.cli.main import app
from repscope.config.presets import PRESETS
from repscope.config.schema import key_help
from repscope.objectives.catalogue import BUILT_IN as OBJECTIVES
from repscope.store.folder import FORMAT_VERSION
from repscope.studies.study import BUILT_IN as STUDIES
from repscope.studies.study import Study
from tests.folders import ROOT

FIXTURES = ROOT / "tests/fixtures"
NAMED = (
    r"(encoders|derived|optimal|scenarios|colour|variant|geometry|points|variance"
    r"|(cka|layers|targets)(\.\*)?|by_episode|moves)$"
)
RUNS = [
    "assembly actor.objectives=mico,dynamics,advantage,drac measurement.interval=256",
    "assembly agent.algorithm=dcpg agent.shared_encoder=false saliency.after_training=true",
    "shortcut critic.objectives=cmid",
    "shortcut critic.objectives=ted",
    "shortcut critic.objectives=curl",
]


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else "=…"
        if each.name != "self":
            yield f"{name}({each.name}{default}){position}"


def python_names():
    for name in repscope.__all__:
        found = getattr(repscope, name)
        yield name
        if inspect.isfunction(found) or name == "Transitions":
            yield from arguments(name, found)
        if inspect.isclass(found):
            fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
            for member in {*vars(found), *(field.name for field in fields)}:
                if not member.startswith("_"):
                    yield f"{name}.{member}"
                    if inspect.isfunction(method := vars(found).get(member)):
                        yield from arguments(f"{name}.{member}", method)


def paths(value, prefix):
    """The dotted path of every key. An encoder's or a scenario's name stands for any."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        named = re.search(NAMED, prefix)
        path = f"{prefix}.{'*' if named else key}"
        if key not in ("settings", "versions"):
            yield from paths(inner, path)
        yield path


def outputs():
    """What the files of some runs hold, that between them have every kind of result."""
    for keys in RUNS:
        with tempfile.TemporaryDirectory() as out:
            run = repscope.train(*keys.split(), out=out, scale="smoke")
            run.measure("measurement.layers=true")
            for file in run.path.glob("*.json"):
                yield from paths(json.loads(file.read_text()), f"json {file.stem}")
            yield from (f"log {term}" for row in run.metrics for term in row)
            yield from (f"column {name}" for name in repscope.load_runs(out).columns)
            with run.make_env() as env:
                for name in ("num_envs", "num_levels", "observation_shape", "actions.size"):
                    yield f"env.{name}" * (attrgetter(name)(env) is not None)
                yield f"env.actions.{env.actions.random.__name__}"


def interface():
    lines = {f"python {name}" for name in python_names()} | set(outputs())
    lines |= {f"python toolkit.{name}" for name in repscope.toolkit.__all__}
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        lines |= {f"command {name} {flag}".strip() for flag in ["", *flags]}
    for preset in PRESETS:
        lines |= {
            f"key {key} of {preset}" if key.startswith("env.") else f"key {key}"
            for key in key_help(preset)
        }
    for name, kind in OBJECTIVES.items():
        lines |= {f"objective {name}.{key}" for key in kind.Settings.model_fields}
    lines |= {f"study {name}" for name in STUDIES} | {f"study key {k}" for k in Study.model_fields}
    return lines


def test_the_public_interface_is_the_recorded_one():
    recorded, current = (
        set((FIXTURES / "interface.txt").read_text("utf-8").splitlines()),
        interface(),
    )
    once_required = {line.replace("=…", "") for line in current}
    assert not recorded - current - once_required, "released names have gone"
    assert not current - recorded, "add these to interface.txt, if they are to be kept for ever"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("family", ["on-policy", "off-policy"])
def test_a_run_of_every_format_opens_whole_and_trains_on(version, family, tmp_path):
    folder = shutil.copytree(FIXTURES / f"format-{version}" / family, tmp_path / "run")
    saved = json.loads((folder / "evaluation.json").read_text())
    (row,) = repscope.load_runs(folder).itertuples()
    assert (row.state, row.test_return) == ("finished", saved["splits"]["test"]["mean_return"])
    assert "<h1>" in repscope.write_report(folder).read_text("utf-8")

    run = repscope.load_run(folder)
    assert (run.step, run.metrics[-1]["step"]) == (saved["step"], run.config["steps"])
    assert run.evaluate(again=True)["splits"]["test"] == pytest.approx(
        saved["splits"]["test"], abs=1e-3
    )
    longer = run.config["steps"] + 128
    assert repscope.train(folder, f"steps={longer}").metrics[-1]["step"] == longer


if __name__ == "__main__":
    print("\n".join(sorted(interface())))
