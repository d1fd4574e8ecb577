import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgibbs.compiler.rerun import rerun_where

SHAPE = 8, 12
ROWS, COLUMNS = 100 * np.arange(SHAPE[0]), np.arange(SHAPE[1])
ran = []


@functools.partial(jax.jit, static_argnums=1)
def table(needed, often):
    """Under two vmaps, each of which maps one of the inputs and shares the other."""

    def entry(needed, row, column):
        def work():
            jax.debug.callback(lambda value: ran.append(int(value)), row + column)
            return row + column

        return rerun_where(needed, work, jnp.int32(-1), often=often)

    return jax.vmap(jax.vmap(entry, (0, None, 0)), (0, 0, None))(needed, ROWS, COLUMNS)


@pytest.mark.parametrize("often", [False, True])
@given(chosen=st.sets(st.integers(0, 95)), inverted=st.booleans())
def test_only_the_lanes_that_need_it_run(often, chosen, inverted):
    needed = np.isin(np.arange(96), list(chosen), invert=inverted).reshape(SHAPE)
    values = ROWS[:, None] + COLUMNS
    ran.clear()
    np.testing.assert_array_equal(table(needed, often), np.where(needed, values, -1))
    jax.effects_barrier()
    takes_all = often and needed.mean() > 0.5
    assert set(ran) == set((values if takes_all else values[needed]).ravel())
    assert takes_all or len(ran) < needed.sum() + 6


@pytest.mark.parametrize("needed", [False, True])
def test_alone_it_is_a_branch(needed):
    found = rerun_where(jnp.asarray(needed), lambda: jnp.ones(2), jnp.zeros(2))
    np.testing.assert_array_equal(found, [needed, needed])
