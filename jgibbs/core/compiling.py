"""How the eager entry points compile and run their programs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import equinox as eqx
import jax

from jgibbs.errors import InputError

DTYPES = ("float64", "float32")

# Splitting each small loop between cores that are all busy costs a fifth of their time.
_ONE_CORE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise InputError(f"dtype must be {' or '.join(DTYPES)}, not {dtype!r}")


def check_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"seed must be a whole number from 0 to 2³² − 1, not {seed!r}")
    return int(seed)


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Work in `dtype`, with no TF32 on a GPU. It holds in this thread only, and not under jit."""
    check_dtype(dtype)
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def outermost_jit(function: Callable[..., Any], one_core: bool = False) -> Callable[..., Any]:
    """`eqx.filter_jit` with compiler options, which JAX allows only outside any other jit.

    `one_core` is for a program that every core runs a copy of.
    """

    @functools.cache
    def jitted() -> Callable[..., Any]:  # on first use, as importing must not start a backend
        on_cpu = jax.default_backend() == "cpu"
        options = cpu_options() | (_ONE_CORE if one_core else {}) if on_cpu else None
        return eqx.filter_jit(function, compiler_options=options)  # type: ignore[call-overload]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted()(*args, **kwargs)

    return call


def cpu_options() -> dict[str, Any]:
    """XLA options that halve the compile time, and use the widest vectors that the CPU has."""
    options = {"xla_cpu_prefer_vector_width": 512}
    # JAX 0.11 has only the new emitters, and at level 1 it miscompiles a vmapped Newton loop.
    if jax.__version_info__ < (0, 11):
        options |= {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}
    return options
