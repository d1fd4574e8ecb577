"""From a partly labeled table to a model, its report, and the files of `jgibbs fit`."""

import dataclasses
import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from jgibbs import estimators
from jgibbs.errors import InputError, check_seed
from jgibbs.estimators import saving
from jgibbs.estimators.ensemble import priors
from jgibbs.estimators.ensemble.classifier import GibbsEnsembleClassifier
from jgibbs.estimators.labels import Labels, guess_marker
from jgibbs.estimators.report.evaluation import evaluate
from jgibbs.estimators.report.next_labels import choose_rows
from jgibbs.estimators.report.positives import PositivesVerdict, judge_positives
from jgibbs.estimators.report.threshold import ThresholdChoice
from jgibbs.estimators.report.verdict import Verdict
from jgibbs.estimators.saving import SavedModel
from jgibbs.estimators.tabular import NoUnlabeledRowsWarning, TableClassifier
from jgibbs.files import atomic, replacing
from jgibbs.tables import FeatureTable, LabeledTable, write_csv
from jgibbs.tables.spelling import counted, listing, name_key, quote

PREDICTIONS, VERDICT = "predictions.csv", "verdict.json"
LABEL_NEXT, SUSPECTS = "label_next.csv", "suspect_labels.csv"
DATA = saving.data_path(Path(saving.FILE_NAME)).name
FILES = (PREDICTIONS, saving.FILE_NAME, DATA, VERDICT, LABEL_NEXT, SUSPECTS)

# Each method's classifier, and the parameters that it fixes. Only the first does without JAX.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "ensemble": ("GibbsEnsembleClassifier", {}),
    "self-training": ("SelfTrainingClassifier", {}),
    "pseudo-label": ("SelfTrainingClassifier", {}),
    "entropy": ("EntropyMinClassifier", {}),
    "pnu": ("PNUClassifier", {}),
    "supervised": ("EntropyMinClassifier", {"eta": 0}),
}
MOST_CLASSES = 100
_MOST_FRACTIONAL_CLASSES = 10
_ROWS_TO_LABEL = 30
_LEAST_POSITIVES, _LEAST_UNLABELED = 5, 20


def classifier_for(method: str) -> TableClassifier:
    """A method's classifier, for labels that are positions among the classes, or −1."""
    if method not in METHODS:
        raise InputError(f"--method must be one of {', '.join(METHODS)}, not {method!r}")
    name, fixed = METHODS[method]
    return getattr(estimators, name)(unlabeled=-1, **fixed)


def settings_of(method: str) -> dict[str, Any]:
    """The parameters that a user may give it, with their defaults."""
    parameters = classifier_for(method).get_params()
    taken = {"unlabeled", "encoder", "random_state", *METHODS[method][1]}
    return {k: v for k, v in parameters.items() if k not in taken}


@dataclasses.dataclass(frozen=True, eq=False)
class TableFit:
    """A classifier that was fitted to a table, and what it says of the table's rows. Print it.

    Attributes:
        labels: the table's labels, less the marker of unlabeled rows.
        probabilities: each row's probability of each of the model's classes.
        label_next: the positions of the rows most worth labeling, the best first.
    """

    table: LabeledTable
    labels: Labels
    method: str
    classifier: Any
    model: SavedModel
    probabilities: np.ndarray
    verdict: Verdict | PositivesVerdict
    label_next: np.ndarray

    def save(self, folder: Path) -> list[str]:
        """Write all the files or none, and return their names."""
        table, suspects = self.table, self._suspects
        with replacing(folder, saving.saved_data(folder / saving.FILE_NAME)) as new:
            self.model.save(new / saving.FILE_NAME)
            write_predictions(table, self.model.classes, self.probabilities, new / PREDICTIONS)
            with atomic(new / VERDICT) as partial:
                partial.write_text(json.dumps(self.verdict.to_dict(), indent=2) + "\n")
            chances = self.probabilities[self.label_next]
            guesses = np.array(self.model.classes, object)[chances.argmax(axis=1)]
            advice = zip(self.label_next, guesses, chances.max(axis=1), strict=True)
            _write_rows(table, list(advice), new / LABEL_NEXT)
            _write_rows(table, list(suspects), new / SUSPECTS)
            return [name for name in FILES if (new / name).exists()]

    def __str__(self) -> str:
        predicted = count_predictions(self.model.classes, self.probabilities)
        parts = *self._choices(), predicted, *self._notes(), str(self.verdict), *self._advice()
        return "\n".join(parts)

    @property
    def choice(self) -> ThresholdChoice | None:
        """How the threshold was chosen, if the classifier chose one."""
        choice = getattr(self.classifier, "choice_", None)
        return None if choice is None else choice.named(self.model.classes)

    @property
    def _suspects(self) -> tuple:
        return self.verdict.suspects if isinstance(self.verdict, Verdict) else ()

    def _choices(self) -> Iterator[str]:
        if len(self.labels.classes) < len(self.table.classes):
            yield (
                "No label is empty, so -1 is read as unlabeled. Pass --unlabeled '' if it is a "
                "class."
            )
        if len(self.labels.classes) == 1:
            name = quote(self.labels.classes[0])
            yield f"Only {name} is labeled, so the unlabeled rows count as a mix of it and others."
        if self.method != "ensemble":
            yield f"Method: {self.method}."

    def _notes(self) -> Iterator[str]:
        table, classifier = self.table, self.classifier
        if len(wild := classifier.wild_cells_):
            names = table.feature_encoding.feature_names
            cells = [
                f"{table.features[i, j]:g} (row {table.row_numbers[i]}, {quote(names[j])})"
                for i, j in wild[:3]
            ]
            yield (
                f"{counted(len(wild), 'wild cell')}, such as {listing(cells)}, counted as less "
                "extreme in the fit. Check for typos and totals."
            )
        if self.choice is not None:
            yield str(self.choice)
        elif classifier.n_unlabeled_ and hasattr(classifier, "labeled_iter_"):
            kept = (classifier.labeled_iter_ > 0).sum()
            yield f"Pseudo-labeled {kept:,} of {classifier.n_unlabeled_:,} unlabeled rows."
        if classifier.n_unlabeled_ and isinstance(classifier, GibbsEnsembleClassifier):
            yield from _class_shares(classifier, self.model.classes)

    def _advice(self) -> Iterator[str]:
        if self.labels.known.all():
            yield "If one of the labels marks unlabeled rows, name it with --unlabeled."
        else:
            yield (
                f"The rows most worth labeling next are in {LABEL_NEXT}, the best first. They are "
                "hard ones, so a report that includes them overstates the error."
            )
        gain = self.verdict.error if isinstance(self.verdict, Verdict) else None
        if gain and gain.verdict == "hurt" and self.method != "ensemble":
            yield "For a classifier that leaves the unlabeled rows out, pass --method supervised."
        if self._suspects:
            yield f"The label looks wrong in {counted(len(self._suspects), 'row')}: see {SUSPECTS}."


def labels_of(table: LabeledTable, guess: bool) -> Labels:
    """With `guess`, −1 may mark the unlabeled rows."""
    labels = Labels(np.array(table.classes, object), table.class_index)
    return guess_marker(labels, "--unlabeled ", "''") if guess else labels


def checked_labels(table: LabeledTable, guess: bool) -> Labels:
    """The table's labels, if they are classes."""
    labels = labels_of(table, guess)
    column, names = quote(table.label_column), [quote(name) for name in labels.classes]
    if not names:
        raise InputError(f"the column {column} holds no labels. Label rows of at least two classes")
    holds = f"the column {column} holds {len(names):,} different values ({listing(names, 3)})"
    keys = labels.keys  # of codes such as 3.1 and 3.10, two are equal
    fractional = len(set(keys)) == len(keys) and any(
        not isinstance(k, str) and k != int(k) for k in keys
    )
    never_repeat = len(names) > MOST_CLASSES and labels.counts.mean() < 2
    if never_repeat or (fractional and len(names) > _MOST_FRACTIONAL_CLASSES):
        raise InputError(
            f"{holds}, which look like measurements or IDs. Name a column of classes with --label"
        )
    if len(names) > MOST_CLASSES:
        raise InputError(f"{holds}, and the limit is {MOST_CLASSES} classes. Merge or drop some")
    lone = [name for name, count in zip(names, labels.counts, strict=True) if count == 1]
    if lone and len(names) > 1:
        warnings.warn(
            f"only one row is labeled {listing(lone)}. It is learned as a class, but cannot be "
            "held out for the verdict. Check the spelling",
            stacklevel=2,
        )
    return labels


def chosen_method(method: str | None, settings: Mapping[str, Any], labels: Labels) -> str:
    """The method, once it is known to take these settings.

    By default it is PNU for one labeled class. Otherwise it is the ensemble if that takes them,
    and self-training if not.
    """
    if method is None:
        usual = "ensemble" if settings.keys() <= settings_of("ensemble").keys() else "self-training"
        method = "pnu" if len(labels.classes) == 1 else usual
    if extra := sorted(settings.keys() - settings_of(method).keys()):
        raise InputError(f"--{extra[0].replace('_', '-')} does not apply to --method {method}")
    return method


def fit_table(
    table: LabeledTable, labels: Labels, method: str, settings: Mapping[str, Any], seed: int
) -> TableFit:
    """Fit, predict, judge and advise. The `settings` name the classes as the table does."""
    seed, one_class = check_seed(seed), len(labels.classes) == 1
    classes, y = tuple(labels.classes), labels.index
    if one_class:
        _check_positives(table, labels, method)
        classes, y = (f"not {classes[0]}", classes[0]), np.where(labels.known, 1, np.nan)
    settings = _by_position(settings, np.array(classes, object), method, one_class)
    classifier: Any = classifier_for(method).set_params(random_state=seed, **settings)
    # The verdict says so in its own words.
    with warnings.catch_warnings(action="ignore", category=NoUnlabeledRowsWarning):
        classifier.fit(table, y)
        verdict = _judge(classifier, table, labels, seed)
    model = SavedModel(classes, table.feature_encoding, classifier.predictor_)
    probabilities = model.predict_proba(table.features)
    rows = choose_rows(table.features, probabilities, labels.known, _ROWS_TO_LABEL, seed)
    return TableFit(table, labels, method, classifier, model, probabilities, verdict, rows)


def write_predictions(
    table: FeatureTable, classes: tuple[str, ...], probabilities: np.ndarray, path: Path
) -> None:
    """The user's rows, then each one's class and probabilities."""
    added = {
        "prediction": np.array(classes, object)[probabilities.argmax(axis=1)],
        "probability": probabilities.max(axis=1),
        **{f"probability_{name}": probabilities[:, i] for i, name in enumerate(classes)},
    }
    write_csv(_with_columns(table.rows, pd.DataFrame(added)), path)


def count_predictions(classes: tuple[str, ...], probabilities: np.ndarray) -> str:
    """A sentence on how many rows each class was given."""
    counts = np.bincount(probabilities.argmax(axis=1), minlength=len(classes))
    parts = (f"{quote(name)} {count:,}" for name, count in zip(classes, counts, strict=True))
    return f"Predicted: {listing(parts, 10)}."


def _check_positives(table: LabeledTable, labels: Labels, method: str) -> None:
    known = labels.known
    if method != "pnu" or known.sum() < _LEAST_POSITIVES or (~known).sum() < _LEAST_UNLABELED:
        raise InputError(
            f"the column {quote(table.label_column)} holds only the class "
            f"{quote(labels.classes[0])}. Label rows of another class, or use --method pnu with "
            f"{_LEAST_POSITIVES} labeled rows and {_LEAST_UNLABELED} unlabeled ones"
        )


def _by_position(
    settings: Mapping[str, Any], classes: np.ndarray, method: str, one_class: bool
) -> dict[str, Any]:
    """The classifier sees each class as its position, so its settings must too."""
    settings = dict(settings)
    if isinstance(factors := settings.get("class_weight"), Mapping):
        factors = priors.by_class("--class-weight", factors, classes, 1)
        settings["class_weight"] = dict(enumerate(factors.tolist()))
    prior = settings.get("class_prior")
    if one_class and prior in ("auto", "estimate"):
        settings["class_prior"] = None
    elif prior is not None and not (method == "ensemble" and prior in priors.WORDS):
        shares = priors.checked_prior(prior, classes)
        settings["class_prior"] = shares if method == "ensemble" else float(shares[1])
    return settings


def _judge(
    classifier: Any, table: LabeledTable, labels: Labels, seed: int
) -> Verdict | PositivesVerdict:
    if len(labels.classes) == 1:
        return judge_positives(classifier, table.features, labels.known, labels.classes[0], seed)
    if isinstance(classifier, GibbsEnsembleClassifier):
        return classifier.verdict().named(labels.classes)
    verdict = evaluate(classifier, cast(Any, table), labels.index, seed=seed, progress=True)
    return verdict.named(labels.classes)


def _class_shares(ensemble: GibbsEnsembleClassifier, classes: tuple[str, ...]) -> Iterator[str]:
    source, prior = ensemble.class_prior_source_, ensemble.class_prior_
    if source != "labeled":
        shares = listing(f"{quote(c)} {share:.1%}" for c, share in zip(classes, prior, strict=True))
        origin = "as given" if source == "given" else "estimated from the unlabeled rows"
        yield f"Class shares, {origin}: {shares}. The figures below assume them."
    elif not ensemble.labels_look_random_ or np.ptp(prior) < 1e-9:
        yield (
            "The labeled rows may not be a random sample, which the figures below assume. If you "
            "picked them by class, pass --class-prior with the true shares, or with estimate."
        )


def _write_rows(table: LabeledTable, rows: list[tuple[int, str, float]], path: Path) -> None:
    """Some of the user's rows, each given by its position, a class and a probability."""
    added = pd.DataFrame(rows, columns=["row", "prediction", "probability"])
    positions = added["row"].to_numpy(int)
    added["row"] = table.row_numbers[positions]
    write_csv(_with_columns(table.rows.iloc[positions], added), path)


def _with_columns(rows: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Our columns get a prefix for as long as the user has one of their names."""
    while set(map(name_key, added.columns)) & set(map(name_key, rows.columns)):
        added = added.add_prefix("jgibbs_")
    return pd.concat([rows.reset_index(drop=True), added], axis=1)
