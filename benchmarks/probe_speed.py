"""The probe's time and memory for one encoder's four metrics, beside scikit-learn's linear models.

Run: python benchmarks/probe_speed.py
"""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.preprocessing import StandardScaler
from timing import alone, peak_memory, print_header, print_row, seconds

from repscope.analysis.probes.folds import make_folds, number_groups
from repscope.analysis.probes.probe import pair_information, predictive_information

LEVELS, ACTIONS, STATE = 200, 15, 16


def scikit_learn(x, y, groups=None, discrete_y=False) -> np.ndarray:
    """Each row's gain in nats from cross-validated logistic or ridge models, on the probe's folds.

    The penalty is chosen on the probe's validation rows. A ridge model's errors are taken to be
    Gaussian, and so is y.
    """
    x, gains = x.reshape(len(x), -1), np.zeros(len(x))
    labels = np.unique(y, return_inverse=True)[1] if discrete_y else None
    for fold in make_folds(number_groups(groups, len(x)), np.random.default_rng(0), labels):
        scaler = StandardScaler().fit(x[fold.train])
        train, test = scaler.transform(x[fold.train]), scaler.transform(x[fold.test])
        split = [np.split(np.arange(len(train)), [len(fold.fit)])]
        if discrete_y:
            model = LogisticRegressionCV(Cs=np.logspace(-4, 1, 6), cv=split, scoring="neg_log_loss")
            with warnings.catch_warnings(action="ignore"):  # of convergence, and of new defaults
                q = model.fit(train, labels[fold.train]).predict_proba(test)
            right, shares = labels[fold.test], np.bincount(labels[fold.train]) / len(train)
            gains[fold.test] = np.log(q[np.arange(len(q)), right].clip(1e-12) / shares[right])
        else:
            model = RidgeCV(np.logspace(0, 5, 6), cv=split, scoring="neg_mean_squared_error")
            errors = y[fold.test] - model.fit(train, y[fold.train]).predict(test)
            blind = y[fold.test] - y[fold.train].mean(axis=0)
            for sign, each, variance in [
                (1, errors, -model.best_score_),
                (-1, blind, y[fold.train].var()),
            ]:
                cost = (np.square(each) / variance + np.log(variance)) / 2
                gains[fold.test] -= sign * cost.reshape(len(test), -1).sum(axis=1)
    return gains


def metrics(rows: int, width: int) -> tuple[np.ndarray, dict[str, tuple]]:
    """Episodes of about 4 rows, and for each metric its x, its y and whether y is discrete."""
    rng = np.random.default_rng(0)
    groups = rng.integers(rows // 4, size=rows)
    level, action = groups % LEVELS, rng.integers(ACTIONS, size=rows)
    state = rng.normal(size=(LEVELS, STATE))[level] + 0.7 * rng.normal(size=(rows, STATE))
    step = 0.3 * (rng.normal(size=(ACTIONS, STATE))[action] + rng.normal(size=(rows, STATE)))
    weights = rng.normal(size=(STATE, width))
    z, z_next = (np.maximum(s @ weights, 0).astype(np.float32) for s in (state, state + step))
    value = state[:, 0] + np.abs(state[:, 1]) + 0.5 * rng.normal(size=rows)
    return groups, {
        "level": (z, level, True),
        "value": (z, value, False),
        "inverse": (np.concatenate([z, z_next - z], axis=1), action, True),
        "forward": (z, z_next, False),
    }


def measure(method: str, rows: int, width: int, threads: int) -> tuple[list[float], int]:
    torch.set_num_threads(threads)
    groups, cases = metrics(rows, width)
    times, options = [], {"groups": groups, "seed": 0, "mlp": method == "probe"}
    for name, (x, y, discrete) in cases.items():
        if method == "scikit-learn":
            work = partial(scikit_learn, x, y, groups, discrete)
        elif name == "forward":
            work = partial(pair_information, x, y, **options)
        else:
            work = partial(predictive_information, x, y, discrete_y=discrete, **options)
        times.append(seconds(work))
    return times, peak_memory()


def main() -> None:
    names = ("level", "value", "inverse", "forward", "all four")
    print_header("method", "rows", "width", "threads", *(f"{n}, s" for n in names), "peak GB")
    for case in [
        ("probe", 4096, 256, 2),
        ("scikit-learn", 4096, 256, 2),
        ("probe", 40960, 256, 2),
        ("probe", 4096, 64, 1),
        ("linear probe", 4096, 256, 2),
        ("linear probe", 4096, 1024, 2),
    ]:
        times, memory = alone(measure, *case)
        print_row(*case, *(f"{each:.1f}" for each in [*times, sum(times)]), f"{memory / 1e9:.2f}")


if __name__ == "__main__":
    main()
