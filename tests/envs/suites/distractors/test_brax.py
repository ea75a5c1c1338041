"""Real Brax. It needs MuJoCo 3, so `make test-brax` runs these in an environment of their own."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import repscope
from repscope.envs.suites.distractors.settings import LOCOMOTION_TASKS

pytestmark = pytest.mark.brax


@pytest.fixture(scope="module", autouse=True)
def _compile_each_task_once(tmp_path_factory):
    import jax

    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))


def assert_drawn_as_in(data, model, links):
    """Each geom of Brax's own model is drawn where its link has it."""
    for geom in map(model.geom, np.flatnonzero(model.geom_bodyid)):
        link, drawn = geom.bodyid[0] - 1, data.geom(geom.name)
        turn = Rotation.from_quat(np.array(links.rot)[link], scalar_first=True)
        np.testing.assert_allclose(
            drawn.xpos, np.array(links.pos)[link] + turn.apply(geom.pos), atol=1e-4
        )
        axis = (turn * Rotation.from_quat(geom.quat, scalar_first=True)).apply([0, 0, 1])
        np.testing.assert_allclose(drawn.xmat[2::3], axis, atol=1e-4)


@pytest.mark.filterwarnings("ignore:(JAXopt|Brax System).* maintained")
@pytest.mark.parametrize("task", LOCOMOTION_TASKS)
def test_it_gives_braxs_rewards_and_draws_braxs_body(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where MuJoCo logs the stock task's warnings
    import jax
    from brax import envs

    stock, generator = envs.get_environment(task, backend="spring"), np.random.default_rng(0)
    with repscope.make_env("distractors", task=task, physics="brax", num_envs=1) as env:
        env.reset()
        (runner,) = env.simulators
        state, step_stock = (
            jax.jit(stock.reset)(jax.random.PRNGKey(runner.level)),
            jax.jit(stock.step),
        )
        for _ in range(40):
            assert_drawn_as_in(runner.data, stock.sys.mj_model, state.pipeline_state.x)
            action = env.actions.random(1, generator)
            step, state = env.step(action), step_stock(state, action[0])
            assert (step.reward[0], step.terminated[0]) == (state.reward, state.done)
            if step.ended[0]:
                break
        assert step.last_observation[0, :3].tolist() != step.last_observation[0, 6:].tolist()


def test_a_run_trains_resumes_and_is_measured(tmp_path):
    settings = "env.physics=brax", "critic.objectives=mico", "env.size=32", "runtime.device=cpu"
    long = repscope.train("distractors", *settings, "steps=384", out=tmp_path / "a", scale="smoke")
    repscope.train("distractors", *settings, out=tmp_path / "b", scale="smoke")
    short = repscope.train(tmp_path / "b", "steps=384")
    assert short.evaluate() == long.evaluate()
    assert short.measure()["world"]["physics"].startswith("brax")


def test_loading_a_task_prints_nothing_and_leaves_no_file(tmp_path):
    load = (
        "from repscope.envs.suites.distractors.engines import BraxEngine; BraxEngine('halfcheetah')"
    )
    done = subprocess.run(
        [sys.executable, "-c", load], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())
