"""Updates that are recorded and replayed, against eager ones."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter

import repscope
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
AGENTS = {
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


def replayed(learner):
    trainers = getattr(learner, "trainers", {}).values()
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
    updates = 8 if AGENTS[name].startswith(OFF) else 4
    torch.testing.assert_close(
        advance(graphs, updates), advance(eager, updates), rtol=1e-5, atol=1e-7
    )
    found, expected = (flat(each.agent.state_dict().values()) for each in (graphs, eager))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-7)
    for each in replayed(graphs):
        assert max(program.uses for program in each.programs) > 2
        for program in each.programs:
            tags = [getattr(node.target, "tags", ()) for node in program.arithmetic.graph.nodes]
            assert not any(torch.Tag.nondeterministic_seeded in own for own in tags)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["svea, all objectives", "ppo, all objectives"])
def test_each_update_compiles_as_one_graph_once_in_a_hundred_updates(name, monkeypatch):
    counter, compile = CompileCounter(), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **options: compile(f, backend=counter, **options)
    )
    monkeypatch.setattr(
        "repscope.networks.devices._compiled", lambda: repscope.networks.devices._call
    )
    learner = make_learner(AGENTS[name], "runtime.compile=true", "runtime.compile=true")
    advance(learner, 100 if name.startswith("svea") else 50)
    programs = [len(each.programs) for each in replayed(learner)]
    assert programs == [1, 2]  # acting; and with and without the steps of every second update
    assert counter.frame_count == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_compiled_kernels_pass_the_check(device):
    keys = "agent.algorithm=sac agent.convolutions=1 agent.actor_interval=1 agent.target_interval=1"
    runtime = "runtime.compile=true", "runtime.compile=true", f"runtime.device={device}"
    advance(learner := make_learner(f"{OFF} {keys}", *runtime), 6)
    assert [each.eager for each in replayed(learner)] == [False, False]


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
        (lambda objective, batch: batch.number, "use batch.every"),
        (hides, "its replay gave another"),
    ],
)
def test_an_objective_that_is_not_static_runs_eagerly_with_one_line(
    monkeypatch, capsys, weight, reason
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
    assert rows[0] == rows[1]
    (warning,) = caught
    assert reason in str(warning.message)


def test_a_replay_that_fails_midway_leaves_the_eager_update(monkeypatch):
    def fails(program, drawn):
        program.arithmetic(*drawn, *program._state)
        raise RuntimeError("the driver is out of order")

    monkeypatch.setattr(Program, "update", fails)
    rows = [advance(make_learner(OFF, f"runtime.compile={each}"), 5) for each in (True, False)]
    assert rows[0] == rows[1]
