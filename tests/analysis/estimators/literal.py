"""The estimator, one row at a time, with distances by subtraction."""

import numpy as np
from scipy.special import digamma


def distance_matrix(values, discrete, labels=None):
    values = np.asarray(values).reshape(len(values), -1)
    if discrete:
        return np.where((values[:, None] == values[None]).all(axis=2), 0.0, np.inf)
    values = values.astype(float)
    if labels is not None:
        values = values - np.array([values[labels == label].mean(axis=0) for label in labels])
    values = values[:, np.ptp(values, axis=0) > 1e-12]
    if values.shape[1] == 0:
        return np.zeros((len(values), len(values)))
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    return np.linalg.norm(values[:, None] - values[None], axis=2) / np.sqrt(values.shape[1])


def literal(x, y, w=None, *, k=3, discrete=(False, False, False)):
    """The estimate, the ceiling, the rows dropped and the share of rows with radius 0."""
    labels = w if w is not None and discrete[2] else None
    dx, dy = distance_matrix(x, discrete[0], labels), distance_matrix(y, discrete[1], labels)
    dw = np.zeros_like(dx) if w is None else distance_matrix(w, discrete[2])
    all_discrete = all(discrete[: 2 if w is None else 3])
    same_label = np.isfinite(np.maximum.reduce([dx, dy, dw])).sum(axis=1)
    kept = np.ones(len(dx), bool) if all_discrete else same_label > 1
    ks = np.minimum(k, same_label[kept] - 1)
    dx, dy, dw = (d[np.ix_(kept, kept)] for d in (dx, dy, dw))

    def estimate(da, db):
        terms, radii = [], []
        for i in range(len(da)):
            joint = np.maximum.reduce([da[i], db[i], dw[i]])
            r = 0.0 if all_discrete else np.sort(np.delete(joint, i))[ks[i] - 1]
            spaces = joint, dw[i], np.maximum(da[i], dw[i]), np.maximum(db[i], dw[i])
            psi = [digamma(((d == 0) | (d < r * (1 - 1e-9))).sum()) for d in spaces]
            terms.append(psi[0] + psi[1] - psi[2] - psi[3])
            radii.append(r)
        return np.mean(terms), np.mean(np.array(radii) == 0)

    nats, repeats = estimate(dx, dy)
    ceiling = None
    if w is None or discrete[2]:
        ceiling = min(estimate(dx, dx)[0], estimate(dy, dy)[0])
    return nats, ceiling, len(kept) - kept.sum(), repeats


def literal_with_groups(x, y, w, groups, *, k=3, discrete=(False, False, False)):
    """The estimate, the ceiling and the rows dropped, with each row's own group left out."""
    labels = w if w is not None and discrete[2] else None
    dx, dy = distance_matrix(x, discrete[0], labels), distance_matrix(y, discrete[1], labels)
    dw = np.zeros_like(dx) if w is None else distance_matrix(w, discrete[2])
    all_discrete = all(discrete[: 2 if w is None else 3])
    same_label = np.isfinite(np.maximum.reduce([dx, dy, dw]))
    other_groups = np.array([len(set(groups[row])) - 1 for row in same_label])
    kept = np.ones(len(dx), bool) if all_discrete else other_groups > 0

    def term(distances, names, radius):
        inside = names[(distances == 0) | (distances < radius * (1 - 1e-9))]
        reached = len(set(inside))
        return digamma(1 + reached) + (np.log(len(inside) / reached) if reached else 0)

    def estimate(da, db):
        terms = []
        for i in np.flatnonzero(kept):
            others = kept & (groups != groups[i])
            a, b, c, names = da[i, others], db[i, others], dw[i, others], groups[others]
            joint = np.maximum.reduce([a, b, c])
            nearest = sorted(joint[names == name].min() for name in set(names))
            r = 0.0 if all_discrete else nearest[min(k, other_groups[i]) - 1]
            psi = [term(d, names, r) for d in (joint, c, np.maximum(a, c), np.maximum(b, c))]
            terms.append(psi[0] + psi[1] - psi[2] - psi[3])
        return np.mean(terms)

    ceiling = min(estimate(dx, dx), estimate(dy, dy)) if w is None or discrete[2] else None
    return estimate(dx, dy), ceiling, len(kept) - kept.sum()
