"""Members that are Gaussian processes, fitted to one-hot labels by least squares."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import pdist

from jgibbs.estimators.ensemble.terms import Kernel, Linear, Neighbours, Term, similarity
from jgibbs.estimators.ensemble.training_set import MemberFit, TrainingSet

# The prior variance of each class's constant, beside 1 for the rest of the kernel.
_CONSTANT = 0.3
_GRAPH_RIDGE = 0.02


def laplacian_kernel(data: TrainingSet) -> MemberFit:
    """So wide that it is nearly a sum of one function of each feature."""
    x = data.views["standard"]
    scale = 0.3 / (pdist(x[:: 1 + len(x) // 300], "cityblock").mean() or 1)
    return _kernel_member(data, "standard", np.full(x.shape[1], scale), 1, 0.1, centred=True)


def narrow_kernel(data: TrainingSet) -> MemberFit:
    transform = np.full(data.views["standard"].shape[1], 2**0.5)
    return _kernel_member(data, "standard", transform, 2, 0.2, centred=True)


def whitened_kernel(data: TrainingSet) -> MemberFit:
    """Features that repeat each other count once."""
    return _kernel_member(data, "standard", _whitening(data) / 2**0.5, 2, 0.2)


def principal_kernel(data: TrainingSet) -> MemberFit:
    """The directions in which all rows vary most count most."""
    variances, directions = data.components["rank"]
    transform = directions * np.sqrt(variances / (2 * variances @ variances))
    return _kernel_member(data, "rank", transform, 2, 0.2)


def whitened_linear(data: TrainingSet) -> MemberFit:
    whitening = _whitening(data)
    x = data.views["standard"] @ whitening
    labeled = x[: len(data.y)]
    mean = _mean_kernel(data, x @ labeled.T)
    held_out, dual, intercept = _regress(data, labeled @ labeled.T, 0.03, mean)
    return MemberFit(
        held_out, (Linear("standard", whitening @ (labeled.T @ dual)),), intercept, mean is not None
    )


def graph(data: TrainingSet) -> MemberFit:
    kernel = _graph_kernel(data, "standard")
    mean = _mean_kernel(data, kernel)
    held_out, dual, intercept = _regress(data, kernel[: len(data.y)], 0.1, mean)
    return MemberFit(
        held_out, (Neighbours("standard", kernel @ dual),), intercept, mean is not None
    )


def graph_and_kernel(data: TrainingSet) -> MemberFit:
    x, on_graph = data.labeled("range"), _graph_kernel(data, "range") / 2
    transform = np.full(x.shape[1], 0.5**0.5)
    kernel = on_graph[: len(x)] + similarity(x, x, transform, 2)
    held_out, dual, intercept = _regress(data, kernel, 0.1)
    terms = Neighbours("range", on_graph @ dual), Kernel("range", transform, 2, dual)
    return MemberFit(held_out, terms, intercept)


def selective_linear(data: TrainingSet) -> MemberFit:
    """The features that tell the classes apart on their own count most."""

    def fit(train: np.ndarray) -> tuple[Term, np.ndarray]:
        relevance, centre = _relevance(data, train), data.centre("rank", train)
        x = data.labeled("rank") - centre
        dual = _dual(data, train, (x[train] * relevance) @ x[train].T, 0.5)
        coefficients = relevance[:, None] * (x.T @ dual)
        return Linear("rank", coefficients), _CONSTANT * dual.sum(axis=0) - centre @ coefficients

    return data.cross_fit(fit)


def selective_kernel(data: TrainingSet) -> MemberFit:
    x = data.labeled("rank")

    def fit(train: np.ndarray) -> tuple[Term, np.ndarray]:
        transform = np.sqrt(_relevance(data, train) / 4)
        dual = _dual(data, train, similarity(x[train], x[train], transform, 2), 0.1)
        return Kernel("rank", transform, 2, dual), _CONSTANT * dual.sum(axis=0)

    return data.cross_fit(fit)


def _kernel_member(
    data: TrainingSet,
    view: str,
    transform: np.ndarray,
    power: int,
    noise: float,
    centred: bool = False,
) -> MemberFit:
    labeled = data.labeled(view)
    kernel = similarity(data.views[view] if centred else labeled, labeled, transform, power)
    mean = _mean_kernel(data, kernel) if centred else None
    held_out, dual, intercept = _regress(data, kernel[: len(labeled)], noise, mean)
    return MemberFit(held_out, (Kernel(view, transform, power, dual),), intercept, mean is not None)


def _mean_kernel(data: TrainingSet, kernel: np.ndarray) -> np.ndarray | None:
    """Its mean over the unlabeled rows, or None if they do not show the labeled rows' centre.

    They do not if they are the fewer, or have other class shares. The labeled rows are no part of
    the centre: a held-out row's score would have to balance the others', and so give its label
    away wherever the classes have equally many.
    """
    pool = kernel[len(data.y) :]
    return pool.mean(axis=0) if data.shares is None and len(pool) >= len(data.y) else None


def _regress(
    data: TrainingSet, kernel: np.ndarray, noise: float, mean_kernel: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's scores without its group, in closed form, the dual coefficients and intercept.

    Given the kernel's mean over the unlabeled rows, the score is centred on those. A few labels
    then no longer decide where the boundary lies, but only which way it faces.
    """
    targets = data.one_hot - 1 / data.classes
    inverse = np.linalg.inv(kernel + _CONSTANT + np.diag(noise / data.weight))
    dual = inverse @ targets
    residuals = dual / np.diag(inverse)[:, None]
    for group in np.unique(data.group[data.same_group.sum(axis=1) > 1]):
        rows = data.group == group
        residuals[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    held_out, intercept = targets - residuals, _CONSTANT * dual.sum(axis=0)
    if mean_kernel is None:
        return held_out, dual, intercept
    mean = mean_kernel @ dual + intercept
    influence = ((mean_kernel + _CONSTANT) @ inverse)[:, None] * residuals
    return held_out - (mean - data.same_group @ influence), dual, intercept - mean


def _dual(data: TrainingSet, train: np.ndarray, kernel: np.ndarray, noise: float) -> np.ndarray:
    """Zero for the rows that are not trained on."""
    dual = np.zeros_like(data.one_hot)
    factor = linalg.cho_factor(kernel + _CONSTANT + np.diag(noise / data.weight[train]))
    dual[train] = linalg.cho_solve(factor, data.one_hot[train] - 1 / data.classes)
    return dual


def _whitening(data: TrainingSet) -> np.ndarray:
    variances, directions = data.components["standard"]
    # Fewer rows than features would be whitened until all were equally far apart.
    ridge = 0.03 + (len(data.varying) / len(data.views["standard"])) ** 2
    factors = 1 / (variances + ridge * variances.mean())
    return directions * np.sqrt(factors / (factors @ variances))


def _relevance(data: TrainingSet, train: np.ndarray) -> np.ndarray:
    """Each feature's weight in a squared distance, from its F statistic."""
    x, weight = data.labeled("rank")[train], data.weight[train]
    members = data.one_hot[train] * weight[:, None]
    x = x - np.average(x, axis=0, weights=weight)
    overall = data.views["rank"].var(axis=0) + 1e-12
    between = 1 / np.maximum(members.sum(axis=0), 1e-12) @ (members.T @ x) ** 2
    within = np.maximum(np.average(x**2, axis=0, weights=weight), overall / 2)
    relevance = (between / within / (data.classes - 1) + 0.1) ** 2
    return relevance / (relevance @ overall)


def _graph_kernel(data: TrainingSet, view: str) -> np.ndarray:
    """(Δ + ridge)⁻², centred, from every row to the labeled ones. Δ is the normalised Laplacian."""
    x, labeled = data.views[view], len(data.y)
    weights = data.graph(view).toarray()
    root = np.sqrt(weights.sum(axis=1))[:, None]
    laplacian = (1 + _GRAPH_RIDGE) * np.eye(len(x)) - weights / root / root.T
    factor = linalg.cho_factor(laplacian, overwrite_a=True)
    sources = (np.eye(len(x), labeled) - 1 / len(x)) / root
    kernel = linalg.cho_solve(factor, linalg.cho_solve(factor, sources)) / root
    kernel -= kernel.mean(axis=0)
    return kernel / np.diag(kernel).mean()
