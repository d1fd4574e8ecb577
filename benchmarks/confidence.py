"""`confidence="auto"` against the best fixed confidence in hindsight, and what it costs.

python -m benchmarks.confidence [--labeler hard|default] [--rounds 3] [--tables held-out|design]
    [--splits 10] [--seed 0]

The fixed confidence is the one with the least test error over all the tables, for each number of
labels. Errors are in points, and times are CPU time once compiled.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.classifiers import Record, losses, summary
from benchmarks.common import timed
from benchmarks.tables import TABLES, each_split
from jgibbs.estimators import GibbsEnsembleClassifier, SelfTrainingClassifier

# From every row to none.
FIXED = [0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1]


def measure(names: list[str], splits: int, seed: int, **rule: Any) -> Iterator[Record]:
    for name, n, (x, y, _, test_x, test_y) in each_split(names, [20, 100], splits, seed):
        record: dict[Any, Any] = {"table": name, "labels": n}
        classes, seconds = len(set(y[:n])), []
        for confidence in FIXED:
            threshold = np.full((1, classes), logit(max(confidence, 1 / classes)))
            fit = timed(SelfTrainingClassifier(threshold=threshold, unlabeled=-1, **rule).fit, x, y)
            record[confidence] = losses(fit.value, test_x, test_y)[0]
            seconds.append(fit.cpu)
        auto = timed(SelfTrainingClassifier(confidence="auto", unlabeled=-1, **rule).fit, x, y)
        ensemble = GibbsEnsembleClassifier(unlabeled=-1).fit(x, y)
        yield record | {
            "auto": losses(auto.value, test_x, test_y)[0],
            "ensemble": losses(ensemble, test_x, test_y)[0],
            "advised": auto.value.choice_.ensemble_is_better,
            "auto seconds": auto.cpu,
            "fixed seconds": np.median(seconds),  # the first may have compiled
        }


def report(frame: pd.DataFrame) -> None:
    best = frame.groupby("labels")[FIXED].mean().idxmin(axis=1)
    print(f"The best fixed confidence, by the number of labels: {best.to_dict()}")
    fixed = frame.apply(lambda row: row[best[row["labels"]]], axis=1)
    gaps = pd.DataFrame(
        {
            "table": frame["table"] + frame["labels"].astype(str),
            "labels": frame["labels"],
            "auto less the best fixed": frame["auto"] - fixed,
            "auto less no threshold": frame["auto"] - frame[0],
            "ensemble less auto": frame["ensemble"] - frame["auto"],
        }
    )
    by_labels = {f"{n} labels": summary(part) for n, part in gaps.groupby("labels")}
    print(pd.DataFrame(by_labels | {"both": summary(gaps)}).to_string())
    for advised, gap in gaps["ensemble less auto"].groupby(frame["advised"]):
        print(
            f"With ensemble_is_better = {advised}, the ensemble erred less in {(gap < 0).sum()} of "
            f"{len(gap)} splits, and its error less auto's was {gap.mean():.2f} ± {gap.sem():.2f}"
        )
    seconds = frame.groupby("table")[["auto seconds", "fixed seconds"]].sum()
    cost, total = seconds["auto seconds"] / seconds["fixed seconds"], seconds.sum()
    print(
        f"It costs {total['auto seconds'] / total['fixed seconds']:.1f} fits in all, and from "
        f"{cost.min():.1f} on {cost.idxmin()} to {cost.max():.1f} on {cost.idxmax()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labeler", default="hard")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", choices=TABLES, default="held-out")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    labeler = None if options.labeler == "default" else options.labeler
    rule = {"labeler": labeler, "rounds": options.rounds}
    report(pd.DataFrame(measure(TABLES[options.tables], options.splits, options.seed, **rule)))


if __name__ == "__main__":
    main()
