"""Rows of weight 0 let sizes share a program, and change no number."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgibbs as jg
from jgibbs.compiler import programs
from jgibbs.core import Status
from jgibbs.runner.driver import Runner
from jgibbs.simulation.statistics import select_statistics
from tests.experiments import LOGISTIC, MEAN

slow = pytest.mark.slow
DEFAULT = select_statistics(None)
_rng = np.random.default_rng(0)
_labels = _rng.integers(3, size=2000)
TABLE = jg.Table(_rng.normal(size=(2000, 3)) + np.eye(3)[_labels], _labels)
ON_TABLE = jg.Experiment(TABLE, jg.Softmax(0.1), n=13, lam=2)
SMALL = LOGISTIC.set(n=13, lam=2)


class Rows(jg.Statistic):
    """A user's statistic, which may count rows, and so is never shown any padding."""

    rotation_invariant = True

    def measure(self, outcome):
        return outcome.risk * 0 + len(outcome.labeled.y)


CASES = {
    "table": ON_TABLE.set(teacher="independent", flip=0.1),
    "mixture": pytest.param(SMALL.set(flip=0.1, outliers=0.1, threshold=0.5), marks=slow),
    "span": pytest.param(SMALL.set(d=300, mu=0.1, teacher="independent"), marks=slow),
    "mean": pytest.param(MEAN.set(n=13, alpha=20.0), marks=slow),
    "fresh rounds": pytest.param(SMALL.set(rounds=2, pool="fresh"), marks=slow),
    "minibatches": pytest.param(SMALL.set(solver=jg.SGD(train_steps=5, batch_size=16)), marks=slow),
    "labeler": pytest.param(ON_TABLE.set(labeler="aligned+freematch"), marks=slow),
    "regression": pytest.param(
        jg.Experiment(jg.LinearRegression(d=3), jg.LeastSquares(0.1), n=13), marks=slow
    ),
} | {
    name: pytest.param(SMALL.set(method=name), marks=slow)
    for name in jg.Method.by_name()
    if name != "pseudo-label"
}


@pytest.mark.parametrize("experiment", CASES.values(), ids=CASES)
def test_padded_labeled_rows_change_no_statistic(experiment):
    asked = ["default"] + ["calibration_error"] * (experiment.data is TABLE)
    runner, wanted = Runner(), select_statistics(asked)
    (group,) = runner.plan([experiment], wanted).groups
    assert (group.padded.sizes.labeled > 13) == experiment.method.allows_padding
    padded = runner.score([experiment], wanted, blocks=32)
    plain = runner.score([experiment], select_statistics([*asked, Rows()]), blocks=32)
    assert plain["rows"].item() == 13 and np.isfinite(plain["gen_error"].item())
    for name in set(padded.data_vars) & set(wanted.by_name):
        np.testing.assert_allclose(padded[name], plain[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_a_learning_curve_and_a_later_size_need_no_more_programs():
    def compiled_by(sizes):
        before = set(programs._programs)
        Runner().score([LOGISTIC.set(n=n, lam=4) for n in sizes], DEFAULT, blocks=2)
        return len(set(programs._programs) - before)

    compiled_by([50])
    assert compiled_by([60]) == compiled_by([10, 20, 40]) == 0
    groups = Runner().plan([LOGISTIC.set(n=n) for n in (10, 20, 40, 80, 160)], DEFAULT).groups
    assert {group.padded.sizes for group in groups} == {(160, 160 * LOGISTIC.lam, 0)}


def test_costly_rows_are_not_padded():
    wide = jg.Experiment(jg.GaussianMixture(d=500, correlation=0.1), jg.Logistic(), n=500, lam=10)
    groups = Runner().plan([wide, wide.set(n=200)], DEFAULT).groups
    assert [group.padded.sizes for group in groups] == [group.sizes for group in groups]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.integers(2, 300), min_size=1, max_size=3), st.floats(0, 4), st.booleans())
def test_padding_has_room_for_every_cell_and_keeps_a_tables_blocks(sizes, lam, on_table):
    base = ON_TABLE if on_table else LOGISTIC
    cells = [base.set(n=n, lam=share * lam) for n in sizes for share in (0.3, 1)]
    plan = Runner().plan(cells, DEFAULT)
    for index, cell in enumerate(cells):
        group, program = plan.place(index)
        assert cell.sizes.unlabeled <= program.width <= group.padded.sizes.unlabeled
        assert cell.n <= group.padded.sizes.labeled
        assert group.padded.world.block_size(group.padded.sizes) == group.block_size


@slow
def test_only_the_blocks_that_the_first_attempt_left_are_run_again():
    refitted = set()

    class Hasty(jg.Minimiser):
        def solve(self, key, risk, start):
            w = super().solve(key, risk, start).w
            return jg.Fit(w, Status.NOT_CONVERGED * (jax.random.uniform(key) < 0.01))

    class Thorough(jg.Minimiser):
        def first_attempt(self, model):
            return Hasty()

        def solve(self, key, risk, start):
            fit = super().solve(key, risk, start)
            jax.debug.callback(lambda w: refitted.add(w.tobytes()), fit.w)
            return fit

    def score(solver):
        return Runner().score([MEAN.set(method="supervised", solver=solver)], DEFAULT, blocks=32)

    failed = score(Hasty())["status"].any("trial").sum()
    risks = score(Thorough())["risk_blocks"]
    assert 0 < failed < 16 and len(refitted) == 16 * failed
    np.testing.assert_allclose(risks, score(jg.Minimiser())["risk_blocks"])


@slow
def test_what_the_first_attempt_cannot_finish_is_run_again():
    # Columns of every size from 1 to 10⁸ stall a search by gradients, but not Newton's method.
    labels = _rng.integers(2, size=1000)
    x = (_rng.normal(size=(1000, 40)) + 0.2 * labels[:, None]) * np.geomspace(1e-4, 1e4, 40)
    table = jg.Table(x, labels, standardize=False)
    experiment = jg.Experiment(table, jg.Logistic(1e-9), n=300)

    class Whole(jg.Minimiser):
        """A subclass gets no first attempt."""

    before = set(programs._programs)
    scores = Runner().score([experiment], DEFAULT, blocks=2)
    assert sum(key[0].__name__ == "_draw" for key in set(programs._programs) - before) == 2
    expected = Runner().score([experiment.set(solver=Whole())], DEFAULT, blocks=2)
    assert np.isfinite(scores["risk"].item())
    np.testing.assert_allclose(scores["risk"], expected["risk"], rtol=1e-5)
