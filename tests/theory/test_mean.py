import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from jgibbs import theory
from jgibbs.errors import InputError
from tests.helpers import assert_agrees, reference

pytestmark = pytest.mark.usefixtures("x64")


def test_matches_the_reference():
    columns = ["cross_cov", "keep_rate", "gen_error", "excess_risk", "skl", "log_partition_gap"]
    for row in reference("mean_estimation").itertuples():
        result = theory.mean_estimation(
            row.n, row.lam * row.n, row.sigma, row.d, row.threshold, row.abstain, row.alpha
        )
        for name in columns:
            np.testing.assert_allclose(getattr(result, name), getattr(row, name), rtol=1e-6)


@pytest.mark.parametrize(
    ("n", "d", "best", "at_best", "at_zero", "slope"),
    [
        (10, 10, 1.03385, 0.296288, 0.345295, -0.0637694),
        (5, 2, 0.47515, 0.150440, 0.169041, 0.0063643),
    ],
)
def test_derivative_in_the_threshold(n, d, best, at_best, at_zero, slope):
    excess = jax.value_and_grad(
        lambda t: theory.mean_estimation(n, 10 * n, 1, d, t, "zero").excess_risk
    )
    assert excess(0.0)[0] == pytest.approx(at_zero, abs=1e-6)
    assert excess(0.5)[1] == pytest.approx(slope, abs=1e-7)
    assert excess(best)[0] == pytest.approx(at_best, abs=1e-6)
    assert excess(best - 1e-5)[1] < 0 < excess(best + 1e-5)[1]


@pytest.mark.parametrize(("d", "alpha"), [(1, np.inf), (3, 10.0)])
def test_gradients_match_differences(d, alpha):
    def risk(settings):
        n, m, sigma, threshold, norm = settings
        return theory.mean_estimation(n, m, sigma, d, threshold, "drop", alpha, norm).risk

    settings = np.array([5, 20, 1.2, 0.7, 0.9])
    differences = [(risk(settings + h) - risk(settings - h)) / 2e-4 for h in 1e-4 * np.eye(5)]
    np.testing.assert_allclose(jax.grad(risk)(settings), differences, rtol=1e-5)


@pytest.mark.parametrize(("d", "abstain"), [(1, "drop"), (4, "drop"), (4, "zero")])
def test_agrees_with_a_direct_simulation(d, abstain):
    n, m, sigma, threshold, norm, trials = 3, 6, 1.5, 2.0, 1.7, 100_000
    rng = np.random.default_rng(0)
    mu = norm * np.eye(d)[0]
    # The product ŷx is even in x, so one class stands for both.
    labeled, fresh, x = (mu + sigma * rng.normal(size=(trials, k, d)) for k in (n, n, m))
    score = np.einsum("tjd,td->tj", x, labeled.mean(1))
    keep = np.abs(score) >= threshold
    pseudo = (keep * np.sign(score))[..., None] * x
    enters = keep if abstain == "drop" else np.ones_like(keep)

    def fit(rows):
        return (rows.sum(1) + pseudo.sum(1)) / (n + enters.sum(1))[:, None]

    def losses(w, rows):
        return np.sum((w[:, None] - rows) ** 2, axis=-1)

    def risk(w, rows):
        return (losses(w, rows).sum(1) + (enters * losses(w, pseudo)).sum(1)) / (n + m)

    w, refit = fit(labeled), fit(fresh)
    limit = theory.minimiser_limit(risk(w, labeled), risk(w, fresh), risk(refit, fresh), m / n)
    simulated = {
        "gen_error": losses(w, fresh).mean(1) - losses(w, labeled).mean(1),
        "train_risk": losses(w, labeled).mean(1),
        "excess_risk": np.sum((w - mu) ** 2, axis=-1),
        "keep_rate": keep.mean(1),
        "gen_from_skl": limit.gen_from_skl,
        "gen_from_partition": limit.gen_from_partition,
    }
    exact = theory.mean_estimation(n, m, sigma, d, threshold, abstain, norm=norm)
    for name, values in simulated.items():
        assert_agrees(
            np.mean(values), stats.sem(np.asarray(values)), getattr(exact, name), max_se=0.02
        )


def test_many_unlabeled_rows_against_a_binomial_sum():
    n, m, threshold = 2, 100_000, 1.0
    share = n / (n + np.arange(m + 1))

    def integrand(w):
        keep = stats.norm.cdf(np.array([1, -1]) - threshold / abs(w)).sum()
        low, high = (int(k) for k in m * keep + np.array([-1, 1]) * (8 * (m * keep) ** 0.5 + 20))
        kept = np.arange(max(low, 0), min(high, m) + 1)
        mean_share = stats.binom.pmf(kept, m, max(keep, 1e-99)) @ share[kept]
        return stats.norm.pdf(w, 1, n**-0.5) * mean_share * ((w - 1) ** 2 + 1 / n)

    expected, _ = integrate.quad(integrand, -5, 7, points=[-0.3, -0.15, 0, 0.15, 0.3], limit=200)
    result = theory.mean_estimation(n, m, 1, 1, threshold)
    assert result.gen_from_skl == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("d", [1, 2, 3, 50, 784])
@pytest.mark.parametrize(("n", "sigma"), [(1, 3.0), (20, 1.0), (10_000, 0.2)])
def test_without_kept_rows_it_is_supervised(n, sigma, d):
    for m, threshold, alpha in [(0, 0.0, 7.0), (100_000, np.inf, np.inf)]:
        result = theory.mean_estimation(n, m, sigma, d, threshold, alpha=alpha)
        for name, value in theory.supervised_mean(n, sigma, d, alpha)._asdict().items():
            assert getattr(result, name) == pytest.approx(float(value), 1e-7, 1e-9 * d * sigma**2)


def test_regimes_order_the_gen_error_among_the_baselines():
    seen = set()
    for n, sigma, d, threshold in [(5, 1, 1, 1.0), (5, 1, 2, 0.0), (50, 0.2, 1, 1.0)]:
        result = theory.mean_estimation(n, 20, sigma, d, threshold, "zero")
        baselines = theory.supervised_mean(np.array([n + 20, n]), sigma, d).gen_error
        regime = int(theory.mean_regime(result.cross_cov, n, sigma, d))
        assert regime == np.searchsorted(baselines, result.gen_error)
        seen.add(regime)
    assert seen == {1, 2}
    assert theory.REGIMES[theory.mean_regime(-0.1, 5, 1, 2)] == "below both baselines"


def test_follows_the_callers_dtype():
    single = theory.mean_estimation(5, 2000, jnp.float32(1), 2, 1.0)
    assert {value.dtype for value in single} == {np.dtype("float32")}
    np.testing.assert_allclose(single, theory.mean_estimation(5, 2000, 1, 2, 1.0), rtol=1e-3)


def test_bad_settings():
    assert np.isnan(theory.mean_estimation(5, 5, 1, 2, threshold=-1)).all()
    with pytest.raises(InputError, match="abstain"):
        theory.mean_estimation(5, 5, 1, 2, abstain="skip")
