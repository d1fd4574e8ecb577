"""How the eager entry points compile and run their programs."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jgibbs.core.part import is_traced
from jgibbs.core.transforms import fresh_view
from jgibbs.errors import InputError
from jgibbs.xla import SAFE_OPTIONS, hide_false_cache_errors

DTYPES = ("float64", "float32")
MAX_PROGRAMS = 48

_programs: dict[Hashable, "_Program"] = {}  # the most recently used is last
_programs_lock = threading.Lock()

# Splitting each small loop between cores that are all busy costs a fifth of their time.
_ONE_CORE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}

hide_false_cache_errors()


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise InputError(f"dtype must be {' or '.join(DTYPES)}, not {dtype!r}")


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Work in `dtype`, with no TF32 on a GPU. It holds in this thread only, and not under jit."""
    check_dtype(dtype)
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


class _Program:
    """One function, compiled for one kind of arguments. Dropping it frees its code."""

    def __init__(self, function: Callable[..., Any], static: Any, options: dict | None) -> None:
        def flat(*arrays: Any) -> tuple:
            args, kwargs = _join(arrays, static)
            outputs, rest = _split(function(*args, **kwargs))
            return outputs, _Static(rest)

        hide_false_cache_errors()  # the user may have turned the cache on at any time
        flat.__name__ = function.__name__
        self.jitted: Any = jax.jit(flat, compiler_options=options)
        self._first_call: Any = threading.Lock()

    def __call__(self, arrays: list) -> Any:
        # Other threads wait for the first call, or each would trace and compile it too.
        with self._first_call:
            arrays, static = self.jitted(*arrays)
        self._first_call = contextlib.nullcontext()
        return _join(arrays, static.value)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Static:
    value: Any


def _options_unless_nested(arrays: list) -> dict | None:
    nested = is_traced(arrays) or is_traced(jax.lax.iota(np.int32, 1))
    return cpu_options() if jax.default_backend() == "cpu" and not nested else None


def bounded_jit(
    function: Callable[..., Any], options: Callable[[list], dict | None] = _options_unless_nested
) -> Any:
    """Like `eqx.filter_jit`, but only the `MAX_PROGRAMS` most recently used programs are kept.

    JAX would keep them all. Each holds hundreds of memory maps, and Linux ends a process that has
    65,530. The result's `lower` takes the same arguments, and gives JAX's lowered program.
    """

    def program(args: tuple, kwargs: dict) -> tuple[_Program, list]:
        arrays, static = _split((args, kwargs))
        arrays = [fresh_view(array) for array in arrays]
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        chosen = options(arrays)
        key = function, options, chosen is None, static, shapes, jax.config.jax_enable_x64  # type: ignore[attr-defined]
        with _programs_lock:
            found = _programs.pop(key, None) or _Program(function, static, chosen)
            _programs[key] = found
            if len(_programs) > MAX_PROGRAMS:
                _programs.pop(next(iter(_programs))).jitted.clear_cache()
        return found, arrays

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        found, arrays = program(args, kwargs)
        return found(arrays)

    def lower(*args: Any, **kwargs: Any) -> jax.stages.Lowered:
        found, arrays = program(args, kwargs)
        return found.jitted.lower(*arrays)

    call.lower = lower  # type: ignore[attr-defined]
    return call


def outermost_jit(function: Callable[..., Any], one_core: bool = False) -> Any:
    """`bounded_jit` with compiler options, which JAX allows only outside any other jit.

    `one_core` is for a program that every core runs a copy of.
    """

    def options(arrays: list) -> dict | None:
        on_cpu = jax.default_backend() == "cpu"
        return cpu_options() | (_ONE_CORE if one_core else {}) if on_cpu else None

    return bounded_jit(function, options)


def _split(tree: Any) -> tuple[list, Hashable]:
    leaves, structure = jax.tree.flatten(tree)
    rest = tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
    return [leaf for leaf, other in zip(leaves, rest, strict=True) if other is None], (
        structure,
        rest,
    )


def _join(arrays: Iterable, static: Any) -> Any:
    (structure, rest), remaining = static, iter(arrays)
    return jax.tree.unflatten(structure, [next(remaining) if x is None else x for x in rest])


def cpu_options() -> dict[str, Any]:
    """XLA options for the CPU's widest vectors. Under JAX 0.10 they also halve the compile time."""
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    options["xla_cpu_parallel_codegen_split_count"] = 1  # splitting small programs only adds work
    # JAX 0.11 has only the new emitters, and at level 1 it miscompiles a vmapped Newton loop.
    if jax.__version_info__ < (0, 11):
        options |= {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}
    return options | SAFE_OPTIONS
