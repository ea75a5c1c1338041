"""A setting reaches an environment as it was meant."""

import ast

import pytest

import repscope
from repscope.config.experiment import read_source, resolve
from repscope.config.keys import read_overrides, read_sweeps
from repscope.studies.plan import make_plan

RECORDER = """
import gymnasium
import numpy as np


class Recorder(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, record, **arguments):
        with open(record, "w") as file:
            file.write(repr(arguments))

    def reset(self, *, seed=None, options=None):
        return np.full((8, 8, 3), 200, np.uint8), {}
"""


@pytest.fixture
def received(tmp_path):
    """What an environment is given under some overrides, also once its settings have been saved."""
    (tmp_path / "recorder.py").write_text(RECORDER)
    record, saved = tmp_path / "arguments.txt", tmp_path / "config.toml"
    fixed = {"env.task": f"{tmp_path}/recorder.py:Recorder", "env.kwargs.record": str(record)}

    def arguments(*overrides, split="train"):
        config = resolve({"preset": "gymnasium"}, "paper", read_overrides([fixed, *overrides]))
        saved.write_text(config.config.to_toml())
        reread = resolve(read_source(saved), "paper", {})
        assert reread.config == config.config
        with reread.config.env.build(split, 0, 1):
            return ast.literal_eval(record.read_text())

    return arguments


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("None", None),
        ("null", None),
        ("'None'", "None"),
        ("none", "none"),
        ("[1,None,True]", [1, None, True]),
        ("(8,8)", (8, 8)),
        ('{"a": null, "b": {"c": false}}', {"a": None, "b": {"c": False}}),
        ("{a=1,b.c=2}", {"a": 1, "b": {"c": 2}}),
        ("{}", {}),
        ("007", "007"),
        ("2024-01-31", "2024-01-31"),
        ("3#b", "3#b"),
        (".5", 0.5),
    ],
)
def test_a_value_arrives_as_typed_or_as_given_in_python(received, text, value):
    assert received(f"env.kwargs.x={text}") == {"x": value}
    assert received({"env.kwargs": {"x": value}}) == {"x": value}


def test_the_test_split_changes_only_the_entries_that_it_names(received):
    settings = {
        "env.kwargs": {"config": {"lanes": 3, "cars": {"count": 5, "speed": 1}}, "wind": 2},
        "env.test_kwargs": {"config": {"cars": {"count": 9}}, "wind": None},
    }
    assert received(settings) == settings["env.kwargs"]
    changed = {"config": {"lanes": 3, "cars": {"count": 9, "speed": 1}}, "wind": None}
    assert received(settings, split="test") == changed


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.kwargs.x=[red,green]", "Put each word in it in quotes"),
        ({"env.kwargs.x": {1: "a"}}, "env.kwargs.x has the entry 1"),
        ({"env.kwargs.x": {"reward.scale": 2}}, "has the entry 'reward.scale'"),
    ],
)
def test_a_value_that_would_arrive_changed_is_refused(received, override, message):
    with pytest.raises(repscope.UserError, match=message):
        received(override)


def test_each_point_of_a_sweep_has_its_own_list_or_table(tmp_path):
    sweep = read_sweeps(["env.kwargs.goal=[1,2],None", "env.kwargs.config={cars=1},{cars=2}"])
    overrides = {"env.kwargs.config.lanes": 3, "env.pictures": "render"}
    plan = make_plan("gymnasium", tmp_path, overrides, seeds=[0], sweep=sweep)
    assert [job.experiment.config.env.arguments("train") for job in plan.jobs] == [
        {"goal": goal, "config": {"cars": cars, "lanes": 3}}
        for goal in ([1, 2], None)
        for cars in (1, 2)
    ]
