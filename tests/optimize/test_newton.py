import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgibbs.optimize.newton import solve

jitted = jax.jit(solve)


@given(st.integers(1, 4), st.integers(0, 1000))
def test_solve_agrees_with_numpy(size, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, 2 * size)) * 10 ** rng.uniform(-3, 3, (size, 1))
    matrix, vector = root @ root.T, rng.normal(size=size)
    with jax.enable_x64():
        np.testing.assert_allclose(jitted(matrix, vector), np.linalg.solve(matrix, vector), 1e-8)


@pytest.mark.parametrize("size", [1, 3, 4])
def test_negative_curvature_gives_nan(size, x64):
    matrix = np.diag([1.0] * (size - 1) + [-1.0])
    assert np.isnan(jitted(matrix, np.ones(size))).all()
