"""The classifiers against scikit-learn's self-training, and how often the verdict is right.

python -m benchmarks.classifiers errors|verdicts|power [--tables main|others] [--seed 0]
"""

import argparse
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets, semi_supervised
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import data_folder
from jgibbs.cli.output import use_compilation_cache
from jgibbs.estimators import (
    EntropyMinClassifier,
    PNUClassifier,
    SelfTrainingClassifier,
    estimate_gain,
)

LABELS = (20, 50)
MOST_UNLABELED, MOST_TEST = 500, 2000

Tables = dict[str, tuple[np.ndarray, np.ndarray]]


class Split(NamedTuple):
    """Standardised training rows, whose `y` is −1 where it is hidden, and test rows."""

    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray


def main_tables() -> Tables:
    tables = {}
    for name in ("banana", "german", "magic", "waveform", "g50c", "phishing"):
        values = pd.read_csv(data_folder() / f"{name}.csv").to_numpy(float)
        tables[name] = values[:, :-1], (values[:, -1] > 0).astype(int)
    for name in ("breast_cancer", "wine", "digits"):
        tables[name] = getattr(datasets, f"load_{name}")(return_X_y=True)
    return tables


def other_tables() -> Tables:
    """Tables that played no part in choosing the defaults."""
    x, digit = datasets.load_digits(return_X_y=True)
    tables = {}
    for pair in ((5, 9), (1, 8), (2, 3)):
        rows = np.isin(digit, pair)
        tables["digits {} or {}".format(*pair)] = x[rows], digit[rows]
    tables["digits odd or even"] = x, digit % 2
    tables["digits 3 or not"] = x, (digit == 3).astype(int)
    x, progress = datasets.load_diabetes(return_X_y=True)
    tables["diabetes above median"] = x, (progress > np.median(progress)).astype(int)
    tables["moons"] = datasets.make_moons(3000, noise=0.25, random_state=0)
    tables["five blobs"] = datasets.make_blobs(3000, 30, centers=5, cluster_std=14, random_state=0)
    for name, share in (("generated 50/50", 0.5), ("generated 85/15", 0.85)):
        tables[name] = datasets.make_classification(
            3000, 30, n_informative=8, n_redundant=8, weights=[share], random_state=10
        )
    return tables


def draw_split(x: np.ndarray, y: np.ndarray, n: int, m: int, rng: np.random.Generator) -> Split:
    """Random labels. No classifier can start from one class, so such a draw is shuffled again."""
    order = rng.permutation(len(y))
    while len(set(y[order[:n]])) < 2:
        order = rng.permutation(len(y))
    train, test = order[: n + m], order[n + m :][:MOST_TEST]
    scaler = StandardScaler().fit(x[train])
    hidden = np.where(np.arange(n + m) < n, y[train], -1)
    return Split(scaler.transform(x[train]), hidden, scaler.transform(x[test]), y[test])


def each_split(tables: Tables, splits: int, seed: int) -> Iterator[tuple[int, str, Split]]:
    for n in LABELS:
        for number, (name, (x, y)) in enumerate(tables.items()):
            rng = np.random.default_rng([seed, n, number])
            for _ in range(splits):
                yield n, name, draw_split(x, y, n, min(MOST_UNLABELED, (len(y) - n) // 2), rng)


def errors(split: Split) -> dict[str, float]:
    """Each classifier's test error in percent."""
    x, y, test_x, test_y = split
    fitted = {
        "supervised": LogisticRegression().fit(x[y >= 0], y[y >= 0]),
        "scikit-learn": semi_supervised.SelfTrainingClassifier(LogisticRegression()).fit(x, y),
        "self-training": SelfTrainingClassifier(unlabeled=-1).fit(x, y),
        "entropy": EntropyMinClassifier(unlabeled=-1).fit(x, y),
    }
    if len(set(test_y)) == 2:
        fitted["pnu"] = PNUClassifier(unlabeled=-1).fit(x, y)
    return {name: 100 * np.mean(model.predict(test_x) != test_y) for name, model in fitted.items()}


def verdicts(split: Split) -> dict[str, float]:
    """Each interval's ends, and the gain on the test rows."""
    x, y, test_x, test_y = split
    verdict = estimate_gain(SelfTrainingClassifier(unlabeled=-1), x, y)
    losses = []
    for eta in (0, None):
        model = SelfTrainingClassifier(eta=eta, unlabeled=-1).fit(x, y)
        # A class that no label shows has an infinite log-loss under both, and is left out of it.
        log_p = model.predict_log_proba(test_x)[test_y[:, None] == model.classes_]
        losses.append(np.array([1 - model.score(test_x, test_y), -log_p.mean()]))
    return {
        f"{name} {part}": value
        for name, truth in zip(("error", "log_loss"), losses[0] - losses[1], strict=True)
        for gain in [getattr(verdict, name)]
        for part, value in (("low", gain.low), ("high", gain.high), ("truth", truth))
    }


def with_error(values: pd.Series) -> str:
    return f"{values.mean():.2f} ± {values.sem():.2f}"


def show_errors(frame: pd.DataFrame) -> None:
    print(frame.groupby("table", sort=False).mean().round(1).to_string())
    summary = {
        name: {
            "error": with_error(error),
            "less supervised": with_error(error - frame["supervised"]),
            "less scikit-learn": with_error(error - frame["scikit-learn"]),
            "% over a point worse than supervised": with_error(
                100.0 * (error - frame["supervised"] > 1)[error.notna()]
            ),
        }
        for name, error in frame.drop(columns="table").items()
    }
    print(pd.DataFrame(summary).T.to_string())


def show_verdicts(frame: pd.DataFrame) -> None:
    for name in ("error", "log_loss"):
        low, high, truth = (frame[f"{name} {part}"] for part in ("low", "high", "truth"))
        helps, hurts = low > 0, high < 0
        wrong = (helps & (truth < 0)) | (hurts & (truth > 0))
        print(
            f"{name}: test-set gain × 100 {with_error(100 * truth)}; of "
            f"{len(frame)} splits, help {helps.sum()}, hurt {hurts.sum()}, wrong sign "
            f"{wrong.sum()}; cannot tell {with_error(100.0 * ~(helps | hurts))}%; "
            f"covered {with_error(100.0 * truth.between(low, high))}%"
        )


def wide_gaussians(splits: int, seed: int) -> Iterator[tuple[int, str, Split]]:
    """Five Gaussians in so many dimensions that 100 labels find their means only roughly."""
    labels, unlabeled, features, classes, radius = 100, 2000, 250, 5, 3.1
    rng = np.random.default_rng(seed)
    for _ in range(splits):
        means = radius * np.linalg.qr(rng.normal(size=(features, classes))).Q.T
        y = rng.integers(classes, size=labels + unlabeled + MOST_TEST)
        x = means[y] + rng.normal(size=(len(y), features))
        yield labels, "wide Gaussians", draw_split(x, y, labels, unlabeled, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["errors", "verdicts", "power"])
    parser.add_argument("--tables", choices=["main", "others"], default="main")
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    use_compilation_cache()
    if options.measure == "power":
        splits = wide_gaussians(options.splits, options.seed)
    else:
        tables = main_tables() if options.tables == "main" else other_tables()
        splits = each_split(tables, options.splits, options.seed)
    measure: Callable[[Split], dict[str, float]] = verdicts
    show = show_verdicts
    if options.measure == "errors":
        measure, show = errors, show_errors
    frame = pd.DataFrame([{"n": n, "table": name, **measure(split)} for n, name, split in splits])
    for n, part in frame.groupby("n"):
        print(f"\n{n} labels")
        show(part.drop(columns="n"))


if __name__ == "__main__":
    main()
