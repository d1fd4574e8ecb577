"""Choosing float32 or float64 for one run, without changing the user's own setting."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jgibbs.errors import InputError

T = TypeVar("T")


DTYPES = ("float64", "float32")


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise InputError(f"dtype must be {' or '.join(DTYPES)}, not {dtype!r}")


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Work in `dtype`, with no TF32 on a GPU. It holds in this thread only, and not under jit."""
    check_dtype(dtype)
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def to_working_precision(tree: T) -> T:
    """Cast every floating-point array to the caller's default precision."""
    return jax.tree.map(
        lambda x: jnp.asarray(fresh_view(x), float) if eqx.is_inexact_array(x) else x, tree
    )


def cast(tree: T, dtype: Any) -> T:
    """With every floating-point array in this precision."""
    return jax.tree.map(lambda x: jnp.asarray(x, dtype) if eqx.is_inexact_array(x) else x, tree)


def fresh_view(array: Any) -> Any:
    """JAX remembers its conversion of each NumPy object, even after the precision has changed."""
    return array.view() if isinstance(array, np.ndarray) else array


def device_put(tree: T, dtype: str, device: Any = None) -> T:
    """Copy a tree's arrays to a device, with the floating-point ones cast to `dtype`."""

    def put(leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        cast = np.asarray(leaf, dtype if eqx.is_inexact_array(leaf) else None)
        return jax.device_put(fresh_view(cast), device)

    return jax.tree.map(put, tree)
