"""How the eager entry points compile and run their programs."""

import contextlib
import contextvars
import dataclasses
import functools
import threading
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jgibbs.compiler.cache import hide_false_cache_errors
from jgibbs.compiler.digest import holds_foreign_code, jaxpr_digest
from jgibbs.compiler.options import cpu_options
from jgibbs.compiler.precision import fresh_view
from jgibbs.compiler.tracing import is_traced

MAX_PROGRAMS = 48

_programs: dict[Hashable, "_Program"] = {}  # the most recently used is last
_programs_lock = threading.Lock()
_run: contextvars.ContextVar[str] = contextvars.ContextVar("run")


hide_false_cache_errors()


def current_run() -> str:
    """The name of the enclosing `one_run`, or else a new one."""
    return _run.get(None) or uuid.uuid4().hex


@contextlib.contextmanager
def one_run(name: str | None = None) -> Iterator[None]:
    """Take a user's code not to change in here, so that it is traced once and not on each call.

    Another thread or process joins a run by its name.
    """
    token = _run.set(name or current_run())
    try:
        yield
    finally:
        _run.reset(token)


class _Program:
    """One function, compiled for one kind of arguments. Dropping it frees its code.

    Attributes:
        digest: of the traced program, if the arguments hold a user's code.
    """

    def __init__(
        self, function: Callable[..., Any], static: Any, options: dict | None, is_foreign: bool
    ) -> None:
        hide_false_cache_errors()  # the user may have turned the cache on at any time
        self._function, self._static, self._options = function, static, options
        self._is_foreign, self._traced_in, self.digest = is_foreign, "", ""
        self._tracing = threading.Lock()
        self._first_call: Any = threading.Lock()
        self.jitted = self._new_jit()

    def __call__(self, arrays: list) -> Any:
        # Other threads wait for the first call, or each would trace and compile it too.
        with self._first_call:
            arrays, static = self.jitted(*arrays)
        self._first_call = contextlib.nullcontext()
        return _join(arrays, static.value)

    def follow_users_code(self, arrays: list) -> None:
        """Trace it afresh in each run, and compile again only if that gives another program."""
        if not self._is_foreign:
            return
        with self._tracing:
            if (run := current_run()) == self._traced_in:
                return
            jitted = self._new_jit()
            if (digest := jaxpr_digest(jitted.trace(*arrays).jaxpr)) != self.digest:
                self.jitted.clear_cache()
                self.jitted, self.digest, self._first_call = jitted, digest, threading.Lock()
            self._traced_in = run

    def _new_jit(self) -> Any:
        function, static = self._function, self._static

        def flat(*arrays: Any) -> tuple:
            args, kwargs = _join(arrays, static)
            outputs, rest = _split(function(*args, **kwargs))
            return outputs, _Static(rest)

        flat.__name__ = function.__name__
        return jax.jit(flat, compiler_options=self._options)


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
    65,530. JAX would also go on using a program after a value that a user's function reads has
    changed, and this does not.

    The result's `digest` takes the same arguments. It names the traced program if a user's code
    enters it, and compiles nothing.
    """

    def program(args: tuple, kwargs: dict) -> tuple[_Program, list]:
        arrays, static = _split((args, kwargs))
        arrays = [fresh_view(array) for array in arrays]
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        chosen = options(arrays)
        key = function, options, chosen is None, static, shapes, jax.config.jax_enable_x64  # type: ignore[attr-defined]
        with _programs_lock:
            found = _programs.pop(key, None) or _Program(
                function, static, chosen, holds_foreign_code((args, kwargs))
            )
            _programs[key] = found
            if len(_programs) > MAX_PROGRAMS:
                _programs.pop(next(iter(_programs))).jitted.clear_cache()
        found.follow_users_code(arrays)
        return found, arrays

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        found, arrays = program(args, kwargs)
        return found(arrays)

    def digest(*args: Any, **kwargs: Any) -> str:
        return program(args, kwargs)[0].digest

    call.digest = digest  # type: ignore[attr-defined]
    return call


def outermost_jit(
    function: Callable[..., Any], one_core: bool = False, more_options: dict | None = None
) -> Any:
    """`bounded_jit` with compiler options, which JAX allows only outside any other jit.

    `one_core` is for a program that every core runs a copy of.
    """

    def options(arrays: list) -> dict | None:
        is_cpu = jax.default_backend() == "cpu"
        return cpu_options(one_core) | (more_options or {}) if is_cpu else None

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
