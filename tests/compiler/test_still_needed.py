"""Each test shows a fault of JAX's own, with no jgibbs. When one fails, its work-around can go.

It can go once the test fails under the oldest JAX that `pyproject.toml` allows, on x86-64.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.compiler.processes import run_python

pytestmark = pytest.mark.slow

WRONG_SUMS = """
import jax, jax.numpy as jnp, numpy as np
random = np.random.default_rng(0).random

def is_wrong(function, *arrays):
    return not np.allclose(jax.jit(function)(*arrays), function(*arrays), rtol=1e-4)

matrix = random((3, 3))
many_rows = is_wrong(jax.vmap(lambda row: (matrix @ row).max()), random((32_769, 3)))
with jax.enable_x64():
    constant = is_wrong(
        lambda w, t, c: ((t + w @ jnp.full((8, 512), c)) * t).sum(axis=1),
        random((3, 8)), random((24, 3, 512)), 1.0,
    )
print(many_rows or constant)
"""
CACHED = """
import jax
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(lambda x: 2 * x)(1.0)
"""


def test_unfused_products():
    # Without jgibbs, JAX logs a false error for each program that it finds in its cache.
    assert run_python(WRONG_SUMS, JAX_COMPILATION_CACHE_DIR=None) == "True"


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="it keeps its barriers")
def test_in_memory():
    def through_barrier(x):
        return jnp.cos(jax.lax.optimization_barrier(jnp.sin(x)))

    program = jax.jit(through_barrier).lower(jnp.ones(9)).compile().as_text()
    assert program.count(" fusion(") == 1, "a barrier keeps two steps apart"


def test_threefry():
    program = jax.jit(lambda key: jax.random.bits(key, (9,))).lower(jax.random.key(0))
    assert "stablehlo.while" in program.as_text(), "JAX writes its rounds out"


def test_fresh_view():
    array = np.ones(3)
    program = jax.jit(lambda x: jax.jit(jnp.multiply)(x, array))
    program(1.0)
    with jax.enable_x64(), pytest.raises(jax.errors.JaxRuntimeError, match="incompatible size"):
        jax.jit(jnp.sin)(array).block_until_ready()


def test_dropping_damaged_cache_entries(tmp_path):
    variables = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "PYTHONWARNINGS": "ignore"}
    run_python(CACHED, **variables)
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(b"")
    run_python(CACHED, **variables)
    assert entry.read_bytes() == b""
