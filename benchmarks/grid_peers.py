"""The logistic grid, and the two ways in which it would be run without jgibbs."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

N, D, MU, NU = 1000, 2, 0.7, 0.01
AXES = {"lam": [0.5, 1, 3, 10, 30], "threshold": [0, 0.5, 1, 2]}
POOLS = [round(lam * N) for lam in AXES["lam"]]
SOLVERS = ("lbfgs", "liblinear", "newton-cholesky")
BLOCK = 16

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(48)


def scikit_learn_trial(rng: np.random.Generator, solver: str) -> np.ndarray:
    """Each cell's plain gen-error, with the data and the teacher shared between cells."""

    def fit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        model = LogisticRegression(C=1 / (NU * len(y)), fit_intercept=False, solver=solver)
        return model.fit(x, y).coef_[0]

    (x, y), (pool, _) = _draw(rng, N), _draw(rng, max(POOLS))
    scores = pool @ fit(x, y)
    gaps = np.empty((len(POOLS), len(AXES["threshold"])))
    for i, m in enumerate(POOLS):
        for j, threshold in enumerate(AXES["threshold"]):
            kept = np.flatnonzero(np.abs(scores[:m]) >= threshold)
            w = fit(np.vstack([x, pool[kept]]), np.append(y, np.sign(scores[kept])))
            gaps[i, j] = _population_loss(w) - np.logaddexp(0, -y * (x @ w)).mean()
    return gaps


def numpy_block(rng: np.random.Generator) -> np.ndarray:
    """Each cell's block value, by Newton's method on a block's trials at once."""
    x, y = _draw(rng, BLOCK, N)
    labeled = (x * y[..., None]).swapaxes(1, 2).copy()
    pool = _draw(rng, BLOCK, max(POOLS))[0].swapaxes(1, 2).copy()
    teacher = _newton(labeled, np.ones((BLOCK, N)), np.zeros((BLOCK, D)))
    scores = (teacher[:, None] @ pool)[:, 0]
    rows = np.concatenate([labeled, pool * np.sign(scores)[:, None]], axis=2)
    values = np.empty((len(POOLS), len(AXES["threshold"])))
    for j, threshold in enumerate(AXES["threshold"]):
        weights = np.hstack([np.ones((BLOCK, N)), np.abs(scores) >= threshold])
        w = teacher
        for i, m in enumerate(POOLS):
            w = _newton(rows[..., : N + m], weights[:, : N + m], w)
            losses = np.logaddexp(0, -(w @ labeled)).mean(axis=2)
            own = np.trace(losses)
            values[i, j] = (losses.sum() - own) / (BLOCK * (BLOCK - 1)) - own / BLOCK
    return values


def _draw(rng: np.random.Generator, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    y = 2.0 * rng.integers(2, size=shape) - 1
    return MU * y[..., None] + rng.standard_normal((*shape, D)), y


def _population_loss(w: np.ndarray) -> float:
    margins = MU * w.sum() + np.linalg.norm(w) * _NODES
    return _WEIGHTS @ np.logaddexp(0, -margins) / _WEIGHTS.sum()


def _newton(rows: np.ndarray, weights: np.ndarray, w: np.ndarray) -> np.ndarray:
    """`rows` are y·x, of shape (trials, features, rows)."""
    ridge = NU * weights.sum(axis=1, keepdims=True)
    while True:
        wrong = expit(-(w[:, None] @ rows)[:, 0])
        pull = weights * wrong
        gradient = ridge * w - (rows @ pull[..., None])[..., 0]
        hessian = (rows * (pull * (1 - wrong))[:, None]) @ rows.swapaxes(1, 2)
        step = np.linalg.solve(hessian + ridge[..., None] * np.eye(D), gradient[..., None])[..., 0]
        w = w - step
        if np.abs(step).max() < 1e-3:  # the next step would be near its square
            return w
