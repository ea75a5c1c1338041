"""Updates that are recorded and replayed, against eager ones."""

import json
import sys

import pytest
import torch

import repscope
from repscope.agents.graphs import choice, program
from repscope.agents.graphs.program import Program
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from repscope.errors import RepscopeWarning
from repscope.objectives import catalogue
from tests.agents.making import flat
from tests.folders import ROOT
from tests.training import train, weights

OFF = "shortcut agent.random_steps=8 agent.batch_size=6 agent.hidden_size=16"
ON = "shortcut agent.rollout_length=4 env.num_envs=4 actor.epochs=1 runtime.chunk_size=5"
ALL = "mico,dynamics,advantage,drac,curl,ted,cmid,spr"
VECTOR = "gymnasium env.task=Pendulum-v1"
TREATED = "l2_init,redo,shrink_perturb critic.objectives.redo.interval=3"
AGENTS = {
    "ppg with memory": f"{VECTOR} agent.algorithm=ppg agent.memory=lstm actor.objectives=spr,pfo",
    "sac from states": f"{VECTOR} agent.algorithm=sac agent.random_steps=8 critic.weight_decay=0.1 "
    f"critic.objectives=mico,{TREATED} critic.objectives.shrink_perturb.interval=4",
    "drq": f"{OFF} agent.algorithm=drq env.num_envs=2 agent.state_vector=both",
    "svea, all objectives": f"{OFF} critic.objectives={ALL} agent.algorithm=svea",
    "sac, on the actor": f"{OFF} agent.algorithm=sac agent.shared_encoder=false "
    "actor.objectives=drac,curl,cmid actor.objectives.cmid.sampled=true",
    "ppo, all objectives": f"{ON} agent.algorithm=ppo critic.objectives={ALL} "
    "agent.anneal_steps=999",
    "dcpg": f"{ON} agent.algorithm=dcpg agent.shared_encoder=false actor.objectives=drac",
    "discrete, batch norm": "assembly actor.objectives=dynamics,drac "
    f"agent.encoder={ROOT}/tests/objectives/tiny.py:Normalised",
}


def make_learner(keys, *more):
    preset, *keys = keys.split()
    overrides = read_overrides([*keys, "runtime.device=cpu", *more])
    config = resolve({"preset": preset}, "smoke", overrides).config
    return config.make_learner(config.env.make("train", 0))


@pytest.fixture(autouse=True)
def without_the_compiler(request, monkeypatch):
    """The pure function is then run as it is. Building its kernels takes up to a minute."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(program, "compiled", lambda graph, inputs: graph)


def replayed(learner):
    trainers = getattr(learner.agent, "trainers", {}).values()
    updates = [each for trainer in trainers for each in trainer.updates.values()]
    return [learner.agent.sample_actions, *(updates or [learner.agent.update])]


def advance(learner, updates):
    rows = []
    while len(rows) < updates:
        rows += filter(None, [learner.collect_and_update().means()])
    return rows


@pytest.mark.parametrize("name", AGENTS)
def test_a_replay_gives_what_eager_updates_give(name, float64):
    eager, graphs = (
        make_learner(AGENTS[name], f"runtime.compile={each}") for each in (False, True)
    )
    updates = 8 if eager.agent._settings.family == "off-policy" else 4
    torch.testing.assert_close(
        advance(graphs, updates), advance(eager, updates), rtol=1e-5, atol=1e-7
    )
    found, expected = (flat(each.agent.state_dict().values()) for each in (graphs, eager))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-7)
    for each in replayed(graphs):
        assert max(own.uses for own in each.programs) > 2
        nodes = [node for own in each.programs for node in own.arithmetic.graph.nodes]
        assert not any(
            torch.Tag.nondeterministic_seeded in getattr(n.target, "tags", ()) for n in nodes
        )


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_compiled_kernels_give_what_eager_updates_give(device):
    keys = f"{VECTOR} agent.shared_encoder=true actor.weight_decay=0.1 actor.objectives=reset"
    keys += f" actor.objectives.reset.interval=256 runtime.device={device}"
    eager, compiled = (make_learner(keys, f"runtime.compile={each}") for each in (False, True))
    torch.testing.assert_close(advance(compiled, 4), advance(eager, 4), rtol=1e-3, atol=1e-4)
    assert [each.eager for each in replayed(compiled)] == [False, False]


@pytest.mark.parametrize(
    ("device", "keys", "compiler", "expected"),
    [
        ("cpu", "mujoco", "g++", True),
        ("cpu", "mujoco agent.algorithm=sac steps=30k", "g++", True),
        ("cpu", "mujoco", "no-such-compiler", False),
        ("cpu", "mujoco steps=20k", "g++", False),
        ("cpu", "mujoco runtime.compile=false", "g++", False),
        ("cpu", "assembly steps=25M", "g++", False),
        ("cuda", "mujoco", "g++", True),
        ("cuda", "procgen", "g++", True),
        ("cuda", "correlated", "g++", True),
        ("cuda", "procgen steps=1M", "g++", False),
    ],
)
def test_auto_compiles_long_runs_on_vectors_or_on_a_gpu(
    monkeypatch, device, keys, compiler, expected
):
    monkeypatch.setenv("CXX", sys.executable if compiler == "g++" else compiler)
    monkeypatch.setattr(choice, "TESTED_VERSIONS", (torch.__version__.partition(".")[0],))
    preset, *overrides = keys.split()
    config = resolve({"preset": preset}, "paper", read_overrides(overrides)).config
    spaces = config.env.spaces()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device == "cuda")
    assert config.compiles(spaces) == expected


def test_a_run_keeps_its_first_choice_when_it_is_extended(tmp_path, monkeypatch):
    train(tmp_path)
    monkeypatch.setattr("repscope.config.schema.repays_compiling", lambda *_: True)
    repscope.train(tmp_path, "steps=512")
    assert json.loads((tmp_path / "run.json").read_text())["compiled"] is False


def test_a_step_that_is_a_twentieth_off_is_not_accepted(monkeypatch):
    exact = program._adam
    monkeypatch.setattr(program, "_adam", lambda *a, lr, **k: exact(*a, lr=1.05 * lr, **k))
    with pytest.warns(RepscopeWarning, match="its replay gave other weights"):
        advance(make_learner(VECTOR, "runtime.compile=true"), 1)


@pytest.mark.cuda
@pytest.mark.parametrize("name", AGENTS)
def test_cuda_graphs_pass_the_check(name):
    advance(
        learner := make_learner(AGENTS[name], "runtime.compile=true", "runtime.device=cuda"), 12
    )
    assert not any(each.eager for each in replayed(learner))


def test_a_run_with_graphs_resumes_exactly(tmp_path):
    keys = "runtime.compile=true", "critic.objectives=mico", "agent.anneal_steps=1000"
    train(tmp_path / "alone", *keys, "steps=512")
    train(tmp_path / "resumed", *keys)
    repscope.train(tmp_path / "resumed", "steps=512")
    assert weights(tmp_path / "resumed") == weights(tmp_path / "alone")


def reads(objective, batch):
    return 1 + (batch.rewards.mean().item() > 0.5)


def lists(objective, batch):
    return batch.rewards.tolist()[0]


def selects(objective, batch):
    return batch.rewards[batch.rewards > 0.5].sum()


def counts(objective, batch):
    objective.calls = getattr(objective, "calls", 0) + 1
    return objective.calls


def drops(objective, batch):
    return torch.bernoulli(batch.rewards.clamp(0, 1), generator=objective.host.generator).mean()


def hides(objective, batch):
    return 10 * objective.host.__dict__.setdefault("hidden", iter(range(1, 99))).__next__()


@pytest.mark.parametrize(
    ("weight", "reason"),
    [
        (reads, "reads a tensor's values"),
        (lists, "in tolist()"),
        (selects, "reads a tensor's values"),
        (counts, "it changes calls"),
        (drops, "a random draw"),
        (lambda objective, batch: batch.number, "Use batch.every"),
        (hides, "its replay gave another"),
    ],
)
def test_an_objective_that_is_not_static_runs_eagerly_with_one_line(
    monkeypatch, float64, weight, reason
):
    class Odd(repscope.Objective):
        def loss(self, batch):
            return {"loss": weight(self, batch) * batch.latents.square().mean()}

    monkeypatch.setitem(catalogue.BUILT_IN, "odd", Odd)
    with pytest.warns(RepscopeWarning, match="the update runs eagerly") as caught:
        rows = [
            advance(make_learner(f"{OFF} critic.objectives=odd runtime.compile={each}"), 8)
            for each in (True, False)
        ]
    torch.testing.assert_close(*rows, rtol=1e-9, atol=1e-12)  # acting is still compiled
    (warning,) = caught
    assert reason in str(warning.message)


def test_a_replay_that_fails_midway_leaves_the_eager_update(monkeypatch):
    def fails(own, drawn):
        own.arithmetic(*drawn, *own._state)
        raise RuntimeError("the driver is out of order")

    monkeypatch.setattr(Program, "update", fails)
    rows = [advance(make_learner(OFF, f"runtime.compile={each}"), 5) for each in (True, False)]
    assert rows[0] == rows[1]
