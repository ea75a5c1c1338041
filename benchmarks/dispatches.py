"""The operations that the host dispatches for one update: eagerly, and with `runtime.compile`.

Run: python benchmarks/dispatches.py
They are counted on a CPU, with a batch so small that nothing is cut into chunks, as on a GPU. A
replay costs those of `sample`, a copy for each input and result, and one launch of the graph.
"""

from unittest.mock import patch

from off_policy import METHODS
from timing import configured, print_header, print_row
from torch.utils._python_dispatch import TorchDispatchMode

from repscope.agents.graphs.replaying import Replayed

OFF = "correlated", "agent.batch_size=3", "agent.random_steps=8", "agent.hidden_size=32"
ON = "procgen", "env.num_envs=2", "agent.rollout_length=4", "agent.minibatches=2"
AGENTS = {"PPO": ON} | {name: (*OFF, *keys) for name, keys in METHODS.items()}


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.count += function.namespace != "profiler"
        return function(*arguments, **(options or {}))


def before_and_after(replayed: Replayed, source) -> tuple[int, int]:
    program = next(p for p in replayed.programs if all(t(source) == was for t, was in p.guards))
    with Counting() as eager:
        results = replayed._function(source)
    with Counting() as sampling:
        drawn = program.sample(source)
    return eager.count, sampling.count + len(drawn) + 1 + len(results)


def main() -> None:
    print_header("dispatches", "an update, eager", "replayed", "acting, eager", "replayed")
    for name, keys in AGENTS.items():
        config = configured(*keys, "runtime.compile=true", "runtime.device=cpu")
        with (
            config.env.make("train", 0) as env,
            patch("repscope.agents.graphs.program.compiled", lambda graph, inputs: graph),
            patch.object(Replayed, "__call__", autospec=True, side_effect=Replayed.__call__) as run,
        ):
            learner = config.make_learner(env)
            while (
                sum(call.args[0] is not learner.agent.sample_actions for call in run.call_args_list)
                < 6
            ):
                learner.collect_and_update().means()
        calls = [call.args for call in run.call_args_list]
        acting = before_and_after(
            *[each for each in calls if each[0] is learner.agent.sample_actions][-1]
        )
        updates = [
            before_and_after(*e)
            for e in [c for c in calls if c[0] is not learner.agent.sample_actions][-2:]
        ]
        print_row(name, *(sum(pair) // 2 for pair in zip(*updates, strict=True)), *acting)


if __name__ == "__main__":
    main()
