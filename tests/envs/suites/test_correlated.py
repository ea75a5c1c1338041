import mujoco
import numpy as np
import pytest
from scipy import stats

import repscope
from repscope.envs.scenarios import draw_scenario
from repscope.envs.suites.correlated import PRESET
from repscope.envs.suites.correlated.environment import load_suite
from repscope.envs.suites.correlated.settings import ACTION_REPEATS
from repscope.envs.suites.correlated.suite_models import suite_model


def make(**settings):
    return repscope.make_env("correlated", **{"num_envs": 1, "size": 42} | settings)


def model(domain, variant):
    return mujoco.MjModel.from_xml_string(*suite_model(domain, variant))


@pytest.mark.parametrize(
    ("task", "repeat"),
    [("cartpole_swingup", 8), ("walker_walk", 4), ("finger_spin", 2), ("hopper_stand", 4)],
)
def test_variant_a_gives_stock_dm_controls_rewards_and_ending(task, repeat):
    actions, rewards = np.random.default_rng(0), []
    with make(task=task, variant="A", size=8) as env:
        assert env.steps_per_action == repeat
        env.reset()
        (simulator,) = env.simulators
        stock = load_suite().load(
            *task.split("_"), task_kwargs={"random": simulator.scenario.physics_seed}
        )
        stock.reset()
        for time in range(1, 1000 // repeat + 1):
            action = env.actions.random(1, actions)
            step, expected = env.step(action), [stock.step(action[0]) for _ in range(repeat)]
            rewards.append(step.reward[0])
            assert step.reward[0] == np.float32(sum(each.reward for each in expected))
            assert step.truncated[0] == expected[-1].last() == (time * repeat == 1000)
            assert not step.terminated[0]
            if not step.ended[0]:
                np.testing.assert_array_equal(simulator.physics.data.qpos, stock.physics.data.qpos)
    assert task not in ("cartpole_swingup", "walker_walk") or sum(rewards) > 0


def ends(geom):
    """The heights of a vertical capsule's two ends, in its body."""
    return geom.pos[2] + geom.size[1], geom.pos[2] - geom.size[1]


def test_variant_b_has_the_specified_masses_and_lengths():
    near = pytest.approx
    cartpole, walker, finger, hopper = (model(name.split("_")[0], "B") for name in ACTION_REPEATS)
    assert ends(cartpole.geom("pole_1")) == near((0.8, 0))
    assert (cartpole.body("pole_1").mass, cartpole.body("cart").mass) == near((0.07, 0.2))
    assert cartpole.geom("cart").size == near([0.25, 0.15, 0.1])
    for variant in "AB":
        assert model("cartpole", variant).camera(0).pos == near([0, -3.8, 1])

    for side in ("left", "right"):
        assert ends(walker.geom(f"{side}_thigh")) == near((0, -0.65))
        assert ends(walker.geom(f"{side}_leg")) == near((0.15, -0.15))
        assert walker.body(f"{side}_leg").pos == near([0, 0, -0.8])
        assert walker.joint(f"{side}_knee").pos == near([0, 0, 0.15])
        assert walker.body(f"{side}_foot").pos == near([0.06, 0, -0.15])
        capsule = np.pi * 0.05**2 * 0.65 + 4 / 3 * np.pi * 0.05**3
        assert walker.body(f"{side}_thigh").mass == near(1000 * capsule)

    assert ends(finger.geom("proximal")) == near((0, -0.1))
    assert finger.body("distal").pos == near([0, 0, -0.11])
    assert ends(finger.geom("distal")) == near((0, -0.23))
    assert ends(finger.geom("fingertip")) == near((-0.2, -0.231))

    assert (*ends(hopper.geom("thigh")), *ends(hopper.geom("calf"))) == near((0, -0.28, 0, -0.37))
    assert (hopper.body("thigh").mass, hopper.body("calf").mass) == near((1.43, 1.22))
    assert (hopper.body("calf").pos[2], hopper.body("foot").pos[2]) == near((-0.28, -0.37))


@pytest.mark.parametrize("domain", ["cartpole", "walker", "finger", "hopper"])
def test_the_variants_differ_only_in_their_bodies(domain):
    a, b = model(domain, "A"), model(domain, "B")
    np.testing.assert_array_equal(
        a.geom_size[1:, 0][a.geom_type[1:] != 6], b.geom_size[1:, 0][b.geom_type[1:] != 6]
    )
    np.testing.assert_array_equal(a.actuator_gear, b.actuator_gear)
    assert not np.allclose(a.body_inertia, b.body_inertia)


@pytest.mark.parametrize("rho", [0.95, 0.5, 0.05])
def test_scenarios_come_at_their_frequencies(rho):
    drawn = [draw_scenario(seed, PRESET.env(), rho)[:2] for seed in range(4000)]
    counts = [drawn.count((variant, colour)) for variant in "AB" for colour in ("blue", "green")]
    assert stats.chisquare(counts, 2000 * np.array([rho, 1 - rho, 1 - rho, rho])).pvalue > 0.001


@pytest.mark.parametrize(("split", "levels"), [("train", {0, 3}), ("test", {1, 2})])
def test_each_split_draws_its_scenarios_body_and_colour(split, levels):
    with make(split=split, num_envs=8, correlation=1, test_correlation=0) as env:
        first = env.reset().astype(int)
        level = env.step(np.zeros((8, 1))).level
        masses = [each.physics.named.model.body_mass["cart"] for each in env.simulators]
    assert set(level) == levels
    assert masses == pytest.approx(np.where(level < 2, 1, 0.2))
    np.testing.assert_array_equal(first[:, :3], first[:, 6:])
    greenest = (first[:, 1] - first[:, 2]).max(axis=(1, 2))
    np.testing.assert_array_equal(greenest > 100, level % 2 == 1)


def test_any_colour_and_greyscale():
    with (
        make(colour="1,0,0", variant="B") as red,
        make(colour=[1, 0, 0], variant="B", greyscale=True) as grey,
    ):
        (r, g, b), found = red.reset()[0, :3].astype(float), grey.reset()[0]
        assert red.level_name(red.step([[0]]).level[0]) == "B other"
    assert (r - g).max() > 100
    np.testing.assert_allclose(found, [0.299 * r + 0.587 * g + 0.114 * b] * 9, atol=0.501)


@pytest.mark.parametrize("colour", ["red", "255,0,0", [1, 0], 3])
def test_a_wrong_colour_is_refused(colour):
    with pytest.raises(repscope.UserError, match="from 0 to 1"):
        make(colour=colour)
