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


def outermost_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`eqx.filter_jit` with compiler options, which JAX allows only outside any other jit."""

    @functools.cache
    def jitted() -> Callable[..., Any]:  # on first use, as importing must not start a backend
        options = cpu_options() if jax.default_backend() == "cpu" else None
        return eqx.filter_jit(function, compiler_options=options)  # type: ignore[call-overload]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted()(*args, **kwargs)

    return call


def cpu_options() -> dict[str, Any]:
    """XLA options that halve the compile time, and our programs run no slower."""
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    if jax.__version_info__ < (0, 11):  # later versions have only the new emitters
        options["xla_cpu_use_fusion_emitters"] = False
    return options
