"""The formula, a simulation of a table's Gaussian twin, and the table itself, side by side.

Each two-class table gets 100 labels, 400 unlabeled rows, ν = d/300 and two rounds. The error rates
are compared at T = 0.5. Then the threshold that is best by the formula is tried on the table.

    python -m benchmarks.twins [TABLE ...]
"""

import argparse

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

import jgibbs as jg
from benchmarks.common import data_folder
from benchmarks.tables import OWN, load

ARCHIVES = {"sst2": "embeddings/sst2.npz", "mnist01": "mnist01.npz"}
GRID = [0, 0.25, 0.5, 1, 1.5, 2]
LABELED, UNLABELED, ROUNDS, THRESHOLD = 100, 400, 2, 0.5


def read(name):
    if name not in ARCHIVES:
        return jg.Table(*load(name))
    archive = np.load(data_folder() / ARCHIVES[name])
    return jg.Table(archive["x"], archive["y"])


def compare(name, trials):
    """Error rates in percent. `regret` is the tuned threshold's less that of the grid's best."""
    table = read(name)
    twin = table.gaussian()
    d, lam = twin.noisy_features, min(UNLABELED, len(table.y) - 2 * LABELED) / LABELED
    classes = twin.mean, twin.covariance

    def formula(threshold):
        options = {"class_prior": twin.class_prior, "rounds": ROUNDS, "intercept": True}
        fit = jg.theory.proportional_mixture(LABELED, lam, *classes, d / 300, threshold, **options)
        return float(fit.error_rate)

    def simulate(data, thresholds):
        model, method = jg.Logistic(nu=d / 300), jg.PseudoLabel(rounds=ROUNDS)
        experiment = jg.Experiment(data, model, method, n=LABELED, lam=lam)
        cells = [experiment.set(threshold=threshold) for threshold in thresholds]
        found = [jg.estimate(cell, jax.random.key(0), trials, "error_rate") for cell in cells]
        return 100 * np.array([one["error_rate"] for one in found])

    tuned = minimize_scalar(formula, bounds=(GRID[0], GRID[-1]), options={"xatol": 0.1}).x
    *grid, at_tuned = simulate(table, [*GRID, tuned])
    row = {"name": name, "d": d, "formula": 100 * formula(THRESHOLD)}
    row["twin"], row["twin_se"] = simulate(twin, [THRESHOLD])[0]
    row["table"], row["table_se"] = grid[GRID.index(THRESHOLD)]
    return row | {"tuned": tuned, "regret": at_tuned[0] - min(mean for mean, _ in grid)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="*", default=[*OWN, *ARCHIVES])
    parser.add_argument("--trials", type=int, default=128)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    rows = []
    for name in arguments.tables:
        rows.append(compare(name, arguments.trials))
        print(rows[-1], flush=True)
    found = pd.DataFrame(rows)
    print(found.to_string(index=False, float_format="{:.2f}".format))
    print(f"median gap to the table {(found.formula - found.table).abs().median():.2f} points")
    print(f"mean regret {found.regret.mean():.2f} points")
