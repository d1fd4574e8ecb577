"""The members of the ensemble. Each is a function from a `TrainingSet` to a `MemberFit`."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

from jgibbs.estimators.ensemble import kernels
from jgibbs.estimators.ensemble.terms import Forest, Linear, Term
from jgibbs.estimators.ensemble.training_set import FOLDS, MemberFit, TrainingSet, column_order
from jgibbs.folds import stratified_folds

TREES = 100
# These bound the time to grow a tree, and the size of the saved model.
MOST_ROWS_IN_TREE, MOST_LEAVES = 10_000, 1000
_MIXTURE_COMPONENTS, _MIXTURE_ROUNDS = 40, 6
# Each round draws the centres to the rows' clusters, which need not be the classes. So k-means
# takes a second round only with fewer labels of each class than this.
_ENOUGH_FOR_ONE_ROUND = 4
# A soft label's logarithm, for each unit of cosine.
_SHARPNESS = 25
# With two labels a class the weights stay near their prior, and most members miss the clusters.
_K_MEANS_PRIOR = 4.0


def logistic(data: TrainingSet) -> MemberFit:
    """With scikit-learn's C = 1 on features of mean variance 1."""
    x, y, weight, _ = data.all_labeled
    classes, size = data.classes, len(data.varying) ** 0.5
    # A faint row of each class at the centre lets a fold lack that class.
    x = np.r_[x, np.zeros((classes, x.shape[1]))] * size
    y, weight = np.r_[y, :classes], np.r_[weight, np.full(classes, 0.02)]

    def fit(train: np.ndarray) -> tuple[Term, np.ndarray]:
        x[-classes:] = size * data.centre("standard", train)
        kept = np.r_[train, np.ones(len(y) - len(train), bool)]
        # A fit that stops short is only a weaker member, and its held-out scores show by how much.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(tol=1e-3).fit(x, y, weight * kept)
        to_classes = np.eye(classes) if classes > 2 else np.array([[-0.5, 0.5]])
        coefficients = size * model.coef_.T @ to_classes
        return Linear("standard", coefficients), model.intercept_ @ to_classes

    return data.cross_fit(fit)


def self_training(data: TrainingSet) -> MemberFit:
    """Gaussian classes of one covariance, refitted on soft labels that keep the class shares."""
    directions = data.components["rank"][1][:, :_MIXTURE_COMPONENTS]
    x = data.views["rank"] @ directions
    labeled, pool = np.split(x, [len(data.y)])
    size, pool_weight = x.shape[1], min(1, 3 * len(labeled) / max(len(pool), 1))
    pool_scatter, total_scatter = pool_weight * pool.T @ pool, x.T @ x

    def fit(train: np.ndarray) -> tuple[Term, np.ndarray]:
        weighted = labeled * (data.weight * train)[:, None]
        counts, sums = (data.weight * train) @ data.one_hot, data.one_hot.T @ weighted
        shares = (counts + 2) / (counts + 2).sum()
        pool_shares = shares if data.shares is None else data.shares
        # A held-out row is no part of the covariance, or its scores would be less than a new row's.
        spread = (total_scatter - labeled[~train].T @ labeled[~train]) / (len(pool) + train.sum())
        scatter = size / 2 * spread + weighted.T @ labeled
        soft = np.zeros((len(pool), data.classes))
        for round_ in range(_MIXTURE_ROUNDS if len(pool) else 1):
            sizes = counts + 1 + pool_weight * soft.sum(axis=0)
            means = (sums + pool_weight * soft.T @ pool) / sizes[:, None]
            within = scatter + (round_ > 0) * pool_scatter - (means.T * sizes) @ means
            within /= sizes.sum() - data.classes + size / 2
            within = (within + (np.trace(within) / size + 1e-12) * np.eye(size)) / 2
            w = np.linalg.solve(within, means.T)
            intercept = np.log(shares) - (means.T * w).sum(axis=0) / 2
            soft = _soft_labels(pool @ w + intercept, pool_shares)
        return Linear("rank", directions @ w), intercept

    return data.cross_fit(fit)


def soft_k_means(data: TrainingSet) -> MemberFit:
    """A direction for each class, which starts at its labeled rows' and moves to its cluster's.

    Each row is first moved towards its unlabeled neighbours, which averages much of its noise out.
    """
    x, graph, n = data.views["standard"], data.graph("standard"), len(data.y)
    pull = graph[:, n:] / graph.sum(axis=1)[:, None]
    smoothed = (x + pull @ x[n:]) / (1 + pull.sum(axis=1)[:, None])
    rounds = 2 if n < _ENOUGH_FOR_ONE_ROUND * data.classes else 1

    def fit(train: np.ndarray) -> tuple[Term, np.ndarray]:
        centre, members = data.centre("standard", train), data.one_hot.T * (data.weight * train)
        labeled, pool = np.split(_directions(smoothed - centre), [n])
        counts = members.sum(axis=1) + 2
        shares = counts / counts.sum() if data.shares is None else data.shares
        sums = members @ labeled
        w = _directions(sums).T
        for _ in range(rounds):
            soft = _soft_labels(_SHARPNESS * pool @ w, shares)
            w = _directions(sums + soft.T @ pool).T
        return Linear("standard", w), -centre @ w

    prior = _K_MEANS_PRIOR if len(x) > n else 1
    return data.cross_fit(fit)._replace(centred=True, prior=prior)


def _soft_labels(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities, moved towards these class shares by three of Sinkhorn's steps."""
    soft = softmax(scores, axis=1) + 1e-12
    for _ in range(3):
        soft *= shares / (soft.sum(axis=0) + 1e-9)
        soft /= soft.sum(axis=1, keepdims=True)
    return soft


def _directions(x: np.ndarray) -> np.ndarray:
    """Rows of length 1. One that is 0 but for rounding stays so."""
    return x / np.sqrt(np.einsum("ij,ij->i", x, x) + 1e-12)[:, None]


def extra_trees(data: TrainingSet) -> MemberFit:
    """Each tree leaves out a tenth of the rows, and scores them."""
    x, y, weight, _ = data.all_labeled
    varying, scored = data.varying, len(data.y)
    columns = varying[column_order(x[:scored, varying])]
    x = np.ascontiguousarray(x[:, columns], np.float32)
    rng, held_out, trees = np.random.RandomState(data.seed), np.zeros_like(data.one_hot), []
    most_leaves = MOST_LEAVES if len(y) > MOST_LEAVES else None
    for _ in range(TREES // FOLDS):
        folds = stratified_folds(np.zeros(scored), FOLDS, rng, data.group)
        for fold in range(FOLDS):
            kept = rng.random(len(y)) < MOST_ROWS_IN_TREE / len(y)
            kept[:scored] = folds != fold
            tree = ExtraTreeClassifier(
                max_features=0.7, max_leaf_nodes=most_leaves, random_state=rng
            )
            trees.append(tree.fit(x, y, weight * kept, check_input=False).tree_)
            held_out[folds == fold] += trees[-1].predict(x[:scored][folds == fold])
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        np.c_[t.children_left, t.children_right] + r for t, r in zip(trees, roots, strict=True)
    ]
    feature = np.append(columns, -1)[np.concatenate([tree.feature for tree in trees]).clip(min=-1)]
    threshold = np.concatenate([tree.threshold for tree in trees])
    shares = np.concatenate([tree.value[:, 0] for tree in trees]) * (feature < 0)[:, None]
    leaves = np.nonzero(shares)
    structure = roots, feature, threshold, np.concatenate(children), np.array(leaves)
    forest = Forest("standard", *structure, shares[leaves], data.classes)
    return MemberFit(held_out / (TREES // FOLDS), (forest,), np.zeros(data.classes))


Learner = Callable[[TrainingSet], MemberFit]

SUPERVISED: dict[str, Learner] = {
    "logistic regression": logistic,
    "extra trees": extra_trees,
    "selective linear": kernels.selective_linear,
    "selective kernel": kernels.selective_kernel,
}
SEMI_SUPERVISED: dict[str, Learner] = {
    "self-training": self_training,
    "soft k-means": soft_k_means,
    "whitened linear": kernels.whitened_linear,
    "whitened kernel": kernels.whitened_kernel,
    "principal kernel": kernels.principal_kernel,
    "Laplacian kernel": kernels.laplacian_kernel,
    "narrow kernel": kernels.narrow_kernel,
    "graph": kernels.graph,
    "graph and kernel": kernels.graph_and_kernel,
}
# Those that grow no trees, and solve no equations over all the rows.
QUICK: dict[str, Learner] = {
    name: learn
    for name, learn in (SUPERVISED | SEMI_SUPERVISED).items()
    if learn not in (logistic, extra_trees, kernels.graph, kernels.graph_and_kernel)
}
