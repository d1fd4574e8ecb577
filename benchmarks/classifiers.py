"""The classifiers against scikit-learn's, and whether their reports and advice can be trusted.

python -m benchmarks.classifiers accuracy|linear|text|encoder|embeddings|next|prior|positives|
    suspects [--tables held-out|design] [--splits 10] [--seed 0]

The members and their settings were chosen on the design tables. The log-loss counts a probability
as at least 0.001, and leaves out the classes that have no label.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn import semi_supervised
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import data_folder
from benchmarks.tables import TABLES, Split, draw_split, each_split, load
from jgibbs import estimators
from jgibbs.estimators import GibbsEnsembleClassifier, label_next
from jgibbs.estimators.report.positives import judge_positives
from jgibbs.tables import read_table

# Extra trees often give a class no chance at all, which would make their log-loss infinite.
LEAST_PROBABILITY = 1e-3

EMBEDDINGS = ["agnews", "banking20", "clinc20", "scene15", "sst2"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Record = dict[str, Any]


def losses(model: Any, x: Any, y: np.ndarray) -> tuple[float, float]:
    """The error in percent, and the log-loss of the rows whose class has a label."""
    p = model.predict_proba(x)
    own = p[y[:, None] == model.classes_].clip(min=LEAST_PROBABILITY)
    return 100 * np.mean(model.classes_[p.argmax(axis=1)] != y), -np.log(own).mean()


def standardised(split: Split) -> Split:
    scale = StandardScaler().fit(split.x).transform
    return split._replace(x=scale(split.x), test_x=scale(split.test_x))


def covered(low: float, high: float, percent: float) -> float:
    return 100.0 * (low <= percent / 100 <= high)


def accuracy(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    for name, n, split in each_split(names, [20, 100], splits, seed):
        x, y, _, test_x, test_y = split
        model = GibbsEnsembleClassifier(unlabeled=-1).fit(x, y)
        verdict, (error, loss) = model.verdict(), losses(model, test_x, test_y)
        alone = losses(GibbsEnsembleClassifier().fit(x[:n], y[:n]), test_x, test_y)
        p, seen = model.predict_proba(test_x), np.isin(test_y, model.classes_)
        right = model.classes_[p.argmax(axis=1)] == test_y
        record = {"table": name, "labels": n, "error": error, "log-loss": loss}
        z = standardised(split)
        for peer, rival in [
            ("trees", ExtraTreesClassifier(random_state=0)),
            ("logistic", LogisticRegression()),
        ]:
            peer_error, peer_loss = losses(rival.fit(z.x[:n], y[:n]), z.test_x, test_y)
            record |= {f"error of {peer}": peer_error, f"error less {peer}": error - peer_error}
            record |= {f"log-loss of {peer}": peer_loss, f"log-loss less {peer}": loss - peer_loss}
        record |= {
            "confidence less accuracy": 100 * np.mean((p.max(axis=1) - right)[seen]),
            "expected less test error": 100 * verdict.expected_error.estimate - error,
            "% error covered": covered(*verdict.expected_error[1:], error),
            "gain from unlabeled rows": alone[0] - error,
        }
        if gain := verdict.error:
            record["% gain covered"] = covered(gain.low, gain.high, alone[0] - error)
            record["% cannot tell"] = 100.0 * (gain.verdict == "cannot tell")
        yield record


def linear(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """The other methods of `jgibbs fit`, beside logistic regression."""
    for name, n, split in each_split(names, [20], splits, seed):
        x, y, _, test_x, test_y = standardised(split)
        models = {
            "scikit-learn's self-training": semi_supervised.SelfTrainingClassifier(
                LogisticRegression()
            ),
            "self-training": estimators.SelfTrainingClassifier(unlabeled=-1),
            "entropy": estimators.EntropyMinClassifier(unlabeled=-1),
        }
        if len(set(test_y)) == 2:
            models["pnu"] = estimators.PNUClassifier(unlabeled=-1)
        errors = {k: losses(model.fit(x, y), test_x, test_y)[0] for k, model in models.items()}
        supervised = losses(LogisticRegression().fit(x[:n], y[:n]), test_x, test_y)[0]
        interval = estimators.evaluate(models["self-training"], x, y).expected_error
        yield {
            "table": name,
            "labels": n,
            **{f"{method} less logistic": error - supervised for method, error in errors.items()},
            "% self-training's error covered": covered(*interval[1:], errors["self-training"]),
        }


def text(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """Banking77's ten largest intents (Casanueva et al., 2020)."""
    table, rng = pd.read_csv(data_folder() / "extra" / "text.csv"), np.random.default_rng(seed)
    for _ in range(splits):
        x, y, _, test_x, test_y = draw_split(
            table["text"].to_numpy(), pd.factorize(table["label"])[0], 50, rng
        )
        model = GibbsEnsembleClassifier(unlabeled=-1).fit(pd.DataFrame({"text": x}), y)
        error = losses(model, pd.DataFrame({"text": test_x}), test_y)[0]
        record, words = {"table": "text", "labels": 50, "error": error}, TfidfVectorizer().fit(x)
        for peer, settings in {
            "default": {},
            "tuned": {"C": 100, "class_weight": "balanced"},
        }.items():
            rival = LogisticRegression(**settings).fit(words.transform(x[:50]), y[:50])
            peer_error = losses(rival, words.transform(test_x), test_y)[0]
            record |= {f"error of {peer}": peer_error, f"error less {peer}": error - peer_error}
        yield record


def encoder(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """What `jgibbs fit` does with 100 random labels on 20 of Banking77's intents."""
    path, rng = data_folder() / "embeddings" / "banking20.csv", np.random.default_rng(seed)
    tables = {"words": read_table(path), "the encoder": read_table(path, encoder=ENCODER)}
    truth = tables["words"].class_index
    for _ in range(splits):
        hidden = rng.permutation(len(truth)) >= 100
        record: Record = {"table": "banking20", "labels": 100}
        for name, table in tables.items():
            model = GibbsEnsembleClassifier(unlabeled=-1).fit(table, np.where(hidden, -1, truth))
            predicted = model.predict(table.features[hidden])
            record[f"error with {name}"] = 100 * np.mean(predicted != truth[hidden])
        yield record


def unit(x: np.ndarray) -> np.ndarray:
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def soft_k_means(x: np.ndarray, one_hot: np.ndarray, test: np.ndarray) -> Iterator[tuple]:
    """By cosines, from the labeled means. It gives each setting, and the test rows' scores."""
    labeled, pool = np.split(x, [len(one_hot)])
    for sharpness in (10, 20, 40):
        centres = sums = one_hot.T @ labeled
        for rounds in range(1, 11):
            centres = sums + softmax(sharpness * pool @ unit(centres).T, axis=1).T @ pool
            if rounds in (1, 2, 3, 5, 10):
                yield (sharpness, rounds), test @ unit(centres).T


def label_spreading(x: np.ndarray, one_hot: np.ndarray, test: np.ndarray) -> Iterator[tuple]:
    """Zhou et al. (2004), on a symmetric graph. A test row takes its neighbours' mean."""
    nearest, of_test = np.argsort(-x @ x.T)[:, 1:], np.argsort(-test @ x.T)
    start = np.r_[one_hot, np.zeros((len(x) - len(one_hot), one_hot.shape[1]))]
    for count in (7, 15, 30):
        edges = np.repeat(np.arange(len(x)), count), nearest[:, :count].ravel()
        graph = sparse.csr_array((np.ones(len(x) * count), edges), (len(x), len(x)))
        graph = graph + graph.T
        root = sparse.diags_array(graph.sum(axis=1) ** -0.5)
        graph = root @ graph @ root
        for alpha in (0.2, 0.5, 0.8, 0.95):
            spread = start
            for _ in range(30):
                spread = alpha * (graph @ spread) + (1 - alpha) * start
            spread = spread / (spread.sum(axis=1, keepdims=True) + 1e-300)
            yield (count, alpha), spread[of_test[:, :count]].mean(axis=1)


def embeddings(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """So many labels of each class, and 500 unlabeled rows.

    For each number of labels, a rival gets the setting that errs least on these very test rows.
    """
    for labels in (2, 5, 10):
        records, rivals = zip(*_on_embeddings(labels, splits, seed), strict=True)
        frame, errors = pd.DataFrame(records), pd.DataFrame(rivals)
        for rival in ("soft_k_means", "label_spreading"):
            best = errors[errors.filter(like=rival).mean().idxmin()]
            frame[f"error of {rival}"], frame[f"error less {rival}"] = best, frame["error"] - best
        yield from frame.to_dict("records")


def _on_embeddings(labels: int, splits: int, seed: int) -> Iterator[tuple[Record, Record]]:
    """The ensemble's record, and the rivals' errors at each of their settings."""
    rng = np.random.default_rng([seed, labels])
    for name in EMBEDDINGS:
        table = read_table(data_folder() / "embeddings" / f"{name}.npz")
        x, y = table.features, table.class_index
        for _ in range(splits):
            order = rng.permutation(len(y))
            labeled = np.concatenate([order[y[order] == k][:labels] for k in np.unique(y)])
            pool, test, _ = np.split(order[~np.isin(order, labeled)], [500, 1500])
            p = (
                GibbsEnsembleClassifier()
                .fit(x[labeled], y[labeled], x[pool])
                .predict_proba(x[test])
            )
            right = p.argmax(axis=1) == y[test]
            record = {"table": name, "labels": labels, "error": 100 * np.mean(~right)}
            record["overconfidence"] = 100 * np.mean(p.max(axis=1) - right)
            train, one_hot, errors = x[np.r_[labeled, pool]], np.eye(y.max() + 1)[y[labeled]], {}
            for centred, rival in product((False, True), (soft_k_means, label_spreading)):
                rows, test_rows = (unit(z - centred * train.mean(axis=0)) for z in (train, x[test]))
                for setting, scores in rival(rows, one_hot, test_rows):
                    wrong = scores.argmax(axis=1) != y[test]
                    errors[f"{rival.__name__} {centred} {setting}"] = 100 * wrong.mean()
            yield record, errors


def next_rows(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """From 20 labels, 30 more: ten at a time as advised, or at random."""
    for name, n, (x, y, truth, test_x, test_y) in each_split(names, [20], splits, seed):
        model = GibbsEnsembleClassifier(unlabeled=-1)
        at_random = losses(
            model.fit(x, np.where(np.arange(len(y)) < 50, truth, -1)), test_x, test_y
        )[0]
        for _ in range(3):
            rows = label_next(model.fit(x, y), x, y, 10)
            y[rows] = truth[rows]
        error = losses(model.fit(x, y), test_x, test_y)[0]
        yield {
            "table": name,
            "labels": n + 30,
            "error less random": error - at_random,
            "expected less test error": 100 * model.verdict().expected_error.estimate - error,
        }


def by_class(
    names: list[str], labels: tuple[int, int], share: float, splits: int, seed: int
) -> Iterator[tuple[str, Split]]:
    """Two-class tables with so many labels of each class, and 400 other rows of a given share."""
    rng, sizes = np.random.default_rng(seed), (round(200 * (1 - share)), round(200 * share))
    for name in names:
        x, y = load(name)
        if y.max() > 1 or (np.bincount(y) < np.add(labels, 2 * np.array(sizes))).any():
            continue
        for _ in range(splits):
            parts = [
                np.split(rng.permutation(np.flatnonzero(y == k)), np.cumsum([n, size, size]))[:3]
                for k, (n, size) in enumerate(zip(labels, sizes, strict=True))
            ]
            labeled, pool, test = map(np.concatenate, zip(*parts, strict=True))
            train = np.r_[labeled, pool]
            hidden = np.where(np.arange(len(train)) < len(labeled), y[train], -1)
            yield name, Split(x[train], hidden, y[train], x[test], y[test])


def prior(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """As many labels of each class, from a table with 5% positives."""
    for n in (5, 20):
        for name, (x, y, _, test_x, test_y) in by_class(names, (n, n), 0.05, splits, seed):
            record: Record = {"table": name, "labels": 2 * n}
            for given in ("labeled", "auto", "estimate", 0.05):
                model = GibbsEnsembleClassifier(class_prior=given, unlabeled=-1).fit(x, y)
                record[f"error with {given}"] = losses(model, test_x, test_y)[0]
            yield record


def positives(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """Labels of one class only, which is 30% of the other rows."""
    for name, (x, y, _, test_x, test_y) in by_class(names, (0, 50), 0.3, splits, seed):
        record: Record = {"table": name, "labels": 50}
        for source, given in {"given": 0.3, "estimated": None}.items():
            model = estimators.PNUClassifier(class_prior=given, unlabeled=-1).fit(x, y)
            error = losses(model, test_x, test_y)[0]
            interval = judge_positives(model, x, y > 0, "1", seed).expected_error
            record |= {
                f"error, {source}": error,
                f"% covered, {source}": covered(*interval[1:], error),
            }
        yield record


def suspects(names: list[str], splits: int, seed: int) -> Iterator[Record]:
    """Five of 100 labels are replaced by another class."""
    rng = np.random.default_rng(seed)
    for name, n, (x, y, truth, _, _) in each_split(names, [100], splits, seed):
        y[:5] = [rng.choice(np.setdiff1d(truth, label)) for label in y[:5]]
        named = GibbsEnsembleClassifier(unlabeled=-1).fit(x, y).verdict().suspects
        found = sum(suspect.row < 5 for suspect in named)
        yield {
            "table": name,
            "labels": n,
            "wrong labels named": found,
            "others named": len(named) - found,
        }


MEASURES = {
    "accuracy": accuracy,
    "linear": linear,
    "text": text,
    "encoder": encoder,
    "embeddings": embeddings,
    "next": next_rows,
    "prior": prior,
    "positives": positives,
    "suspects": suspects,
}


def summary(frame: pd.DataFrame) -> pd.Series:
    """Means with their standard errors, for these tables: only the splits count as random."""
    tables = frame.drop(columns="labels").groupby("table")
    errors = (tables.sem() ** 2).sum() ** 0.5 / tables.mean().count()
    return tables.mean().mean().combine(errors, lambda mean, error: f"{mean:.3f} ± {error:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("--tables", choices=TABLES, default="held-out")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    frame = pd.DataFrame(
        MEASURES[options.measure](TABLES[options.tables], options.splits, options.seed)
    )
    for n, part in frame.groupby("labels"):
        print(f"\n{n} labels, {part['table'].nunique()} tables")
        by_table = part.set_index("table").filter(regex="^error|^% error|^over").groupby("table")
        if options.measure in ("accuracy", "embeddings"):
            print(
                by_table.mean()
                .round(1)
                .astype(str)
                .add(" ± " + by_table.sem().round(1).astype(str))
                .to_string()
            )
        print(summary(part).to_string())


if __name__ == "__main__":
    main()
