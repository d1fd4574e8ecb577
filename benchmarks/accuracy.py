"""How far the solvers stop from the minimiser, against SciPy run until float64 can gain no more."""

import jax
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from sklearn.datasets import load_digits

import jgibbs as jg
from jgibbs.compiler.precision import precision, to_working_precision
from jgibbs.compiler.programs import outermost_jit
from jgibbs.optimize import minimise_quickly

PROBLEMS = 16


@outermost_jit
def teacher_then_student(
    model: jg.Model, x: jax.Array, y: jax.Array, n: int, classes: int
) -> tuple:
    """The fit on all the rows, started from that on the first n, as a sweep's students are."""
    model, x, y = to_working_precision((model, x, y))
    w = model.init(jax.random.key(0), x.shape[1], classes)
    for rows in (n, len(y)):
        risk = jg.Risk.of(jg.Term(model, jg.Rows.uniform(x[:rows], y[:rows])))
        w, status = minimise_quickly(risk, w)
    return w, status


def polished(x: np.ndarray, y: np.ndarray, nu: float, start: np.ndarray) -> np.ndarray:
    def logistic(w: np.ndarray) -> tuple[float, np.ndarray]:
        margins = y * (x @ w)
        return np.logaddexp(0, -margins).mean(), -(y * expit(-margins)) @ x / len(y)

    def cross_entropy(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits, truth = x @ w.reshape(10, -1).T, y[:, None] == np.arange(10)
        gradient = (softmax(logits, axis=1) - truth).T @ x / len(y)
        return (logsumexp(logits, axis=1) - logits[truth]).mean(), gradient.ravel()

    def risk(w: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = (logistic if len(w) == x.shape[1] else cross_entropy)(w)
        return value + nu / 2 * w @ w, gradient + nu * w

    found = minimize(risk, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-12})
    return found.x


def problems(rng: np.random.Generator) -> dict[str, tuple]:
    def mixture(rows: int, d: int, mu: float) -> tuple[np.ndarray, np.ndarray]:
        y = rng.choice([-1.0, 1.0], rows)
        return mu * y[:, None] + rng.normal(size=(rows, d)), y

    digits = jg.Table(*load_digits(return_X_y=True))
    rows = rng.permutation(len(digits.y))[:550]
    return {
        "d = 2": (jg.Logistic(0.01), *mixture(4000, 2, 0.7), 1000, 2),
        "d = 100": (jg.Logistic(0.1), *mixture(500, 100, 0.15), 100, 2),
        "d = 1,000": (jg.Logistic(0.5), *mixture(250, 1000, 0.08), 50, 2),
        "digits": (jg.Softmax(0.01), digits.x[rows], digits.y[rows], 50, 10),
    }


def main() -> None:
    errors: dict[tuple[str, str], list[float]] = {}
    for seed in range(PROBLEMS):
        for name, (model, x, y, n, classes) in problems(np.random.default_rng(seed)).items():
            for dtype in ("float64", "float32"):
                with precision(dtype):
                    w, status = jax.device_get(teacher_then_student(model, x, y, n, classes))
                assert status == 0
                exact = polished(x, y, float(model.nu), w.astype(float))
                error = np.linalg.norm(w - exact) / np.linalg.norm(exact)
                errors.setdefault((name, dtype), []).append(error)
    for (name, dtype), values in errors.items():
        print(f"{name}, {dtype}: the weights' relative error is at most {max(values):.0e}")


if __name__ == "__main__":
    main()
