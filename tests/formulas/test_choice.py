"""Which formula an experiment gets, and why it gets none."""

import jax
import numpy as np
import pytest

import jgibbs as jg
from jgibbs.formulas import FORMULAS, NoFormula, as_function, bayes_error, formula_columns, predict
from tests.helpers import reference

MIXTURE = jg.GaussianMixture(mean=[0.9, -0.3, 0.4], sigma=1.3, class_prior=0.25)
MEAN = jg.Experiment(MIXTURE, jg.MeanEstimation(), n=4, lam=2.5, alpha=3.0)
LARGE_N = jg.Experiment(MIXTURE, jg.Logistic(nu=0.05), n=1000, lam=2)
SMALL = LARGE_N.set(n=10)
LARGE_D = jg.Experiment(jg.GaussianMixture(mu=0.15, d=100), jg.Logistic(nu=0.1), n=100, lam=4)


@pytest.mark.parametrize(
    "row", [*reference("proportional").itertuples()], ids=lambda r: str(r.Index)
)
def test_every_reference_row_gets_the_proportional_formula(row):
    experiment = LARGE_D.set(mu=row.norm / row.d**0.5, d=row.d, n=row.n, lam=row.lam, nu=row.nu)
    experiment = experiment.set(threshold=row.threshold, rounds=row.rounds)
    found = predict(experiment)
    assert found.name == "proportional"
    for name in ("gen_error", "risk", "error_rate", "keep_rate"):
        assert found.values[name] == pytest.approx(getattr(row, f"{name}_theory"), rel=0.005)
    assert bayes_error(experiment) == pytest.approx(row.bayes_error, rel=1e-5)


def test_each_cell_gets_the_formula_that_suits_it():
    cells = [LARGE_D, LARGE_D.set(n=10**5), LARGE_D.set(n=10**5, eta=2), SMALL]
    columns = formula_columns(cells, ["gen_error"])
    assert columns["theory"] == ["proportional", "large-n limit", "proportional", ""]
    assert np.isnan(columns["gen_error_theory"]).tolist() == [False, False, False, True]
    assert [bool(note) for note in columns["theory_note"]] == [False, False, False, True]


def test_a_posterior_at_large_d_has_both_terms():
    found = predict(LARGE_D.set(alpha=500.0))
    terms = found.values["skl"] + found.values["log_partition_gap"]
    assert (1 + 4) / 500 * terms == pytest.approx(found.values["gen_error"])


def test_true_labels_are_supervised_learning_on_every_row():
    values = predict(MEAN.set(labeler=jg.TrueLabels())).values
    assert values["gen_error"] == pytest.approx(2 * 1.3**2 * 3 / 14)
    assert "skl" not in values


def test_confidence_is_a_threshold():
    by_threshold = predict(MEAN.set(threshold=np.log(4))).values
    assert predict(MEAN.set(confidence=0.8)).values == pytest.approx(by_threshold)


def test_a_schedule_is_read_in_the_order_of_its_rounds():
    found = predict(LARGE_D.set(rounds=2, threshold=[[2.0], [0.0]]))
    assert found.values["keep_rate"] == pytest.approx(1)
    assert found.values["risk"] < predict(LARGE_D.set(rounds=2)).values["risk"]


class OwnPenalty(jg.Logistic):
    def penalty(self, w):
        return self.nu * (w @ w) ** 2


class CostSensitive(jg.LinearModel):
    convex = True

    def score_loss(self, score, y):
        return (2 + y) * (1 - y * score) ** 2


@pytest.mark.parametrize(
    ("experiment", "reason"),
    [
        (MEAN.set(eta=1.0), "only eta = m/n"),
        (MEAN.set(prior_scale=1.0), "flat prior"),
        (MEAN.set(rounds=2), "only one round"),
        (MEAN.set(teacher="gibbs"), "cover teacher"),
        (MEAN.set(softness=0.1), "cover softness"),
        (MEAN.set(threshold=[0, 1]), "a threshold for each class"),
        (MEAN.set(labeler=jg.SoftLabels()), "SoftLabels"),
        (MEAN.set(labeler=jg.TrueLabels(), threshold=1), "true labels only"),
        (MEAN.set(method=jg.EntropyMin()), "EntropyMin"),
        (SMALL.set(alpha=10.0), "alpha = ∞"),
        (LARGE_N.set(model=jg.Sigmoid()), "no formula covers Sigmoid"),
        (LARGE_N.set(model=OwnPenalty()), "no penalty but the ridge"),
        (SMALL, "proportional: the fit varies too much"),
        (SMALL, "large-n limit: the fit varies too much"),
        (LARGE_N.set(sigma=30), "varies too much"),
        (LARGE_N.set(n=100, sigma=0.4, nu=1e-4), "varies too much"),
        (SMALL.set(flip=0.1), "does not cover flip"),
        (SMALL.set(intercept=True), "does not cover intercept"),
        (SMALL.set(correlation=0.1), "does not cover correlation"),
        (SMALL.set(covariance=np.diag([1, 2, 3])), "multiple of I"),
        (MEAN.set(eta=np.inf), "only eta = m/n"),
        (LARGE_D.set(correlation=0.1, alpha=500), "a posterior only for the classes"),
        (LARGE_D.set(eta=np.inf, alpha=500), "with a finite eta"),
        (LARGE_D.set(pool="fresh", rounds=2, alpha=500), "only on the same pool"),
        (LARGE_D.set(correlation=0.1, d=3000), "needs d ≤ 2,000"),
        (LARGE_D.set(covariance=[np.eye(100), 2 * np.eye(100)], rounds=12), "at most 11 rounds"),
        (MEAN.set(unlabeled_shift=0.1), "does not cover unlabeled_shift"),
        (MEAN.set(unlabeled_prior=0.3), "does not cover unlabeled_prior"),
        (MEAN.set(outliers=0.1), "does not cover outliers"),
        (MEAN.set(teacher_model=jg.Logistic()), "does not cover teacher_model"),
        (LARGE_D.set(outliers=0.1, labeler=jg.TrueLabels()), "does not cover outliers"),
        (LARGE_D.set(unlabeled=(jg.Shift(1), jg.Outliers(0.1))), "only after any outliers"),
        (LARGE_D.set(teacher_model=jg.Sigmoid()), "the teacher Sigmoid"),
        (LARGE_D.set(teacher_model=CostSensitive()), "margin"),
        (LARGE_D.set(teacher_features=10), "does not cover teacher_features"),
        (jg.Experiment(jg.LinearRegression(d=30), jg.LeastSquares(1e-3), n=30), "varies too much"),
        (LARGE_D.set(unlabeled=jg.GaussianMixture(d=100)), "a source of their own"),
        (LARGE_D.set(labeler=jg.FreeMatch()), "FreeMatch"),
        (LARGE_D.set(labeler=jg.TrueLabels(), flip=0.05), "no flip"),
        (LARGE_D.set(n=20, d=20, norm=3, flip=0.3), "varies too much"),
        (LARGE_D.set(n=200, d=40, nu=1e-4, norm=1.3), "varies too much"),
        (LARGE_D.set(rounds=50), "at most 31 rounds"),
        (LARGE_D.set(model=CostSensitive()), "margin"),
    ],
)
def test_no_formula_is_given_outside_its_assumptions(experiment, reason):
    found = predict(experiment)
    assert (found.values, found.name) == ({}, "")
    assert reason in found.note


@pytest.mark.parametrize(
    "changes",
    [
        {"norm": 1.5},
        {"flip": 0, "correlation": 0},
        {"unlabeled_shift": 0, "outliers": 0, "unlabeled_prior": 0.5},
        {"sigma": 0.5, "covariance": 4 * np.eye(100)},
    ],
)
def test_another_spelling_of_the_plain_world_has_its_values(changes):
    assert predict(LARGE_D.set(**changes)).values == pytest.approx(predict(LARGE_D).values)
    assert bayes_error(LARGE_D.set(**changes)) == pytest.approx(bayes_error(LARGE_D))


def test_changes_to_the_unlabeled_rows_cannot_reach_supervised_learning():
    shifted = predict(LARGE_D.set(lam=0, unlabeled_shift=1)).values
    assert shifted["risk"] == predict(LARGE_D.set(method=jg.Supervised())).values["risk"]
    assert "keep_rate" not in shifted


def test_a_setting_that_no_formula_knows_must_be_at_its_default():
    class Extended(jg.Experiment):
        drift: float = jg.setting(0.0)

    plain = Extended(MIXTURE, jg.MeanEstimation())
    assert predict(plain).name == "exact"
    assert predict(plain.set(drift=0.1)).note == "exact: does not cover drift"


def test_one_doubtful_statistic_is_withheld_alone():
    found = predict(LARGE_D.set(threshold=6))
    assert "risk" in found.values and "keep_rate" not in found.values
    assert found.note.startswith("no keep_rate: it may be ")


def test_the_formula_that_shows_more_is_taken():
    # The proportional limit is asked first at these sizes, and withholds the gen-error.
    experiment = LARGE_D.set(d=10, norm=1, n=390, lam=1)
    first = predict(experiment, formulas=[one for one in FORMULAS if one.name == "proportional"])
    found = predict(experiment)
    assert "risk" in first.values and "gen_error" not in first.values
    assert found.name == "large-n limit" and "gen_error" in found.values


@pytest.mark.parametrize(
    "changes",
    [
        {"labeler": jg.TrueLabels()},
        {"teacher": "independent"},
        {"class_prior": 0.3},
        {"d": 5},
        {"flip": 0.1},
        {"outliers": 0.1},
    ],
)
def test_the_bayes_limit_is_absent_where_it_is_no_floor(changes):
    assert bayes_error(LARGE_D.set(model=jg.Sigmoid())) == bayes_error(LARGE_D) > 0
    assert np.isnan(bayes_error(LARGE_D.set(**changes)))


def test_the_formula_as_a_function(x64):
    experiment = jg.Experiment(jg.GaussianMixture(d=2), jg.MeanEstimation(), n=5, lam=10)
    formula = as_function(experiment.set(threshold=0, abstain="zero"), "threshold")
    slope = jax.jit(jax.jacfwd(lambda t: formula(threshold=t)["excess_risk"]))(0.5)
    assert slope == pytest.approx(0.0063643, rel=1e-4)
    with pytest.raises(jg.InputError, match="sigma is not among"):
        formula(sigma=2)


def test_a_setting_that_a_formula_holds_fixed_cannot_move():
    with pytest.raises(NoFormula, match="only eta = m/n"):
        as_function(MEAN.set(eta=2.5), "eta")
    formula = as_function(LARGE_D.set(n=10**5, eta=4), "eta")
    assert "error_rate" in jax.eval_shape(lambda eta: formula(eta=eta), 3.0)
