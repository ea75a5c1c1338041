"""Data whose information is known. Each case gives the arguments of `probe`."""

import numpy as np
from scipy import special

CORRELATION = 0.75
GAUSSIAN = -0.5 * np.log(1 - CORRELATION**2)


def noisy(rng, signal):
    return CORRELATION * signal + np.sqrt(1 - CORRELATION**2) * rng.normal(size=signal.shape)


def wide_gaussian(rng, rows, width=256):
    x = rng.normal(size=(rows, width))
    return {"x": x, "y": noisy(rng, x.sum(axis=1) / np.sqrt(width))}


def relu_latent(rng, rows, width=256):
    s = rng.normal(size=(rows, 16))
    return {"x": np.maximum(s @ rng.normal(size=(16, width)), 0), "y": noisy(rng, s[:, 0])}


def xor(rng, rows, width=256):
    s = rng.normal(size=(rows, 16))
    x = np.maximum(s @ rng.normal(size=(16, width)), 0)
    return {"x": x, "y": (s[:, 0] > 0) ^ (s[:, 1] > 0), "discrete_y": True}


def episode_code(rng, rows, width=256):
    groups = np.arange(rows) // 8
    x, y = rng.normal(size=(rows // 8, width)), rng.normal(size=rows // 8)
    return {"x": x[groups], "y": y[groups], "groups": groups}


def levels(rng, rows, width=64, signal=0.0):
    """A label for every 20 rows, with 2 to 10 episodes. By default x knows only the episode."""
    count = rows // 20
    labels = np.repeat(np.arange(count), rng.integers(2, 11, size=count))
    groups = np.concatenate(
        [np.arange(len(labels)), rng.integers(len(labels), size=rows - len(labels))]
    )
    x = rng.normal(size=(len(labels), width)) + signal * rng.normal(size=(count, width))[labels]
    x = np.maximum(x[groups] + 0.3 * rng.normal(size=(rows, width)), 0)
    return {"x": x, "y": labels[groups], "groups": groups, "discrete_y": True}


def independent(rng, rows, width=256):
    return {"x": rng.normal(size=(rows, width)), "y": rng.normal(size=rows)}


def sawtooth(rng, rows):
    x = rng.random(rows)
    return {"x": x, "y": (10 * x + rng.random(rows) / 4) % 1}


def nearly_equal(rng, rows):
    x = rng.normal(size=rows)
    return {"x": x, "y": x + 0.01 * rng.normal(size=rows)}


# The transformations of Czyż et al. (2023), which leave the information as it was.


def half_cube(rng, rows):
    return {name: v * np.sqrt(np.abs(v)) for name, v in wide_gaussian(rng, rows, 4).items()}


def normal_cdf(rng, rows):
    return {name: special.ndtr(v) for name, v in wide_gaussian(rng, rows, 4).items()}


def spiral(rng, rows):
    """x's first two coordinates are turned by an angle that grows with its squared length."""
    x = rng.normal(size=(rows, 3))
    turned = (x[:, 0] + 1j * x[:, 1]) * np.exp(1j * np.square(x).sum(axis=1) / 3)
    return {"x": np.column_stack([turned.real, turned.imag, x[:, 2]]), "y": noisy(rng, x[:, 0])}


def student(rng, rows):
    """A bivariate t with 2 degrees of freedom, whose shared scale adds information."""
    scale = np.sqrt(rng.chisquare(2, size=rows) / 2)
    x = rng.normal(size=rows)
    return {"x": x / scale, "y": noisy(rng, x) / scale}


def _student_excess(freedom):
    f = [special.gammaln(v / 2) - v / 2 * special.digamma(v / 2) for v in freedom + np.arange(3)]
    return f[0] + f[2] - 2 * f[1]


TRUTH = {
    wide_gaussian: GAUSSIAN,
    relu_latent: GAUSSIAN,
    xor: np.log(2),
    episode_code: 0.0,
    levels: 0.0,
    independent: 0.0,
    sawtooth: np.log(4),
    nearly_equal: 0.5 * np.log(1 + 1e4),
    half_cube: GAUSSIAN,
    normal_cdf: GAUSSIAN,
    spiral: GAUSSIAN,
    student: GAUSSIAN + _student_excess(2),
}
