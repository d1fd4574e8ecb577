import numpy as np
import pytest
from scipy import stats

from jgibbs import theory
from jgibbs.errors import InputError
from tests.helpers import assert_agrees

pytestmark = pytest.mark.usefixtures("x64")

COMBINATIONS = ["punu", "pnpu", "pnnu"]


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_variance_agrees_with_simulation(combination):
    rng, trials, prior, gamma = np.random.default_rng(0), 200_000, 0.6, 0.3
    # Under the 0-1 loss each empirical risk is a binomial proportion.
    rates = np.array([0.2, 0.3, prior * 0.8 + (1 - prior) * 0.3])
    sizes = np.array([10, 6, 8])
    r_p, r_n, r_un = (rng.binomial(sizes, rates, (trials, 3)) / sizes).T
    pn = prior * r_p + (1 - prior) * r_n
    pu = 2 * prior * r_p + r_un - prior
    nu = 2 * (1 - prior) * r_n + (1 - r_un) - (1 - prior)
    first, second = {"punu": (pu, nu), "pnpu": (pn, pu), "pnnu": (pn, nu)}[combination]
    risk = (1 - gamma) * first + gamma * second
    squares = (risk - risk.mean()) ** 2
    psi = np.array([prior, 1 - prior, 1]) ** 2 * rates * (1 - rates) / sizes
    expected = theory.pnu_variance(combination, gamma, *psi)
    assert_agrees(squares.mean(), stats.sem(squares), expected, max_se=1e-4)


@pytest.mark.parametrize("combination", COMBINATIONS)
@pytest.mark.parametrize("psi", [(1, 3, 0), (3, 1, 0), (1, 3, 2), (3, 1, 2)])
def test_best_gamma_is_the_minimum(combination, psi):
    grid = np.linspace(0, 1, 1201)
    variances = np.asarray(theory.pnu_variance(combination, grid, *psi))
    best = theory.pnu_best_gamma(combination, *psi)
    np.testing.assert_allclose(best, (grid[variances.argmin()], variances.min()), atol=1e-12)


SAMPLE = {
    "class_prior": 0.6,
    "n_positive": 9,
    "n_negative": 16,
    "n_unlabeled": 400,
    "weight_norm": 2,
    "feature_norm": 1.5,
}


@pytest.mark.parametrize(
    ("combination", "form", "chi"),
    [
        ("punu", "nonconvex", 0.39),
        ("pnpu", "nonconvex", 0.33),
        ("pnnu", "nonconvex", 0.29),
        ("punu", "convex", 0.23),
        ("pnpu", "convex", 0.29),
        ("pnnu", "convex", 0.27),
    ],
)
def test_error_bound_worked_by_hand(combination, form, chi):
    scale, events = (2, 3) if form == "nonconvex" else (4, 4)
    # This δ makes the square root 4.
    bound = theory.pnu_error_bound(combination, form, 0.1, 0.2, delta=events / np.e**8, **SAMPLE)
    assert bound == pytest.approx(scale * 0.1 + (scale * 3 + 4) * chi)


def test_refuses_unknown_names():
    with pytest.raises(InputError, match="combination"):
        theory.pnu_variance("pn", 0.5, 1, 1)
    with pytest.raises(InputError, match="form"):
        theory.pnu_error_bound("punu", "ramp", 0.1, 0.5, **SAMPLE)
