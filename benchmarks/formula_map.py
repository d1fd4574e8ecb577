"""How far the formulas that a sweep shows are from its simulation, and what they cost.

`random` draws experiments from some families, by default all, and compares every value that is
shown. `speed` times a sweep's cell, in CPU seconds.

    python -m benchmarks.formula_map random [FAMILY ...]
    python -m benchmarks.formula_map speed
"""

import argparse
import functools
import math
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

import jgibbs as jg


class Shape(NamedTuple):
    """What a compiled program fixes. Experiments of one shape share it."""

    model: type
    d: int
    n: int
    m: int
    rounds: int = 1
    intercept: bool = False
    abstain: str = "drop"
    posterior: bool = False
    # 0 is spherical. Otherwise the classes have any means, and this many covariances.
    covariances: int = 0
    pool: str = "same"
    # The students see the pseudo-labels alone.
    infinite_eta: bool = False
    # The unlabeled rows are shifted, come in other shares, and have outliers among them.
    changes: bool = False
    teacher: type | None = None
    # Any η and flipped labels, which only the proportional limit covers.
    any_eta: bool = True


SHAPES = [
    Shape(jg.Logistic, d=20, n=40, m=4, rounds=2),
    Shape(jg.Logistic, d=50, n=50, m=200, rounds=3, intercept=True),
    Shape(jg.Logistic, d=24, n=200, m=100, rounds=2, intercept=True),
    Shape(jg.Logistic, d=30, n=60, m=150, rounds=10),
    Shape(jg.Logistic, d=64, n=24, m=96, abstain="zero"),
    Shape(jg.Squared, d=80, n=120, m=240, rounds=3, intercept=True),
    Shape(jg.Squared, d=40, n=60, m=120, intercept=True, posterior=True),
    Shape(jg.Logistic, d=3, n=300, m=900, any_eta=False),
    Shape(jg.Squared, d=6, n=250, m=100, abstain="zero", any_eta=False),
    Shape(jg.MeanEstimation, d=4, n=6, m=30, posterior=True, any_eta=False),
]
GENERAL_SHAPES = [
    Shape(jg.Logistic, d=40, n=60, m=150, rounds=3, pool="fresh"),
    Shape(jg.Squared, d=50, n=50, m=200, rounds=3, intercept=True, infinite_eta=True),
    Shape(jg.Logistic, d=48, n=60, m=180, rounds=3, intercept=True, covariances=1),
    Shape(jg.Logistic, d=32, n=100, m=200, rounds=2, intercept=True, covariances=2),
    Shape(jg.Squared, d=96, n=100, m=300, rounds=2, covariances=2),
    Shape(jg.Squared, d=40, n=80, m=240, rounds=3, covariances=2, pool="fresh", infinite_eta=True),
]
CHANGED_SHAPES = [
    Shape(jg.Logistic, d=40, n=80, m=240, rounds=2, intercept=True, changes=True),
    Shape(jg.Squared, d=64, n=64, m=256, rounds=3, changes=True),
    Shape(jg.Squared, d=40, n=120, m=240, rounds=2, intercept=True, covariances=2, changes=True),
    Shape(jg.Squared, d=30, n=100, m=200, rounds=2, pool="fresh", infinite_eta=True, changes=True),
]
TEACHER_SHAPES = [
    Shape(jg.Logistic, d=32, n=60, m=150, rounds=2, teacher=jg.Squared),
    Shape(jg.Squared, d=48, n=64, m=192, intercept=True, teacher=jg.Logistic),
]
SMALL_SHAPES = [
    Shape(jg.Logistic, d=2, n=200, m=600, rounds=3, intercept=True),
    Shape(jg.Logistic, d=5, n=60, m=240, rounds=2),
    Shape(jg.Squared, d=10, n=100, m=200, rounds=3, intercept=True, changes=True),
    Shape(jg.Logistic, d=12, n=120, m=160, intercept=True, covariances=2),
    Shape(jg.Squared, d=4, n=400, m=400, rounds=2, intercept=True, covariances=1, pool="fresh"),
    Shape(jg.Squared, d=1, n=150, m=300, rounds=2),
    Shape(jg.Squared, d=60, n=10, m=40),
    Shape(jg.Logistic, d=2, n=32, m=96, any_eta=False),
    Shape(jg.Squared, d=1, n=16, m=32, any_eta=False),
    Shape(jg.Squared, d=3, n=80, m=160, intercept=True, posterior=True),
    Shape(jg.Logistic, d=48, n=3, m=24),
    Shape(jg.Squared, d=64, n=1, m=32, rounds=2),
]
REGRESSION_SHAPES = [
    Shape(jg.LeastSquares, d=4, n=30, m=180, rounds=4),
    Shape(jg.LeastSquares, d=40, n=36, m=120, rounds=3, pool="fresh"),
    Shape(jg.LeastSquares, d=24, n=60, m=40, rounds=3, pool="fresh", infinite_eta=True),
    Shape(jg.LeastSquares, d=48, n=16, m=32, rounds=2, infinite_eta=True),
    Shape(jg.LeastSquares, d=8, n=12, m=24, teacher=jg.LeastSquares),
]
FAMILIES = {
    "plain": SHAPES,
    "general": GENERAL_SHAPES,
    "changed": CHANGED_SHAPES,
    "teacher": TEACHER_SHAPES,
    "small": SMALL_SHAPES,
    "regression": REGRESSION_SHAPES,
}


def any_classes(data, covariances, rng):
    """Other means, and covariances whose eigenvalues fall as a power, a few of them to 0."""
    d, turn = data.noisy_features, 10 ** rng.uniform(-2, 0)
    axes = rng.normal(size=(d, d)) + turn * rng.normal(size=(covariances, d, d))
    axes = np.linalg.qr(axes).Q
    spectra = np.arange(1, d + 1) ** -(rng.uniform(0, 1) + rng.uniform(0, 0.2, (covariances, 1)))
    spectra[:, d - rng.choice([0, 0, 3]) :] = 0
    spectra *= rng.uniform(0.6, 1.6, (covariances, 1)) / spectra.mean(1, keepdims=True)
    # In real tables the means tend to differ where the rows vary most.
    mean, centre = (rng.normal(size=(2, d)) * spectra[0] ** rng.uniform(0, 0.7)) @ axes[0].T
    mean *= data.norm / np.linalg.norm(mean) * rng.uniform(1, 1.5)
    centre *= data.norm / np.linalg.norm(centre) * rng.choice([0, 0.3, 1])
    covariance = (axes * spectra[:, None] @ axes.mT).squeeze()
    return data.replace(norm=None, mean=[centre - mean, centre + mean], covariance=covariance)


def log_uniform(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def usual_margin(model, separation, ridge):
    """About a teacher's mean margin, so that thresholds keep anything from all rows to none."""
    if model is jg.Logistic:
        return min(2 * separation**2, 6 * separation**2 / (1 + separation**2 + 10 * ridge))
    return separation**2 / (1 + separation**2 + 2 * ridge)


def unlabeled_changes(data, rng):
    """Each is slight half of the time. A shift lies along (1, …, 1) as often as anywhere else."""
    d, sizes = data.noisy_features, np.where(rng.random(3) < 0.5, 0.01, 1)
    shift = np.ones(d) if rng.random() < 0.5 else rng.normal(size=d)
    shift *= sizes[0] * log_uniform(rng, 0.1, 3) * data.sigma / np.linalg.norm(shift)
    return {
        "unlabeled_shift": shift,
        "unlabeled_prior": data.class_prior + sizes[1] * (rng.uniform(0.1, 0.9) - data.class_prior),
        "outliers": sizes[2] * rng.uniform(0.05, 0.6),
    }


def draw_regression(shape, rng):
    between = functools.partial(log_uniform, rng)
    norm = between(0.05, 20)
    data = jg.LinearRegression(d=shape.d, sigma=norm * between(0.1, 3), norm=norm)
    method = jg.PseudoLabel(
        labeler=jg.NoisyLabels(data.sigma * between(0.1, 3) * (rng.random() < 0.5)),
        rounds=shape.rounds,
        pool=shape.pool,
        teacher_model=shape.teacher and shape.teacher(nu=between(1e-3, 5)),
    )
    model, eta = shape.model(nu=between(1e-3, 5)), between(0.1, 100)
    eta = math.inf if shape.infinite_eta else eta
    return jg.Experiment(data, model, method, n=shape.n, m=shape.m, eta=eta)


def draw(shape, rng):
    """An experiment of that shape. Settings that its formula does not cover stay at default."""
    if shape.model is jg.LeastSquares:
        return draw_regression(shape, rng)
    between = functools.partial(log_uniform, rng)
    sigma, separation, ridge = between(0.05, 20), between(0.5, 3), between(1e-3, 5)
    share = rng.uniform(0.15, 0.5) if rng.random() < 0.4 else 0.5
    data = jg.GaussianMixture(
        norm=separation * sigma,
        d=shape.d,
        sigma=sigma,
        class_prior=share,
        intercept=shape.intercept,
    )
    if shape.model is jg.MeanEstimation:
        model, margin = shape.model(), (separation * sigma) ** 2
    else:
        model = shape.model(nu=ridge * sigma**2)
        margin = usual_margin(shape.model, separation, ridge)
    teacher = None
    if shape.teacher:
        teacher = shape.teacher(nu=(ridge := between(1e-3, 5)) * sigma**2)
        margin = min(margin, usual_margin(shape.teacher, separation, ridge))
    threshold = 0.0 if rng.random() < 0.25 else margin * between(0.15, 2.5)
    method = jg.PseudoLabel(
        threshold=threshold,
        rounds=shape.rounds,
        abstain=shape.abstain,
        pool=shape.pool,
        teacher_model=teacher,
    )
    if shape.covariances:
        data = any_classes(data, shape.covariances, rng)
    experiment = jg.Experiment(data, model, method, n=shape.n, lam=shape.m / shape.n)
    if shape.posterior:
        experiment = experiment.set(alpha=(shape.n + shape.m) * between(0.1, 20))
    if shape.any_eta:
        eta = between(0.1, 100) if rng.random() < 0.6 else shape.m / shape.n
        experiment = experiment.set(eta=eta, flip=between(0.02, 0.3) * (rng.random() < 0.25))
    if shape.changes:
        experiment = experiment.set(**unlabeled_changes(data, rng))
    return experiment.set(eta=math.inf) if shape.infinite_eta else experiment


def compare(experiments, trials, gen_error_rtol=None):
    """A row for each value that a sweep shows, with its relative error and standard error."""
    rows = []
    for index, experiment in enumerate(experiments):
        found = jg.formulas.predict(experiment)
        if found.values:
            rtol = gen_error_rtol if "gen_error" in found.values else None
            result = jg.sweep(experiment, trials=trials, rtol=rtol, seed=index, progress=False)
            for name in [name for name in found.values if f"{name}_theory" in result]:
                mean, se, formula = (float(result[name + end]) for end in ("", "_se", "_theory"))
                # A value that is 0 but for rounding, such as an absent shift gap, has no error.
                size = max(abs(mean), 1e-9)
                rows.append((index, found.name, name, abs(formula - mean) / size, se / size))
    return pd.DataFrame(rows, columns=["experiment", "formula", "statistic", "error", "se"])


def random_experiments(seed, shapes=SHAPES, each=10):
    return [
        draw(shape, np.random.default_rng([seed, group, index]))
        for group, shape in enumerate(shapes)
        for index in range(each)
    ]


def report(family, seed, each, trials):
    """Counts of the experiments that show a statistic, and of the values that are off."""
    experiments = random_experiments(seed, FAMILIES[family], each)
    table = compare(experiments, trials)
    shown = table.statistic.value_counts()
    beyond = table.error > 0.06 + 2 * table.se
    print(
        f"{family}: {table.experiment.nunique()} of {len(experiments)} experiments show a value, "
        + ", ".join(f"{shown.get(name, 0)} {name}" for name in ("risk", "error_rate", "gen_error"))
        + f". Of {len(table)} values, {beyond.sum()} are off by over 6% + 2 standard errors."
    )
    # An exact formula also gives values that are all but 0, which no simulation pins down.
    limits = table[table.formula != "exact"].sort_values("error", ascending=False)
    print(f"  The median is off by {limits.error[limits.se > 1e-9].median():.1%}. The worst:")
    for row in limits.head(max(3, (limits.error > 0.05).sum())).itertuples():
        off = f"{row.error:.1%} ± {row.se:.1%}"
        print(f"  {row.statistic} by {off} in experiment {row.experiment}", flush=True)


def speed():
    base = jg.Experiment(jg.GaussianMixture(norm=1.5, d=100), jg.Logistic(nu=0.1), n=100, lam=4)
    wide = any_classes(base.data.replace(d=384), 2, np.random.default_rng(0))
    cells = {f"{rounds} rounds": base.set(rounds=rounds) for rounds in (1, 3, 10)}
    cells["3 rounds, shifted, with outliers"] = base.set(
        rounds=3, unlabeled_shift=0.1, outliers=0.2
    )
    cells["3 rounds, α = 500"] = base.set(rounds=3, alpha=500)
    cells["2 rounds, two covariances, d = 384"] = base.set(data=wide, rounds=2)
    for name, cell in cells.items():
        times = []
        for threshold in np.linspace(0, 2, 6):
            experiment = cell.set(threshold=threshold)
            start = time.process_time()
            jg.formulas.predict(experiment)
            times.append(time.process_time() - start)
        print(f"{name}: first {times[0]:.2f}, then {np.mean(times[1:]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["random", "speed"])
    parser.add_argument("families", nargs="*", default=FAMILIES, help=", ".join(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=10, help="experiments of each shape")
    parser.add_argument("--trials", type=int, default=1024)
    arguments = parser.parse_args()
    if arguments.part == "speed":
        speed()
    else:
        for family in arguments.families:
            report(family, arguments.seed, arguments.each, arguments.trials)
