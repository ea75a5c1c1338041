"""Off-policy training on one env and on eight; and the rate of pretrained encoders.

Run: python benchmarks/extensions.py
"""

from itertools import product

import torch
from timing import alone, configured, print_header, print_row, seconds

from repscope.networks.pretrained import PretrainedEncoder
from repscope.system.machine import tune_process

RANDOM_STEPS = 200


def rates(preset: str, num_envs: int) -> tuple[float, float]:
    """Agent steps and updates a second, with one update each time that the envs step."""
    keys = f"env.num_envs={num_envs}", f"agent.updates_per_step={1 / num_envs}"
    config = configured(preset, *keys, f"agent.random_steps={RANDOM_STEPS}")
    tune_process()
    with config.runtime.applied(), config.env.make("train", 0) as env:
        learner, times = config.make_learner(env), []
        for _ in range(RANDOM_STEPS // num_envs + 2):
            learner.collect_and_update().means()
        while sum(times) < 6:
            times.append(
                seconds(
                    lambda: (
                        learner.collect_and_update().means(),
                        learner.collect_and_update().means(),
                    )
                )
            )
    return num_envs * (updates := 2 * len(times) / sum(times)), updates


def images_a_second(name: str) -> float:
    encoder, times = PretrainedEncoder(name), []
    while sum(times) < 3:
        images = torch.randint(256, (4, 3, 64, 64))
        times.append(seconds(lambda images=images: encoder(images)))
    return 4 * len(times) / sum(times)


def main() -> None:
    print_header("SVEA on", "envs", "steps a second", "updates a second")
    for preset, num_envs in product(("correlated", "shortcut"), (1, 8)):
        print_row(preset, num_envs, *(f"{each:.3g}" for each in alone(rates, preset, num_envs)))
    sizes = 224, 112, 56
    print_header("frames a second", *(f"{size} px" for size in sizes))
    for model in ("facebook/dinov2-small", "microsoft/resnet-50"):
        print_row(model, *(f"{images_a_second(f'hf:{model}@{size}px'):.0f}" for size in sizes))


if __name__ == "__main__":
    main()
