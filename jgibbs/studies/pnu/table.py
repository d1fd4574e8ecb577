"""The benchmark table. `published.csv` holds Table 2 of Sakai et al. (2017)'s supplement."""

from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from jgibbs import pnu
from jgibbs.methods.pnu import Blend
from jgibbs.pnu.closed_form import minimisers
from jgibbs.pnu.inputs import Samples
from jgibbs.pnu.selection import bases
from jgibbs.simulation import Estimate
from jgibbs.studies.pnu.datasets import Dataset, load_datasets
from jgibbs.studies.pnu.entropy import entropy_minimisers
from jgibbs.studies.pnu.figures import table_figure
from jgibbs.studies.report import Report

METHODS = ("pnu", "punu", "pn", "entropy")

# Each pair of sizes is (negative, positive).
_LABELED = {10: (3, 7), 50: (15, 35)}
_UNLABELED, _VALIDATION, _TEST = (150, 150), (10, 10), (1000, 1000)
_PRIOR = 0.5
_ENTROPY_WEIGHTS = np.array([0.1, 1.0])
_BLENDS = Blend(*np.hstack([Blend.pnu(pnu.MIXES), Blend.punu(pnu.GAMMAS)]))


def pnu_table(*, seed: int = 0, trials: int | None = None, data: Path | None = None) -> Report:
    """Test errors of PNU, PUNU, PN and entropy minimisation, beside the published ones.

    Each trial has 10 or 50 labeled rows, 70% of them positive, and 300 unlabeled rows, half of
    them positive. Every method picks its settings on the same 20 extra labeled rows.

    Args:
        seed: the source of all randomness.
        trials: by default 50.
        data: a folder of CSV files with a `label` column. By default, bundled and generated sets.
    """
    trials = 50 if trials is None else trials
    needed = np.sum([_LABELED[50], _UNLABELED, _VALIDATION], axis=0)
    rows = []
    for dataset in load_datasets(data, tuple(needed)):
        for n in _LABELED:
            errors = np.transpose([_trial(dataset, n, rng) for rng in dataset.trials(trials, seed)])
            for method, values in zip(METHODS, errors, strict=True):
                paired = values - errors[METHODS.index("pn")]
                rows.append((dataset.name, n, method, *Estimate.of(values), *Estimate.of(paired)))
    keys = ["dataset", "n", "method"]
    table = pd.DataFrame(
        rows, columns=[*keys, "error_rate", "error_rate_se", "minus_pn", "minus_pn_se"]
    )
    known = table[keys].assign(dataset=table["dataset"].str.lower()).merge(published(), how="left")
    table.insert(5, "error_rate_published", known["error_rate"])
    table["trials"] = trials
    return Report(table, table_figure(table))


def published() -> pd.DataFrame:
    """The paper's error rates as fractions, by `dataset`, `n` and `method`."""
    with resources.files(__package__).joinpath("published.csv").open() as file:
        percent = pd.read_csv(file).melt(["dataset", "n"], None, "method", "error_rate")
    return percent.assign(error_rate=(percent["error_rate"] / 100).round(3))


def _trial(dataset: Dataset, n: int, rng: np.random.Generator) -> list[float]:
    """Each method's balanced test error."""
    labeled, pool, validation, test = dataset.split(
        rng, _LABELED[n], _UNLABELED, _VALIDATION, _TEST
    )
    samples = Samples(labeled[0], labeled[1], np.concatenate(pool))
    candidates = bases(samples, "gaussian", pnu.RELATIVE_WIDTHS, sum(map(len, samples)), seed=0)
    squared = np.stack([minimisers(b, samples, _PRIOR, _BLENDS, pnu.RIDGES) for b in candidates])
    entropy = [
        entropy_minimisers(b, samples, _PRIOR, _ENTROPY_WEIGHTS, pnu.RIDGES) for b in candidates
    ]
    mixed, punu = np.split(squared, [len(pnu.MIXES)], axis=1)
    held_out = [np.stack([basis(x).T for basis in candidates])[:, None] for x in validation]
    errors = []
    for w in (mixed, punu, mixed[:, pnu.MIXES == 0], np.stack(entropy)):
        # A tie goes to the first in ascending order of blend, ridge and width.
        scores = np.moveaxis(_error(*(w @ features for features in held_out)), 0, -1).round(12)
        blend, ridge, width = np.unravel_index(scores.argmin(), scores.shape)
        classifier = pnu.Classifier(candidates[width], w[width, blend, ridge])
        errors.append(float(_error(*map(classifier.decision_function, test))))
    return errors


def _error(negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    return pnu.risk(positive, negative, [], class_prior=_PRIOR, mix=0)
