import pytest

from repscope import UserError, make_env
from repscope.config.building import build_config, key_help
from repscope.config.experiment import read_source, resolve
from repscope.config.keys import read_overrides, read_sweeps
from repscope.config.presets import PRESETS


def experiment(source, *overrides, scale="paper"):
    return resolve(read_source(source), scale, read_overrides(overrides))


def keys(*arguments, **options):
    return experiment(*arguments, **options).config.flat()


def test_procgen_has_the_published_settings():
    published = {
        "steps": 25_000_000,
        "env.num_envs": 64,
        "env.num_levels": 200,
        "env.difficulty": "easy",
        "agent.encoder": "impala",
        "agent.rollout_length": 256,
        "agent.minibatches": 8,
        "agent.discount": 0.999,
        "agent.gae_lambda": 0.95,
        "agent.clip_range": 0.2,
        "agent.entropy_weight": 0.01,
        "agent.value_weight": 0.5,
        "agent.scale_rewards": True,
        "actor.learning_rate": 5e-4,
        "actor.adam_epsilon": 1e-5,
        "actor.max_gradient_norm": 0.5,
        "evaluation.episodes": 1000,
        "measurement.steps": 65536,
        "measurement.rows": 4096,
    }
    assert (published | {"actor.epochs": 3}).items() <= keys("procgen").items()
    decoupled = {"actor.epochs": 1, "critic.epochs": 9, "critic.learning_rate": 5e-4}
    assert (published | decoupled).items() <= keys("procgen", "agent.shared_encoder=false").items()


def test_distractors_has_the_settings_with_which_the_cheetah_was_seen_to_run():
    learns = {
        "agent.encoder": "nature",
        "agent.scale_rewards": True,
        "agent.discount": 0.9,
        "actor.learning_rate": 3e-4,
        "actor.epochs": 2,
    }
    assert learns.items() <= keys("distractors").items()
    assert keys("distractors", "env.task=walker2d")["agent.discount"] == 0.99
    assert keys("distractors", "env.size=35")["agent.encoder"] == "impala"


@pytest.mark.parametrize("text", ["25e6", "25_000_000", "25M", "25m", "0.025G", "25000k", "2.5e7"])
def test_step_counts_may_be_spelt_in_any_way(text):
    assert keys("procgen", f"steps={text}")["steps"] == 25_000_000


def test_steps_are_rounded_up_to_whole_rollouts():
    assert experiment("procgen", "steps=500k").config.total_steps == 507_904
    assert experiment("procgen", "steps=16384").config.total_steps == 16_384


def test_sources_rise_from_preset_to_file_to_scale_to_command_line(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(
        'preset = "procgen"\nsteps = "1M"\nseed = 4\nenv.num_envs = 4\n'
        "[agent]\nshared_encoder = false\nrollout_length = 64\nminibatches = 4\n"
        "[critic]\nepochs = 5\n"
    )
    assert (keys(file)["actor.epochs"], keys(file)["critic.epochs"]) == (1, 5)
    expected = {"steps": 256, "seed": 4, "env.num_envs": 4, "agent.rollout_length": 100}
    assert expected.items() <= keys(file, "agent.rollout_length=100", scale="smoke").items()


def test_small_procgen_has_a_quick_encoder_unless_a_width_asks_for_impala():
    assert keys("procgen", scale="paper")["agent.encoder"] == "impala"
    assert keys("procgen", scale="small")["agent.encoder"] == "nature"
    assert keys("procgen", "agent.width=2", scale="small")["agent.encoder"] == "impala"


def test_only_departures_from_the_published_experiment_count_as_modified():
    choices = "seed=3", "env.task=maze", "agent.shared_encoder=false", "runtime.threads=1"
    assert experiment("procgen", *choices, scale="small").modified == []
    assert experiment("procgen", "steps=1M", "actor.epochs=3").modified == ["steps"]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("scale", ["paper", "small", "smoke"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_resolved_configuration_reads_back_the_same(tmp_path, preset, scale, shared):
    config = experiment(preset, {"agent": {"shared_encoder": shared}}, scale=scale).config
    (tmp_path / "config.toml").write_text(config.to_toml())
    assert keys(tmp_path / "config.toml") == config.flat()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_key_has_a_help_line(preset):
    assert [key for key, text in key_help(preset).items() if not text] == []


def test_a_key_that_an_old_run_lacks_takes_its_default():
    old = keys("assembly")
    del old["measurement.interval"]
    assert build_config(old).flat() == keys("assembly")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "actor.lerning_rate=1",
            "unknown key actor.lerning_rate. Did you mean actor.learning_rate?",
        ),
        ("learning_rate=1", "Did you mean actor.learning_rate or critic.learning_rate?"),
        ("zzz=1", "`repscope list procgen` shows the keys"),
        ("agent=1", "unknown key agent"),
        ("steps=-5", "steps must be greater than 0, not -5."),
        ("steps=1.5", "steps must be a whole number, not 1.5."),
        ("steps=lots", "steps must be a whole number, not lots."),
        ("steps=true", "steps must be a whole number"),
        ("seed=-1", "seed must be greater than or equal to 0"),
        ("actor.learning_rate=nan", "must be a finite number"),
        ("agent.discount=1.1", "less than or equal to 1"),
        ("agent.shared_encoder=maybe", "must be true or false, not maybe."),
        ("agent.algorithm=a2c", "unknown agent.algorithm a2c"),
        ("env.task=starpilott", "Did you mean starpilot?"),
        ("env.num_levels=3G", "to leave test levels"),
        ("critic.learning_rate=1e-3", "a shared agent has one optimiser"),
        ("agent.minibatches=7", "= 16384 does not divide into 7 minibatches"),
        ("measurement.rows=3", "more than measurement.neighbours"),
        ("runtime.device=gpu", "must be auto, cpu, cuda or cuda:N"),
        ("preset=assembly", "cannot be overridden"),
        ("agent.auxiliary_epochs=2", "ppo has no auxiliary phase"),
        ("agent.width=3", "must be 1, 2 or 4"),
        ("agent.encoder=impalla", "Did you mean impala?"),
        ("actor.objectives=micco", "unknown objective micco. Did you mean mico?"),
        ("actor.objectives=3", "must be names"),
        ("actor.objectives.mico=0.5", "Did you mean actor.objectives.mico.weight?"),
        ("actor.objectives.mico.wieght=1", "Did you mean actor.objectives.mico.weight?"),
        ("actor.objectives.mico.weight=-1", "actor.objectives.mico.weight must be greater"),
        ("actor.objective.mico.weight=1", "Did you mean actor.objectives"),
        ("steps", "expected KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(UserError) as error:
        keys("procgen", override)
    assert message in str(error.value)


def test_a_decoupled_critic_needs_whole_rollouts_in_each_minibatch():
    assert keys("procgen", "env.num_envs=4")
    with pytest.raises(UserError, match="whole envs' rollouts"):
        keys("procgen", "env.num_envs=4", "agent.shared_encoder=false")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_works_as_any_editor_saves_it(tmp_path, encoding, newline):
    file = tmp_path / "mon expérience.toml"
    file.write_text('preset = "assembly"\n# déjà vu\nseed = 7\n', encoding, newline=newline)
    assert keys(file)["seed"] == 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'preset = "assembly"\n\nsteps = 25M\n', "line 3"),
        (b'preset = "assembly"\nseed = "', "end of document"),
        ('preset = "assembly"'.encode("utf-16"), "is not UTF-8"),
        (b'preset = "assembly"\n# d\xe9j\xe0\n', "is not UTF-8"),
        (b"seed = 1\n", "no preset is named"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, data, message):
    (tmp_path / "bad.toml").write_bytes(data)
    with pytest.raises(UserError, match=message):
        keys(tmp_path / "bad.toml")


@pytest.mark.parametrize("algorithm", ["ppg", "dcpg"])
def test_the_phasic_algorithms_have_the_published_settings(algorithm):
    published = {
        "actor.epochs": 1,
        "critic.epochs": 1,
        "agent.initialisation": "fixed_norm",
        "agent.value_weight": {"ppg": 0.5, "dcpg": 1.0}[algorithm],
        "agent.auxiliary_period": 32,
        "agent.auxiliary_rollouts": 32,
        "agent.auxiliary_epochs": 6,
        "agent.auxiliary_minibatch_rollouts": 4,
        "agent.clone_weight": 1,
        "actor.objectives.mico.weight": 0.5,
        "actor.objectives.mico.target_rate": 0.005,
        "actor.objectives.dynamics.weight": 1,
        "actor.objectives.dynamics.hidden_size": 256,
        "actor.objectives.advantage.weight": 0.25,
        "actor.objectives.drac.weight": 0.1,
        "actor.objectives.drac.padding": 12,
    }
    choices = f"agent.algorithm={algorithm}", "agent.shared_encoder=false"
    found = experiment("procgen", *choices, "actor.objectives=mico,dynamics,advantage,drac")
    assert published.items() <= found.config.flat().items()
    assert found.modified == []


def test_a_list_of_objectives_replaces_those_below_it_and_a_key_adds_one(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(
        'preset = "assembly"\n[actor.objectives.drac]\n[actor.objectives.mico]\nweight = 9\n'
    )

    def weights(*overrides):
        objectives = experiment(file, *overrides).config.actor.objectives
        return {name: table["weight"] for name, table in objectives.items()}

    assert weights() == {"drac": 0.1, "mico": 9}
    assert keys(file)["actor.objectives.drac.padding"] == 1
    assert weights("actor.objectives=mico, advantage") == {"mico": 9, "advantage": 0.25}
    assert weights({"actor.objectives": ["drac"]}, "actor.objectives.mico.weight=2") == {
        "drac": 0.1,
        "mico": 2,
    }
    assert weights("actor.objectives=none") == weights("actor.objectives=[]") == {}


@pytest.mark.parametrize(
    ("preset", "key"),
    [
        ("assembly", "measurement.rows=100001"),
        ("gymnasium", "env.size=1025"),
        ("correlated", "env.size=1025"),
    ],
)
def test_a_size_past_its_limit_is_refused(cli, tmp_path, preset, key):
    status, _, error = cli("train", preset, key, "--out", tmp_path / "run")
    assert (status, f"{key.partition('=')[0]} must be less than or equal" in error) == (2, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('preset =\xa0"assembly"', "no-break space"),
        ("preset = “assembly”", "left double quotation"),
    ],
)
def test_a_character_that_was_pasted_into_a_file_is_named(cli, tmp_path, line, cause):
    (file := tmp_path / "run.toml").write_text(f"seed = 1\n{line}\n", "utf-8")
    assert cause in cli("list", file)[2]


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        *(
            (preset, ["env.size=1024", "env.frame_stack=1024"], "Lower env.size or env.frame_stack")
            for preset in ("distractors", "correlated", "gymnasium", "sprites")
        ),
        ("assembly", ["steps=" + "9" * 5000], "of steps has a number of more than 300 digits"),
        ("assembly", ["seed=0x" + "f" * 5000], "more than 300 digits"),
        ("assembly", [{"seed": 10**5000}], "more than 300 digits"),
        ("assembly", [{"steps": "9" * 5000}], "steps must be a whole number"),
        ("assembly", [{"steps": range(10**30)}], "more than 1,000,000 values"),
        ("gymnasium", ["env.kwargs" + ".a" * 40_000 + "=1"], "more than 32 deep"),
        ("gymnasium", ["env.kwargs={a" + ".a" * 40_000 + "=1}"], "more than 32 deep"),
        ("assembly", ["a" * 100_000 + "=1"], "longer than 1,000 characters"),
    ],
)
def test_a_huge_setting_is_refused_before_it_is_used(preset, overrides, message):
    with pytest.raises(UserError, match=message):
        keys(preset, *overrides)


FIXED_LENGTH = "assembly", "procgen", "sorting"


@pytest.mark.parametrize(
    ("preset", "key"),
    [
        *((each, "env.time_limit") for each in PRESETS if each not in FIXED_LENGTH),
        ("assembly", "evaluation.episodes"),
        ("assembly", "evaluation.interval_episodes"),
        ("assembly", "measurement.shuffles"),
        ("assembly", "measurement.steps"),
        ("assembly", "saliency.played"),
        ("assembly", "actor.epochs"),
        ("assembly", "agent.auxiliary_epochs"),
        ("assembly", "actor.objectives.spr.steps"),
        ("assembly", "actor.objectives.drac.padding"),
        ("shortcut", "agent.updates_per_step"),
        ("shortcut", "env.action_repeat"),
        ("atari", "env.action_repeat"),
    ],
)
def test_a_count_that_would_never_finish_is_refused(preset, key):
    with pytest.raises(UserError, match=f"{key} must be less than or equal"):
        keys(preset, f"{key}=1e9")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = " + "9" * 5000, "more than 300 digits"),
        ("a" + ".a" * 40_000 + " = 1", "more than 32 deep"),
        ("[a" + ' . "a"' * 40_000 + "]", "more than 32 deep"),
        ("#" * 2**21, "larger than 1 MB"),
    ],
    ids=["digits", "key", "header", "bytes"],
)
def test_a_huge_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "huge.toml").write_text(text)
    with pytest.raises(UserError, match=f"huge.toml .*{message}"):
        keys(tmp_path / "huge.toml")


def test_envs_whose_observations_cannot_fit_in_memory_are_never_built():
    with pytest.raises(UserError, match=r"65,536 envs need about .* Lower env\.num_envs"):
        make_env("sprites", num_envs=65_536, size=1024, frame_stack=8)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("env.kwargs.goal=[1,2],[3,4]", [[1, 2], [3, 4]]),
        ("env.kwargs.goal=[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        ("env.kwargs.goal=[1, 2]", [1, 2]),
        ("ppo:env.kwargs.goal=None,(1,2),{x=1,y=2}", [None, (1, 2), {"x": 1, "y": 2}]),
        ("env.kwargs.name='a,b',c", ["a,b", "c"]),
        ("critic.objectives=none,[mico,dynamics]", ["none", "[mico,dynamics]"]),
        ("steps=10k, 2e4", ["10k", 2e4]),
    ],
)
def test_a_sweep_is_split_only_between_its_values(text, values):
    assert list(read_sweeps([text]).values()) == [values]
