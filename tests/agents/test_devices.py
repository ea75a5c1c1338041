"""The GPU path, as far as it can be checked without a GPU, and on one where there is."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from repscope.agents.objectives import HostAdam
from repscope.agents.off_policy.trainer import Trainer as OffPolicyTrainer
from repscope.agents.on_policy.losses import policy_phase_terms
from repscope.agents.sample import Draw, Sample
from repscope.config.experiment import resolve
from repscope.envs.actions import Box
from repscope.networks import devices
from tests.agents import making
from tests.agents.off_policy import making as off_policy
from tests.counting import Counting

ON_POLICY = (
    "actor.objectives=drac,dynamics,curl,ted",
    "critic.objectives=mico,advantage,drac,cmid,spr",
)
OFF_POLICY = off_policy.METHODS | {
    "sampled": ["critic.objectives=cmid", "critic.objectives.cmid.sampled=true"],
    "unconditioned": ["critic.objectives=cmid", "critic.objectives.cmid.conditioned=false"],
    "the others": ["critic.objectives=mico,dynamics,advantage,drac,spr"],
}


class NeverWaits(TorchDispatchMode):
    """The host's tensors may meet the device's only in a copy that does not wait.

    The meta device has no values, so reading one back is an error by itself.
    """

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options := options or {}))
        tensors = [t for t in tree_leaves([arguments, options, result]) if torch.is_tensor(t)]
        if len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            assert options.get("non_blocking"), f"{function} would wait for the device"
        return result


def on_policy_update(actions, device):
    def learner_on(device):
        env = Counting([2, 3, 5, 9], actions)
        return making.make_learner(
            "ppo", False, *ON_POLICY, env=env, dtype=torch.float32, device=device
        )

    rollout, (learner, config) = making.play(learner_on("cpu")[0]), learner_on(device)
    rollout, loss = rollout.to(torch.device(device)), partial(policy_phase_terms, config.agent)
    rows = torch.arange(0, 24, 2)
    return lambda: [
        t.step(loss, rollout, rows, with_objectives=True) for t in learner.agent.trainers.values()
    ]


def off_policy_update(method, device):
    learner, keys = off_policy.make_learner(*OFF_POLICY[method])
    config, buffer = resolve(keys, "paper", {}).config, learner.replay.buffer
    networks = {"actor": config.actor, "critic": config.critic}
    trainer = OffPolicyTrainer(
        learner.agent.to(device), config.agent, networks, learner.agent.sampling.actions, seed=0
    )
    buffer._device = buffer._storage = torch.device(device)
    buffer._columns = {name: column.to(device) for name, column in buffer._columns.items()}
    for episode in buffer._episodes.values():
        episode.first_frame = episode.first_frame.to(device)
    rows = buffer.draw(config.agent.batch_size, learner.replay.generator)
    return lambda: [
        trainer.update(
            Sample(Draw(buffer, rows, 0), learner.agent.sampling), learner.replay.generator
        )
    ]


UPDATES = {name: partial(off_policy_update, name) for name in OFF_POLICY} | {
    "discrete ppo": partial(on_policy_update, None),
    "continuous ppo": partial(on_policy_update, Box((-1,), (1,))),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_makes_nothing_on_the_wrong_device_and_never_waits(name, monkeypatch):
    for adam in (HostAdam, torch.optim.Adam):
        monkeypatch.setattr(adam, "step", lambda self: None)  # not fused on meta
    update = UPDATES[name]("meta")
    with NeverWaits():
        values = tree_leaves(update())
    assert {value.device.type for value in values} == {"meta"}


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("name", UPDATES)
def test_on_a_gpu_an_update_never_waits(name):
    update = UPDATES[name]("cuda")
    update()
    try:
        torch.cuda.set_sync_debug_mode("error")
        values = tree_leaves(update())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.isfinite() for value in values)


@pytest.mark.parametrize("name", ["svea", "discrete ppo"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_changes_losses_a_little_and_leaves_them_in_float32(name, device, monkeypatch):
    expected = UPDATES[name](device)()
    monkeypatch.setattr(devices.ConvolutionStack, "bf16", True)
    found = UPDATES[name](device)()
    torch.testing.assert_close(found, expected, rtol=0.1, atol=0.02)
    assert not all(map(torch.equal, tree_leaves(found), tree_leaves(expected)))


@pytest.mark.parametrize("users_own", ["ieee", "tf32"])
def test_fast_kernels_hold_only_inside_their_block(users_own, request):
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = users_own
    with devices.fast_gpu_kernels(timed=True):
        assert (products.fp32_precision, cudnn.benchmark) == ("tf32", True)
    assert (products.fp32_precision, cudnn.benchmark) == (users_own, False)
