"""An experiment's rule as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import validate_data

from jgibbs.core import REAL, Data, Model
from jgibbs.data import Table
from jgibbs.errors import InputError
from jgibbs.estimators.labels import Labels
from jgibbs.estimators.linear.base import ModelClassifier, record_pseudo_labels
from jgibbs.estimators.linear.predictor import Predictor
from jgibbs.estimators.linear.training import ScaledRows, is_linear, train_as_simulated
from jgibbs.estimators.tabular import training_rows
from jgibbs.methods import Supervised
from jgibbs.methods.teachers import FeatureSubset
from jgibbs.models import GaussianKernel
from jgibbs.scaling import Bounds, Scaling
from jgibbs.simulation import Experiment
from jgibbs.tables.spelling import listing, value_key


class ExperimentClassifier(ModelClassifier):
    """The learner of an experiment, such as a tuned one, on your own rows.

    It has the experiment's model, method, solver, prior, α and intercept. It also keeps the
    experiment's η, however many rows it is given. `X` holds finite numbers, as a `Table`'s `x`
    does. The classes are the experiment's, in sorted order.

    `TableClassifier` describes the parameters that are not listed here, and
    `SelfTrainingClassifier` the attributes `transduction_`, `labeled_iter_` and `pseudo_labels_`.

    Args:
        experiment: the rule, such as `jgibbs.tune(...).experiment`.
        standardize: by default `X` has the columns of the experiment's `Table`, and is scaled as
            that is. Under simulated data it stays as it is. For other columns or units, True
            standardises the training rows, and False leaves them as they are.

    Examples:
        >>> import jgibbs as jg
        >>> rule = jg.Experiment(jg.GaussianMixture(), jg.Logistic(), jg.PseudoLabel(threshold=1))
        >>> x, y = [[-2], [-1], [1], [2], [1.5], [0.1]], ["no", "no", "yes", "yes", None, None]
        >>> ExperimentClassifier(rule).fit(x, y).transduction_.tolist()
        ['no', 'no', 'yes', 'yes', 'yes', None]
    """

    def __init__(
        self,
        experiment: Experiment,
        *,
        standardize: bool | None = None,
        unlabeled: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.experiment = experiment
        self.standardize = standardize  # type: ignore[assignment]
        self.unlabeled, self.random_state = unlabeled, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None = None) -> Self:
        """Learn from labeled and unlabeled rows.

        Args:
            X: the features, of shape (rows, features).
            y: each row's label. None, NaN, an empty string or the marker means unlabeled.
            X_unlabeled: more unlabeled rows.

        Raises:
            InputError: only a simulation can run the rule, or the columns or the classes are not
                the experiment's.
            UntrustedError: the fit failed, as where the risk has no minimiser.
        """
        experiment = _runnable(self.experiment)
        x, labels = training_rows(self, X, y, X_unlabeled)
        data = experiment.data
        labels, scaling = _in_classes_of(data, labels), self._scaling(x)
        scaled, known = scaling(x)[:, : x.shape[1] + data.has_intercept], labels.known
        rows = ScaledRows(scaled[known], labels.index[known], scaled[~known], data.classes)
        if experiment.learner.method.uses_unlabeled and (known.all() or not experiment.m):
            experiment = experiment.replace(method=Supervised())
        experiment.method.check_sizes(len(rows.labeled), len(rows.unlabeled))
        seed = check_random_state(self.random_state).randint(2**31)
        draws, weights, pseudo_labels = train_as_simulated(experiment, rows, seed)
        model = experiment.learner.model
        if not data.has_intercept:
            model, draws = _with_unused_feature(model, draws, x.shape[1])
        self.classes_ = labels.classes
        self.n_labeled_, self.n_unlabeled_ = len(rows.labeled), len(rows.unlabeled)
        self.predictor_ = Predictor(scaling, model, draws, weights)
        record_pseudo_labels(self, labels, pseudo_labels)
        return self

    @property
    def is_supervised(self) -> bool:
        return not _runnable(self.experiment).eta_used

    def ridge_settings(self, ridges: np.ndarray) -> list[dict[str, Any]]:
        if not self.experiment.has("nu"):
            return []
        return [{"experiment": self.experiment.set(nu=ridge)} for ridge in ridges]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = False
        return tags

    # A flag for gaps or codes would be a feature that the experiment never had.
    def _learn_features(self, X: Any, X_unlabeled: Any, left_out: np.ndarray) -> np.ndarray:
        x = validate_data(self, X, dtype=np.float64)
        check_consistent_length(x, left_out)
        if X_unlabeled is None:
            return x
        more = validate_data(self, X_unlabeled, reset=False, dtype=np.float64, ensure_min_samples=0)
        return np.concatenate([x, more])

    def _features(self, X: Any) -> np.ndarray:
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _scaling(self, x: np.ndarray) -> Scaling:
        data = self.experiment.data
        intercept = float(data.has_intercept)
        if self.standardize is not None or not isinstance(data, Table):
            return Scaling.of(x, bool(self.standardize), intercept)
        advice = "To run its rule on other columns, pass standardize=True"
        if x.shape[1] != len(data.centre):
            raise InputError(
                f"X has {x.shape[1]:,} columns, but the experiment's table has "
                f"{len(data.centre):,}. {advice}"
            )
        names = getattr(self, "feature_names_in_", ())
        for given, expected in zip(names, data.columns or (), strict=False):
            if given != expected:
                raise InputError(
                    f"X has the column {given!r} where the experiment's table has {expected!r}. "
                    f"{advice}"
                )
        return Scaling(data.centre, data.scale, intercept, Bounds.none(x.shape[1]))


def _runnable(experiment: Any) -> Experiment:
    """The experiment, unless its rule needs what only a simulation has."""
    if not isinstance(experiment, Experiment):
        raise InputError(
            "experiment must be a jgibbs.Experiment, such as tuned.experiment, not "
            f"{type(experiment).__name__}"
        )
    method: Any = experiment.learner.method
    if experiment.data.classes == REAL:
        part = f"the model {type(experiment.model).__name__}, which predicts a real number"
    elif method.needs_true_labels:
        part = f"{method!r}, which reads the hidden labels"
    elif method.needs_other_rows:
        part = 'teacher="independent", which needs a second set of labeled rows'
    elif method.pools > 1:
        part = 'pool="fresh", which needs new unlabeled rows in each round'
    else:
        return experiment
    raise InputError(f"a classifier cannot run {part}. Only a simulation can")


def _in_classes_of(data: Data, labels: Labels) -> Labels:
    """Few labels may miss a class. It keeps its place, if the others' names show which it is."""
    if len(labels.classes) == data.classes:
        return labels
    names = data.class_names or tuple(map(str, range(data.classes)))
    keys = [value_key(name) for name in names]
    if not set(labels.keys) < set(keys):
        raise InputError(
            f"the experiment has {data.classes} classes ({listing(names)}), but the labeled rows "
            f"hold {len(labels.classes)} ({listing(map(str, labels.classes))})"
        )
    positions = np.array([keys.index(key) for key in labels.keys])
    kind = labels.classes.dtype
    classes = np.array(keys if kind.kind in "iuf" else names, kind)
    classes[positions] = labels.classes
    return Labels(classes, np.append(positions, -1)[labels.index])


def _with_unused_feature(model: Model, draws: np.ndarray, features: int) -> tuple[Model, Any]:
    """A `Predictor` adds a constant feature, which an experiment with no intercept lacks."""
    if is_linear(model):
        padded = np.pad(draws.reshape(len(draws), -1, features), ((0, 0), (0, 0), (0, 1)))
        return model, padded.reshape(len(draws), -1)
    if isinstance(model, GaussianKernel):
        return model.replace(centres=np.pad(model.centres, ((0, 0), (0, 1)))), draws
    return FeatureSubset(model, tuple(range(features))), draws
