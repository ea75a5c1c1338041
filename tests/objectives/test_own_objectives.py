"""Users' objectives, written in the ways that people write them."""

import ast
import inspect
import shutil
import sys

import pytest
import torch

import repscope
from repscope.objectives.catalogue import BUILT_IN
from repscope.store.checkpoints import load_checkpoint
from tests.training import train, weights

HEAD = """
import enum, math, pathlib, typing, pydantic, torch, repscope
from torch import nn

class Norm(enum.Enum):
    L1, L2 = "l1", "l2"

class Pair(pydantic.BaseModel):
    a: int = 1
    b: int = 2

class Mine(repscope.Objective):
"""


@pytest.fixture
def mine(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(HEAD + body)
        return f"critic.objectives.mine.class={tmp_path}/mine.py:Mine"

    return write


@pytest.mark.parametrize(
    ("field", "typed", "expected"),
    [
        ("tuple[int, ...] = (8, 8)", None, "(8, 8)"),
        ("tuple[int, ...] = (8, 8)", "x=4,2", "(4, 2)"),
        ("tuple[float, int | None] = (0.5, None)", None, "(0.5, None)"),
        ("int | None = None", None, "None"),
        ("int | None = 3", "x=none", "None"),
        ("str | None = None", None, "None"),
        ("str | None = None", "x=none", "'none'"),
        ("typing.Literal['a', 'null'] = 'a'", "x=null", "'null'"),
        ("Norm = Norm.L1", "x=l2", "Norm.L2"),
        ("pathlib.Path = pathlib.Path('a')", "x=b", "pathlib.Path('b')"),
        ("frozenset[str] = frozenset('ab')", None, "frozenset('ab')"),
        ("dict[str, float] = {'a': 1.0}", "x.a=2", "{'a': 2.0}"),
        ("Pair = Pair()", "x.b=5", "Pair(b=5)"),
        ("float = math.inf", None, "math.inf"),
    ],
)
def test_a_setting_of_any_ordinary_type_is_kept(mine, tmp_path, field, typed, expected):
    key = mine(f"""
    class Settings(repscope.Objective.Settings):
        x: {field}
    def loss(self, batch):
        return {{"right": torch.tensor(float(self.settings.x == {expected}))}}
""")
    given = [f"critic.objectives.mine.{typed}"] if typed else []
    train(tmp_path / "run", key, *given, "steps=128", "runtime.tensorboard=false")
    run = repscope.train(tmp_path / "run", "steps=256")
    assert [row["critic/mine/right"] for row in run.metrics] == [1, 1]


@pytest.mark.parametrize(
    ("preset", "keys", "rows"),
    [
        ("assembly", [], 64),
        ("assembly", ["env.num_envs=3"], 24),
        ("assembly", ["agent.algorithm=ppg", "agent.auxiliary_minibatch_rollouts=2"], 32),
        ("shortcut", ["agent.batch_size=24"], 24),
    ],
)
def test_the_rehearsal_has_a_minibatch_of_the_real_size(mine, tmp_path, preset, keys, rows):
    key = mine(f"""
    def loss(self, batch):
        return {{"size": batch.latents.view({rows}, self.host.latent_size).mean()}}
""")
    assert "critic/mine/size" in train(tmp_path / "run", key, *keys, preset=preset).metrics[-1]


HELD = """
    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.head = nn.Linear(host.latent_size, 1)
        adam = torch.optim.Adam(self.head.parameters(), 0.1)
        self.held = {"all": [adam, torch.optim.lr_scheduler.ExponentialLR(adam, 0.8)]}
    def loss(self, batch):
        return {"size": self.head(batch.latents).square().mean()}
    def update(self, batch):
        adam, schedule = self.held["all"]
        adam.zero_grad()
        (self.head(batch.latents.detach()) - 1).square().mean().backward()
        adam.step()
        schedule.step()
"""


def test_optimisers_in_containers_are_saved_and_train_their_parameters_alone(mine, tmp_path):
    train(tmp_path / "long", mine(HELD), "steps=512")
    train(tmp_path / "short", mine(HELD))
    run = repscope.train(tmp_path / "short", "steps=512")
    assert weights(run.path) == weights(tmp_path / "long")
    learner = load_checkpoint(run.path / "checkpoints")["learner"]
    assert len(learner["shared"]["adam"]["param_groups"][0]["params"]) == len(learner["model"])


def test_layers_in_a_plain_list_are_refused(mine, tmp_path):
    key = mine(HELD.replace('{"all": [', '{"more": [nn.Linear(1, 1)], "all": ['))
    with pytest.raises(repscope.UserError, match=r"held\.more\.0.*ModuleList"):
        train(tmp_path / "run", key)


@pytest.mark.parametrize(("preset", "own"), [("assembly", ""), ("shortcut", "batch.encode_target")])
def test_target_networks_have_no_dropout(mine, tmp_path, preset, own):
    key = mine(f"""
    def loss(self, batch):
        draw = lambda: batch.latents_of(self.host.encoder)[0]
        own = {own or "lambda o: draw()"}
        gaps = draw() - draw(), own(batch.observations) - own(batch.observations)
        return {{"gap": sum(each.abs().sum() for each in gaps)}}

def dropping(shape):
    return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(math.prod(shape), 8))
""")
    encoder = f"agent.encoder={tmp_path}/mine.py:dropping"
    assert train(tmp_path / "run", key, encoder, preset=preset).metrics[-1]["critic/mine/gap"] == 0


def test_a_target_takes_the_live_networks_buffers():
    from repscope.networks.targets import frozen_copy, polyak_update

    target = frozen_copy(live := torch.nn.BatchNorm1d(2))
    live(torch.randn(4, 2))
    polyak_update(target, live, 0.1)
    assert torch.equal(target.running_mean, live.running_mean)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_objective_imports_only_what_is_public(name):
    tree = ast.parse(inspect.getsource(sys.modules[BUILT_IN[name].__module__]))
    for node in (each for each in tree.body if isinstance(each, ast.ImportFrom)):
        if node.module.startswith("repscope"):
            public = {"repscope": repscope, "repscope.toolkit": repscope.toolkit}[node.module]
            assert {alias.name for alias in node.names} <= set(public.__all__)


@pytest.mark.parametrize(("preset", "name"), [("assembly", "mico"), ("shortcut", "cmid")])
def test_a_copy_of_a_built_in_objective_trains_alike(tmp_path, preset, name):
    copy = shutil.copy(inspect.getfile(BUILT_IN[name]), tmp_path)
    key = f"critic.objectives.{name}.class={copy}:{BUILT_IN[name].__name__}"
    train(tmp_path / "copy", key, preset=preset)
    train(tmp_path / "own", f"critic.objectives={name}", preset=preset)
    assert weights(tmp_path / "copy") == weights(tmp_path / "own")
