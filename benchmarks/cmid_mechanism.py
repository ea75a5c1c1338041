"""What CMID does to an encoder when there is no reinforcement learning to blur it.

Run: python benchmarks/cmid_mechanism.py FILE.csv [WORKERS]

One fixed set of transitions comes from `sprites`, played by a noisy controller, so that x, y, size,
shape and colour are all correlated. An encoder and a linear head learn to predict all five, from
rows weighted to make them independent, or they would read shape off the others. That keeps each
factor, and prefers no rotation. CMID's own batches are uniform. Each encoder is measured on
images whose factors are drawn independently. The file keeps finished rows, so the command resumes.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from statsmodels.stats.multitest import multipletests
from timing import print_header, print_row

import repscope
from repscope.agents.batch import SampleBatch
from repscope.agents.replay_buffer import ReplayBuffer
from repscope.agents.routes import Routes
from repscope.agents.sample import Draw, Sample, Sampling
from repscope.analysis.geometry.disentanglement import disentanglement, raked_weights
from repscope.analysis.statistics.t_tests import difference
from repscope.envs.suites import sprites
from repscope.networks.features import Convolutions, FeatureEncoder
from repscope.networks.targets import frozen_copy, polyak_update
from repscope.objectives.cmid import Cmid
from repscope.system.machine import tune_process

SEEDS, RATES = range(10), (1e-4, 3e-4, 1e-3)
FORMS = ("cmid", "unconditioned", "no random convolution")
SCORES = ("mig", "disentanglement", "completeness", "probes")
UPDATES, BATCH, FEATURES, ENVS, STEPS, ROWS = 1000, 64, 8, 64, 200, 2048


@cache
def transitions():
    with repscope.make_env("sprites", num_envs=ENVS, frame_stack=1) as env:
        buffer = ReplayBuffer(ENVS * STEPS, env.observation_space, torch.device("cpu"), ENVS)
        generator, images, first = np.random.default_rng(0), env.reset(), np.ones(ENVS, bool)
        for _ in range(STEPS):
            square, blue = np.transpose(
                [(s.scenario.variant == "A", s.scenario.colour == "blue") for s in env.simulators]
            )
            poses, goals = env.poses(), np.where(square, *sprites.GOALS.values())[:, None]
            wanted = 0.3 * (goals - sprites.KEPT * poses) / sprites.SPEED
            actions = (wanted + generator.normal(0, 0.5, poses.shape)).clip(-1, 1)
            step = env.step(actions)
            buffer.add(
                *map(torch.from_numpy, (images, step.last_observation)),
                first,
                actions=torch.tensor(actions).float(),
                factors=torch.tensor(np.c_[poses, square, blue]).float(),
            )
            images, first = step.observation, step.ended
        poses, labels = generator.uniform(-1, 1, (ROWS, 3)), generator.integers(2, size=(2, ROWS))
        factors = env.named(poses) | {"shape": labels[0], "colour": labels[1]}
        return env.spaces, buffer, torch.from_numpy(env.repaint(poses, *labels)), factors


def trained(form: str, rate: float, seed: int) -> FeatureEncoder:
    (spaces, buffer, *_), generator = transitions(), torch.Generator().manual_seed(seed)
    torch.manual_seed(seed)
    trunk, head = Convolutions(spaces.observations.image.shape, 2, 16), torch.nn.Linear(FEATURES, 5)
    encoder = FeatureEncoder(trunk, FEATURES)
    target = frozen_copy(encoder)
    adam = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 3e-3, fused=True)
    host = repscope.Host(
        role="critic",
        encoder=encoder,
        latent_size=FEATURES,
        actions=spaces.actions,
        discount=0.9,
        generator=torch.Generator().manual_seed(1000 + seed),
    )
    keys = {"hidden_size": 64, "conditioned": form != "unconditioned"}
    cmid = Cmid(Cmid.Settings(encoder_learning_rate=rate, **keys), host) if rate else None
    factors, sampling = (
        buffer.column("factors", np.arange(buffer.count)),
        Sampling(spaces.actions, Routes(spaces.observations), 1, seed),
    )
    chances = torch.tensor(raked_weights(dict(enumerate(factors.numpy().T))))
    targets = (factors - factors.mean(0)) / factors.std(0)
    for number in range(UPDATES):
        rows = torch.multinomial(chances, BATCH, True, generator=generator)
        adam.zero_grad()
        (head(encoder(buffer.packed(rows.numpy()))) - targets[rows]).square().mean().backward()
        adam.step()
        sample = Sample(Draw(buffer, buffer.draw(BATCH, generator), number), sampling)
        if cmid:
            if number % 2 == 0:
                polyak_update(target, encoder, 0.05)
            if form == "no random convolution":
                sample.convolved = sample.shift(sample.observations, host.generator)
            cmid.update(SampleBatch(sample, encoder, target, 0))
    return encoder


def measured(case: tuple[str, float, int]) -> dict:
    torch.set_num_threads(1)
    tune_process()
    (*_, images, factors), encoder = transitions(), trained(*case)
    with torch.no_grad():
        latents = encoder(images).numpy()
    scores = disentanglement(latents, factors, np.ones(ROWS), 0)
    nats = {
        name: repscope.probe(latents, values, discrete_y=values.dtype.kind != "f").nats
        for name, values in factors.items()
    }
    row = dict(zip(("form", "rate", "seed"), case, strict=True))
    return row | {name: scores[name] for name in SCORES[:3]} | {"probes": sum(nats.values())} | nats


def print_table(rows: pd.DataFrame) -> None:
    """A star marks p < 0.05 against the same seeds without CMID, after Holm's correction."""
    groups = dict(list(rows.sort_values("seed").groupby(["form", "rate"])))
    plain, stars = groups.pop(("nothing else", 0.0)), {}
    for name in SCORES:
        pairs = ((own[[name]].values, plain[[name]].values) for own in groups.values())
        found = [difference(*pair, paired=True).p for pair in pairs]
        significant = multipletests(found, method="holm")[0]
        stars |= {(key, name): "*" for key, star in zip(groups, significant, strict=True) if star}
    factors = list(rows.columns[7:])
    print_header("added", "rate", *SCORES, *factors)
    for key, own in ({("nothing else", ""): plain} | groups).items():
        cells = [
            f"{own[n].mean():.2f} ± {own[n].sem():.2f}{stars.get((key, n), '')}" for n in SCORES
        ]
        print_row(*key, *cells, *(f"{own[name].mean():.2f}" for name in factors))


def main(path: Path, workers: int) -> None:
    kinds = [("nothing else", 0.0), *product(FORMS, RATES)]
    done = set(pd.read_csv(path).iloc[:, :3].itertuples(False, None)) if path.exists() else ()
    cases = [(*kind, seed) for seed in SEEDS for kind in kinds if (*kind, seed) not in done]
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for row in pool.map(measured, cases):
            pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)
    print_table(pd.read_csv(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2)
