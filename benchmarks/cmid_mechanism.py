"""What CMID does to an encoder when there is no reinforcement learning to blur it.

Run: python benchmarks/cmid_mechanism.py FILE.csv [WORKERS]

One fixed set of transitions comes from `sprites`, played by a noisy controller, so that x, y, size,
shape and colour are all correlated. An encoder and a linear head learn to predict all five, from
rows weighted to make them independent, or they would read shape off the others. That keeps each
factor, and prefers no rotation. CMID's own batches are uniform. Each encoder is measured on
images whose factors are drawn independently.

The file is a tidy table, which `repscope report` draws. It keeps each finished encoder's rows, so
the command resumes.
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
FORMS = ("cmid", "unconditioned", "unconvolved")
BASELINE = "nothing"
METHODS = {BASELINE: (BASELINE, 0.0)} | {
    f"{form}-{rate:g}": (form, rate) for form, rate in product(FORMS, RATES)
}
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
            if form == "unconvolved":
                sample.convolved = sample.shift(sample.observations, host.generator)
            cmid.update(SampleBatch(sample, encoder, target, 0))
    return encoder


def measured(run: tuple[str, int]) -> pd.DataFrame:
    method, seed = run
    (*_, images, factors), encoder = transitions(), trained(*METHODS[method], seed)
    with torch.no_grad():
        latents = encoder(images).numpy()
    scores = disentanglement(latents, factors, np.ones(ROWS), np.arange(ROWS), 0)
    nats = {
        name: repscope.probe(latents, values, discrete_y=values.dtype.kind != "f").nats
        for name, values in factors.items()
    }
    values = {name: scores[name] for name in SCORES[:3]} | {"probes": sum(nats.values())} | nats
    about = {"method": method, "task": "sprites", "seed": seed, "step": UPDATES, "source": "result"}
    rows = pd.DataFrame({"measure": list(values), "value": list(values.values())})
    return rows.assign(network=None, layer=None, **about)


def print_table(tidy: pd.DataFrame) -> None:
    """A star marks p < 0.05 against the same seeds without CMID, after Holm's correction."""
    runs = tidy.pivot(index=["method", "seed"], columns="measure", values="value")
    treated = [method for method in METHODS if method != BASELINE]
    stars = {}
    for name in SCORES:
        plain = runs.loc[BASELINE, [name]].values
        found = [difference(runs.loc[own, [name]].values, plain, paired=True).p for own in treated]
        significant = multipletests(found, method="holm")[0]
        stars |= {(own, name): "*" for own, star in zip(treated, significant, strict=True) if star}
    factors = runs.columns.difference(SCORES)
    print_header("added", *SCORES, *factors)
    for method in METHODS:
        own = runs.loc[method]
        cells = [
            f"{own[n].mean():.2f} ± {own[n].sem():.2f}{stars.get((method, n), '')}" for n in SCORES
        ]
        print_row(method, *cells, *(f"{own[name].mean():.2f}" for name in factors))


def start_worker() -> None:
    torch.set_num_threads(1)
    tune_process()


def main(path: Path, workers: int) -> None:
    done = set()
    if path.exists():
        done = set(pd.read_csv(path)[["method", "seed"]].itertuples(index=False, name=None))
    left = [(method, seed) for seed in SEEDS for method in METHODS if (method, seed) not in done]
    with ProcessPoolExecutor(workers, get_context("spawn"), start_worker) as pool:
        for rows in pool.map(measured, left):
            rows.to_csv(path, mode="a", header=not path.exists(), index=False)
    print_table(pd.read_csv(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2)
