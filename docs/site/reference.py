"""The pages of the reference that are generated from the code."""

import html
import re
from pathlib import Path

import griffe
import typer

import repscope
from repscope.cli.main import app
from repscope.components.settings import show_value
from repscope.config.building import key_help
from repscope.config.experiment import layered
from repscope.config.presets import PRESETS
from repscope.objectives.catalogue import BUILT_IN as OBJECTIVES
from repscope.studies.study import BUILT_IN as STUDIES
from repscope.studies.study import Study, read_study

EXAMPLES = Path(__file__).parents[2] / "examples"
GIVEN_TO_USERS = (
    "repscope.objectives.interface.Sequence",
    "repscope.agents.interface.Setup",
    "repscope.analysis.plasticity.LayerHealth",
    *(f"repscope.agents.replay.{name}" for name in ("Replay", "Steps")),
)
RESULTS = {
    "evaluation.json": {"": "store.results.Evaluation", "splits.SPLIT": "store.results.Returns"},
    "information.json": {
        "": "store.results.RunMeasurement",
        "encoders.ENCODER.METRIC": "analysis.results.MetricEntry",
        "encoders.ENCODER.METRIC.neighbours": "analysis.results.NeighbourEntry",
        "derived.ENCODER": "analysis.results.Derived",
        "derived.ENCODER.neighbours": "analysis.results.NeighbourSums",
        "generalisation": "store.results.Generalisation",
        "factors.FACTOR.ENCODER": "analysis.results.FactorEntry",
        "disentanglement": "analysis.results.Disentanglement",
        "map": "analysis.results.LatentMap",
    },
    "intervention.json": {
        "": "store.results.InterventionFile",
        "erased.NAME": "store.results.Erasure",
    },
    "saliency.json": {
        "": "store.results.RunSaliency",
        "encoders.ENCODER": "store.results.SaliencyEntry",
    },
    "Each of them": {"": "store.results.Stamp"},
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def cell(content):
    """On one line, with each bar escaped that is not in code."""
    return re.sub(r"(`.*?`)|\|", lambda match: match[1] or r"\|", " ".join(content.split()))


def text(help_line):
    """A help line is no Markdown."""
    return re.sub(r"([*$])", r"\\\1", html.escape(help_line or "", quote=False))


def python():
    names = [f"repscope.{name}" for name in repscope.__all__ if name != "toolkit"]
    names += [f"repscope.toolkit.{name}" for name in repscope.toolkit.__all__]
    return [f"::: {name}" for name in (*names, *GIVEN_TO_USERS)]


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        rows = []
        for each in command.params:
            flags = [each.opts[-1], *each.secondary_opts]
            flag = " / ".join(flags) if flags[0].startswith("-") else ""
            value = "" if getattr(each, "is_flag", False) else each.metavar or each.name.upper()
            rows.append([f"`{f'{flag} {value}'.strip()}`", text(each.help)])
        yield f"## repscope {name}\n\n{text(command.help)}"
        yield table(["argument", "meaning"], rows) if rows else ""


def key_table(helps, values):
    rows = (
        [f"`{key}`", f"`{show_value(values[key])}`" * (values.get(key, "") != ""), text(line)]
        if key in values
        else [f"`{key}`", "", text(line)]
        for key, line in helps.items()
    )
    return table(["key", "default", "meaning"], rows)


def field_table(settings):
    fields = settings.model_fields
    values = {k: f.default for k, f in fields.items() if not (f.is_required() or f.default is None)}
    return key_table({key: field.description for key, field in fields.items()}, values)


def keys():
    def of(preset, starts, *, keep=True, **chosen):
        config = layered({"preset": preset} | chosen, "paper", {})
        helps = key_help(preset, config.agent.algorithm)
        return key_table(
            {k: v for k, v in helps.items() if k.startswith(starts) == keep}, config.flat()
        )

    agent, decoupled = ("agent.", "actor.", "critic."), {"agent.shared_encoder": False}
    yield "## Every run\n\nThe defaults are those of `procgen`."
    yield of("procgen", (*agent, "env."), keep=False)
    yield "## On-policy agents\n\nThe defaults are those of decoupled PPG on `procgen`."
    yield of("procgen", agent, **decoupled, **{"agent.algorithm": "ppg"})
    yield "## Off-policy agents\n\nThe defaults are those of SVEA on `correlated`."
    yield of("correlated", agent)
    yield "## Your own algorithm"
    yield key_table(
        {k: v for k, v in key_help("procgen", "own").items() if k.startswith("agent.")}, {}
    )
    for name, preset in PRESETS.items():
        yield f"## Preset {name}\n\n{text(preset.description)}"
        yield f"Tasks: {', '.join(preset.tasks)}." if preset.tasks else ""
        yield of(name, "env.")
    for name, kind in OBJECTIVES.items():
        yield f"## Objective {name}\n\n{text(kind.__doc__)}"
        yield f"Each key goes after `actor.objectives.{name}.` or `critic.objectives.{name}.`"
        yield field_table(kind.Settings)
    yield from ("## The study file", field_table(Study), "## Built-in studies")
    yield table(
        ["study", "asks"], ([f"`{n}`", text(read_study(n)[1].description)] for n in STUDIES)
    )


def results():
    package = griffe.load("repscope", search_paths=[EXAMPLES.parent / "src"])
    for file, parts in RESULTS.items():
        rows = (
            [f"`{f'{path}.{name}'.lstrip('.')}`", field.docstring.value if field.docstring else ""]
            for path, kind in parts.items()
            for name, field in package[kind].all_members.items()
            if not (field.is_alias and field.target.parent.name in ("EstimateFields", "Stamp"))
        )
        yield from (f"## {file}", table(["field", "meaning"], rows))


def examples():
    for file in sorted(EXAMPLES.glob("*.*")):
        language = {".py": "python", ".toml": "toml"}[file.suffix]
        yield f"## {file.name}\n\n```{language}\n{file.read_text('utf-8')}```"


PAGES = {each.__name__: each for each in (python, commands, keys, results, examples)}
"""By the name of a page in `reference`, the function that gives its paragraphs."""
