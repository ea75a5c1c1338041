"""The built-in studies are the papers' experiments."""

import tomllib
from itertools import product
from pathlib import Path

import pytest

import repscope
from repscope.components.dotted import flatten
from repscope.envs.suites.procgen.environment import GAMES
from repscope.report.data.question import headline
from repscope.report.data.reading import compare
from repscope.report.sections.published import PUBLISHED
from repscope.studies.plan import make_plan
from repscope.studies.study import BUILT_IN, read_study
from tests.folders import ROOT

ALGORITHMS = "ppo", "ppg", "dcpg"
SUITE = ["cartpole_swingup", "walker_walk", "finger_spin", "hopper_stand"]


def method(algorithm, shared, actor="", critic="", **keys):
    return algorithm, shared, actor, critic, {k.replace("__", "."): v for k, v in keys.items()}


def with_each(objectives):
    return [
        method(algorithm, False, **own)
        for algorithm in ALGORITHMS
        for own in [{}, *({role: name} for name in objectives for role in ("actor", "critic"))]
    ]


def five(**keys):
    return [
        method("svea", True, agent__per_frame=False, **keys),
        method("svea", True, critic="cmid", agent__per_frame=True, **keys),
        method("svea", True, critic="ted", agent__shared_features=True, **keys),
        method("sac", True, critic="curl", agent__shifts=True, **keys),
        method("drq", True, **keys),
    ]


PER_FRAME = method("svea", True, agent__per_frame=True)
BRAX = {
    "agent.encoder": "impala",
    "agent.width": 1,
    "agent.scale_rewards": False,
    "agent.discount": 0.999,
    "agent.gae_lambda": 0.95,
    "agent.entropy_weight": 0.01,
    "agent.minibatches": 8,
} | {
    f"{role}.{key}": value
    for role in ("actor", "critic")
    for key, value in [("learning_rate", 5e-4), ("adam_epsilon", 1e-8), ("epochs", 1)]
}
STUDIES = {
    "specialisation": (["assembly"], [method("ppo", shared) for shared in (True, False)]),
    "decoupling": (GAMES, [method(*each) for each in product(ALGORITHMS, (True, False))]),
    "decoupling-mujoco": (
        ["Hopper-v4", "Walker2d-v4", "HalfCheetah-v4"],
        [method("ppo", shared) for shared in (True, False)],
    ),
    "decoupling-memory": (
        ["memory"],
        [method("ppo", shared, agent__memory="gru") for shared in (True, False)],
    ),
    "model-size": (
        GAMES,
        [method("ppo", s, agent__width=w) for s in (True, False) for w in (1, 2, 4)],
    ),
    "objectives": (
        GAMES,
        [
            method("ppo", True),
            *with_each(["mico", "dynamics", "drac"]),
            *(method(algorithm, False, "dynamics", "mico") for algorithm in ALGORITHMS),
            *(method(a, False, "advantage", c) for a in ("ppo", "ppg") for c in ("", "mico")),
        ],
    ),
    "auxiliary-batch": (
        GAMES,
        [method("ppo", True)]
        + [
            method(
                "ppg",
                False,
                agent__auxiliary_rollouts=kept,
                agent__auxiliary_epochs=epochs,
                agent__auxiliary_period=32,
            )
            for kept, epochs in [(1, 192), (8, 24), (16, 12), (32, 6)]
        ],
    ),
    "video-distractors": (
        ["halfcheetah", "walker2d", "ant", "humanoid"],
        [(*identity, BRAX) for *identity, _ in with_each(["mico", "dynamics"])],
    ),
    "colour-shortcut": (
        ["shortcut"],
        [
            (*identity, keys | {"steps": 4000, "shift.step": 3500, "critic.learning_rate": rate})
            for (*identity, keys), rate in zip(
                [*five(env__test_correlation=0.05), PER_FRAME],
                [3e-3, 3e-3, 1e-3, 1e-3, 1e-2, 1e-2],
                strict=True,
            )
        ],
    ),
    "correlation-shift": (
        SUITE,
        five(env__test_correlation=0.05) + five(env__test_correlation=0.5),
    ),
    "correlation-strength": (
        SUITE[:1],
        [
            each
            for rho in (0.7, 0.8, 0.9, 0.95, 0.99)
            for each in five(env__correlation=rho, env__test_correlation=round(1 - rho, 2))[:2]
        ],
    ),
    "greyscale": (SUITE[:1], five(env__greyscale=True)[:2]),
    "cmid-ablation": (
        SUITE[:1],
        [five()[0], PER_FRAME]
        + [
            method("svea", True, critic="cmid", critic__objectives__cmid__conditioned=c)
            for c in (True, False)
        ],
    ),
}
SETTINGS = {
    "procgen": {
        "steps": 25_000_000,
        "env.num_envs": 64,
        "env.num_levels": 200,
        "agent.rollout_length": 256,
    },
    "mujoco": {"steps": 1_000_000, "env.num_envs": 1, "agent.rollout_length": 2048},
    "distractors": {
        "steps": 25_000_000,
        "env.num_envs": 32,
        "env.num_levels": 32,
        "agent.rollout_length": 128,
    },
    "correlated": {"steps": 2_500_000, "shift.step": 2_000_000, "agent.batch_size": 128},
}
SAC = {"agent.batch_size": 256, "agent.head_target_rate": 0.005, "agent.initial_temperature": 1.0}
BESIDE_PEERS = {
    "sac-pendulum": SAC | {"steps": 20_000, "critic.learning_rate": 1e-3},
    "sac-halfcheetah": SAC | {"steps": 200_000, "critic.learning_rate": 3e-4},
    "recurrent-cartpole": {"agent.memory": "lstm", "agent.sequence_length": 32, "actor.epochs": 20},
}


def test_no_study_is_left_out():
    others = "encoder-swap", "cmid-evidence", "plasticity", "video-gap", "video-gap-from-state"
    others += "collapse-hopper", "objectives-minigrid", "cmid-collapse", "starpilot-impala"
    assert set(BUILT_IN) == {*STUDIES, *BESIDE_PEERS, *others}


def test_each_method_on_minigrid_adds_one_objective_to_the_baseline_and_nothing_else(tmp_path):
    jobs = make_plan("objectives-minigrid", tmp_path, {}, seeds=[0]).jobs
    baseline, *others = (job.experiment.config.flat() for job in jobs)
    added = [
        {".".join(key.split(".")[:3]) for key in keys if keys[key] != baseline.get(key)}
        for keys in others
    ]
    assert added == [
        {f"{role}.objectives.{name}"}
        for name in ("mico", "dynamics", "advantage")
        for role in ("actor", "critic")
    ]


@pytest.mark.filterwarnings("ignore:.*-v4 is out of date")
def test_the_collapse_study_has_the_settings_of_moalla_et_al(tmp_path):
    published = {
        "steps": 5_000_000,
        "env.num_envs": 2,
        "agent.rollout_length": 1024,
        "agent.minibatches": 2 * 1024 // 64,
        "agent.shared_encoder": False,
        "agent.anneal_steps": 0,
        "actor.learning_rate": 3e-4,
    }
    jobs = make_plan("collapse-hopper", tmp_path, {}, seeds=[0]).jobs
    keys = [job.experiment.config.flat() for job in jobs]
    assert all(published.items() <= each.items() for each in keys)
    varied = "actor.activation", "actor.epochs", "actor.objectives.pfo.weight"
    assert [tuple(map(each.get, varied)) for each in keys] == [
        ("tanh", 10, None),
        ("tanh", 20, None),
        ("tanh", 20, 1.0),
        ("relu", 20, None),
        ("relu", 20, 10.0),
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*-v4 is out of date")
def test_the_collapse_study_logs_all_of_its_headline(tmp_path, no_figures):
    repscope.run_study("collapse-hopper", out=tmp_path, scale="smoke", seeds=[0])
    assert [str(each) for each in headline(compare([tmp_path]))] == [
        "mean_return",
        "actor/encoder.layers.3/preactivation_norm",
        "actor/encoder.layers.3/pca_rank",
    ]


def test_the_gentle_method_of_the_cmid_study_is_the_example(tmp_path):
    _, published, gentle = (
        job.experiment.config.flat()
        for job in make_plan("cmid-collapse", tmp_path, {}, seeds=[0]).jobs
    )
    example = tomllib.loads((ROOT / "examples/gentle-cmid.toml").read_text("utf-8"))
    changed = {key: gentle[key] for key in gentle if gentle[key] != published[key]}
    assert changed == flatten({"critic": example["critic"]})
    assert {published[key] for key in changed} == {1e-3}


def test_the_control_without_images_has_the_learner_of_the_video_study(tmp_path):
    pixels, state = (
        make_plan(name, tmp_path, {}, seeds=[0]).jobs[0].experiment.config.flat()
        for name in ("video-gap", "video-gap-from-state")
    )
    learner = {key for key in pixels.keys() & state.keys() if key.startswith(("agent.", "actor."))}
    assert {key for key in learner if pixels[key] != state[key]} == {
        "agent.encoder",
        "agent.normalise_observations",
        "actor.activation",
        "actor.encoder_width",
    }


@pytest.mark.parametrize(("name", "expected"), BESIDE_PEERS.items())
def test_a_baselines_study_has_its_peers_settings(name, expected, tmp_path):
    *_, job = make_plan(name, tmp_path, {}, seeds=[0]).jobs
    assert expected.items() <= job.experiment.config.flat().items()


@pytest.mark.filterwarnings("ignore:.*-v4 is out of date")  # CleanRL reports those versions
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_has_its_papers_methods_and_changes_nothing_else(name, tmp_path):
    (tasks, expected), study = STUDIES[name], read_study(name)[1]
    assert sorted(study.tasks or tasks) == sorted(tasks)
    assert study.seeds == ([0, 1, 2] if name == "specialisation" else [0, 1, 2, 3, 4])
    jobs = make_plan(name, tmp_path, {}, tasks=[tasks[0]], seeds=[0]).jobs
    assert len(jobs) == len(expected)
    for *identity, keys in expected:
        (job,) = (
            job
            for job in jobs
            for c in [job.experiment.config]
            if [
                c.agent.algorithm,
                c.agent.shared_encoder,
                *(",".join(n.objectives) for n in (c.actor, c.critic)),
            ]
            == identity
            and keys.items() <= c.flat().items()
        )
        assert SETTINGS.get(study.preset, {}).items() <= job.experiment.config.flat().items()
        changed = {k for k in job.experiment.modified if not k.startswith("measurement.")}
        assert changed <= set(keys)


def test_the_plasticity_study_treats_one_agent_in_several_ways_on_fresh_seeds(tmp_path):
    jobs = make_plan("plasticity", tmp_path, {}).jobs
    assert 100 not in {job.name.seed for job in jobs}
    keys = {job.name.method: job.experiment.config.flat() for job in jobs if job.name.seed == 0}
    untreated = keys.pop("untreated")
    for own in keys.values():
        changed = {key for key in own if own[key] != untreated.get(key)}
        assert changed
        assert all(key.startswith(("actor.objectives", "actor.layer_norm")) for key in changed)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_name_their_studys_methods(name):
    study = read_study(name)[1]
    assert study.published == name
    for table in tomllib.loads(PUBLISHED[name].read_text("utf-8"))["tables"]:
        assert {*table["rows"], *table["against"]} <= set(study.methods)
        assert {len(row) for row in table["rows"].values()} <= {0, len(table["columns"])}


@pytest.mark.slow
def test_the_shortcut_study_runs_to_its_report(tmp_path):
    page = repscope.run_study(
        "colour-shortcut", out=tmp_path, scale="smoke", methods=["svea", "svea-cmid"], seeds=[0]
    )
    runs = repscope.load_runs(tmp_path)
    assert runs.state.tolist() == ["finished"] * 2
    assert runs.reversed_return.tolist() == pytest.approx(runs.test_return.tolist())
    assert runs.critic_factor_colour.between(0.3, 0.7).all()
    for part in (
        "zero-shot",
        "factors",
        "saliency",
        "figure-evaluation",
        "figure-scenarios",
        "figure-features",
    ):
        assert f'id="{part}"' in Path(page).read_text("utf-8")
