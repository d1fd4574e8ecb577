"""A covariance for each class, and a table's Gaussian twin."""

import jax
import numpy as np
import pytest

import jgibbs as jg
from tests.helpers import assert_agrees, assert_matches, reference
from tests.mixtures import experiment_of
from tests.studies.commands import run

MEANS = np.array([[-1.0, 0.5, 2.0], [0.5, 0.0, 2.0]])
# In class −1 the second feature repeats the first, and the third is constant in both.
COVARIANCES = np.array([[[1, 1, 0], [1, 1, 0], [0, 0, 0]], [[2, -1, 0], [-1, 3, 0], [0, 0, 0]]])
MIXTURE = jg.GaussianMixture(MEANS, covariance=COVARIANCES, sigma=0.5, class_prior=0.3)


@pytest.fixture(scope="module")
def rows():
    with jax.enable_x64():
        return [
            np.asarray(a) for a in jax.jit(lambda k: MIXTURE.sample(k, 200_000))(jax.random.key(0))
        ]


def test_each_class_has_its_own_singular_covariance(rows):
    x, y = rows
    twin = jg.Table(x, y, standardize=False, intercept=False).gaussian()
    np.testing.assert_allclose(twin.covariance, 0.25 * COVARIANCES, atol=0.015)
    np.testing.assert_allclose(twin.mean, MEANS, atol=0.015)
    assert twin.class_prior == pytest.approx(0.3, abs=0.005) and not twin.intercept
    assert (x[:, 2] == 2).all()


@pytest.mark.parametrize("model", [jg.Logistic(), jg.MeanEstimation()], ids=repr)
def test_risks_are_exact(rows, model, x64):
    (x, y), w = rows, np.array([0.8, -0.6, 0.1])
    losses = jax.jit(jax.vmap(model.loss, (None, 0, 0)))(w, x, y)
    exact = jax.jit(
        lambda w: (MIXTURE.population_loss(model, w), MIXTURE.population_error(model, w))
    )
    for values, expected in zip((losses, y * (x @ w) < 0), exact(w), strict=True):
        values = np.asarray(values)
        assert_agrees(values.mean(), values.std() / len(y) ** 0.5, expected, max_se=0.01)


def test_a_precomputed_mixture_draws_the_same_rows_and_factors_nothing():
    key, ready = jax.random.key(0), MIXTURE.precomputed()
    np.testing.assert_allclose(ready.sample(key, 9)[0], MIXTURE.sample(key, 9)[0], atol=1e-6)

    def factors(data):
        return "cholesky" in str(jax.make_jaxpr(lambda key: data.sample(key, 9))(key))

    assert factors(MIXTURE) and factors(ready.replace(covariance=2 * COVARIANCES))
    assert not factors(ready) and not factors(ready.with_unlabeled_shares(np.float64(0.6)))


def test_scaling_the_covariance_has_the_gradient_of_scaling_sigma(x64):
    covariances = COVARIANCES + np.eye(3)
    mixture = jg.GaussianMixture(MEANS, covariance=covariances)
    experiment = jg.Experiment(mixture, jg.MeanEstimation(), jg.Supervised(), n=8)

    def risk(scale, sigma):
        changed = experiment.set(covariance=scale**2 * covariances, sigma=sigma)
        return jg.estimate(changed, jax.random.key(0), 128, "risk")["risk"].mean

    by_scale, by_sigma = jax.jit(jax.grad(risk, (0, 1)))(1.0, 1.0)
    assert by_sigma > 1
    np.testing.assert_allclose(by_scale, by_sigma, rtol=1e-8)


def test_another_covariance_does_not_resume_a_sweep(tmp_path):
    experiment = jg.Experiment(MIXTURE, jg.MeanEstimation(), jg.Supervised(), n=8)
    options = {"trials": 128, "statistics": "risk", "out": tmp_path}
    first = jg.sweep(experiment, **options)
    wider = jg.sweep(experiment.set(covariance=2 * COVARIANCES), overwrite=True, **options)
    assert wider["risk"] > 1.1 * first["risk"]


def test_a_twin_of_three_classes_is_in_the_tables_scaled_units():
    x = np.random.default_rng(0).normal(5, 3, (60, 2))
    table = jg.Table(x, np.repeat(["c", "a", "b"], [10, 20, 30]))
    twin = table.gaussian()
    np.testing.assert_allclose(twin.class_prior, [2 / 6, 3 / 6, 1 / 6])
    np.testing.assert_allclose(twin.mean[2], table.x[:10, :2].mean(0))
    assert twin.feature_count == table.feature_count
    drawn, y = twin.sample(jax.random.key(0), 30_000)
    np.testing.assert_allclose(np.cov(drawn[y == 2, :2].T), twin.covariance[2], atol=0.1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MIXTURE.replace(covariance=np.ones((3, 3, 3))), r"covariance .* \(2, 3, 3\)"),
        (lambda: MIXTURE.replace(covariance=np.eye(2)), "covariance must be a d × d"),
        (lambda: jg.GaussianMixture(covariance=2.0), "covariance must be a d × d"),
        (lambda: MIXTURE.replace(covariance=-COVARIANCES), "covariance must be positive"),
        (lambda: jg.GaussianMixture(covariance=[[0, 0.1], [0.1, 1]]), "must be positive"),
        (lambda: jg.Table(np.eye(2, 6000), [0, 1]).gaussian(), "covariance .* too large"),
        (lambda: jg.Table(np.eye(2)).gaussian(), "needs the table's labels"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(jg.InputError, match=message):
        build()


def test_the_command_sweeps_a_twin_and_replays_it_without_the_file(rows, tmp_path, capsys):
    file, out = tmp_path / "rows.csv", tmp_path / "run"
    np.savetxt(file, np.column_stack(rows)[:30], "%g", ",", header="a,b,c,label", comments="")
    options = ["--model", "mean", "--n", 40, "--trials", 128]  # more rows than the table has
    assert run("sweep", file, "--gaussian", *options, "--out", out) == 0
    assert run("sweep", file, "--gaussian", "--unlabeled-file", file) == 2
    assert run("sweep", "mean", "--gaussian") == 2
    assert "--gaussian needs a table" in capsys.readouterr().err
    file.unlink()
    assert run("replay", out) == 0


@pytest.mark.slow
@pytest.mark.parametrize("index", range(4))
def test_reference_values(index):
    row, names = reference("mixtures").iloc[index], ["gen_error", "risk", "error_rate"]
    result = jg.sweep(experiment_of(row), trials=512, statistics=names)
    assert_matches(result, row, names, rtol=0.025)
    for name in names[1:]:
        assert result[f"{name}_theory"] == pytest.approx(row[f"{name}_theory"], rel=0.01)
