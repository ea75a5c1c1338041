"""Real Brax. It needs MuJoCo 3, so `make test-brax` runs these in an environment of their own."""

import numpy as np
import pytest

import repscope
from repscope.envs.control.settings import LOCOMOTION_TASKS

pytestmark = pytest.mark.brax


@pytest.mark.parametrize("task", LOCOMOTION_TASKS)
def test_it_gives_braxs_rewards_and_draws_braxs_body(task):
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
            links = np.asarray(state.pipeline_state.x.pos)
            drawn = [runner.data.body(name).xpos for name in stock.sys.link_names]
            np.testing.assert_allclose(drawn, links, atol=0.1)  # its joints are springs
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
