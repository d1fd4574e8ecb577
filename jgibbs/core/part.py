"""The base of everything that goes into an experiment, and its checked settings."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jgibbs.compiler.tracing import is_traced
from jgibbs.errors import InputError, whole_number

Setting = Any
"""A number or an array: NumPy float64 while it is concrete, a tracer under jit or grad."""


def python_number(value: Any) -> Any:
    """A concrete NumPy or JAX scalar as a Python one, which a static field needs."""
    if getattr(value, "ndim", None) != 0 or is_traced(value):
        return value
    return _as_float64(value).item() if value.dtype.kind == "f" else value.item()


def setting(
    default: Any = dataclasses.MISSING,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    strict: bool = False,
    infinite: bool = False,
    ndim: int = 0,
    words: Sequence[str] = (),
    **metadata: Any,
) -> Any:
    """A continuous field. It is an array leaf, so a new value never recompiles.

    `strict` leaves out the bounds themselves, `infinite` allows +inf, and `ndim` is the most
    axes that the value may have. `words` may stand in place of a number.
    """

    def check(name: str, value: Any) -> None:
        if isinstance(value, str) and value in words:
            return
        if not eqx.is_array(value):
            raise InputError(f"{name} must be {' or '.join(['a number', *words])}, not {value!r}")
        if value.ndim > ndim:
            shape = "one number" if ndim == 0 else f"an array of at most {ndim} axes"
            raise InputError(f"{name} must be {shape}, but has shape {value.shape}")
        if is_traced(value):
            return
        inside = (low < value) & (value < high) if strict else (low <= value) & (value <= high)
        if not np.all((inside & np.isfinite(value)) | (infinite & (value == math.inf))):
            limits = [] if infinite else ["finite"]
            limits += [f"{'above' if strict else 'at least'} {low:g}"] * (low > -math.inf)
            limits += [f"{'below' if strict else 'at most'} {high:g}"] * (high < math.inf)
            raise InputError(
                f"{name} must be {' and '.join(limits) or 'a number'}, not {_show(value)}"
            )

    metadata |= {"check": check, "bounds": (low, high), "strict": strict, "words": tuple(words)}
    return eqx.field(default=default, converter=_as_float64, metadata=metadata)


def as_count(value: Any) -> Any:
    """A whole number as a Python int. Anything else is left for a check to name."""
    value = python_number(value)
    whole = isinstance(value, Real) and float(value).is_integer()
    return int(value) if whole else value


def count(
    default: Any = dataclasses.MISSING, *, low: int = 1, high: float = math.inf, repr: bool = True
) -> Any:
    """A whole-number field. It is static, as it sets a shape."""

    def check(name: str, value: Any) -> None:
        if is_traced(value):
            raise InputError(f"{name} is discrete, so it cannot be traced or differentiated")
        whole_number(name, value, low, high)

    metadata = {"check": check, "whole": True}
    return eqx.field(default=default, static=True, repr=repr, converter=as_count, metadata=metadata)


def choice(default: str, options: Sequence[str]) -> Any:
    """A field that holds one of a few words."""

    def check(name: str, value: Any) -> None:
        if value not in options:
            raise InputError(f"{name} must be one of {', '.join(options)}, not {value!r}")

    metadata = {"check": check, "options": tuple(options)}
    return eqx.field(default=default, static=True, metadata=metadata)


def flag(default: bool) -> Any:
    """A field that is on or off."""

    def check(name: str, value: Any) -> None:
        if not isinstance(value, bool):
            raise InputError(f"{name} must be True or False, not {value!r}")

    metadata = {"check": check, "flag": True}
    return eqx.field(default=default, static=True, converter=python_number, metadata=metadata)


def slot(kind: type["Part"], default: Any = dataclasses.MISSING, **metadata: Any) -> Any:
    """A field that holds another part. A built-in one may be given by its name."""

    def check(name: str, value: Any) -> None:
        if isinstance(value, str) and (known := kind.by_name()):
            raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")
        if not isinstance(value, kind):
            raise InputError(f"{name} must be a jgibbs.{kind.__name__} object, not {value!r}")

    def convert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value == "none" and default is None:
            return None
        return kind.from_name(value) or value  # the check knows the field, and so can say more

    metadata |= {"check": check, "kind": kind}
    return eqx.field(default=default, converter=convert, metadata=metadata)


def delegated(field: str, member: str) -> Any:
    """A property that is the same member of the part in one of its fields."""
    return property(lambda self: getattr(getattr(self, field), member))


class Part(eqx.Module):
    """An Equinox module that checks its settings by name and prints briefly.

    Attributes:
        rotation_invariant: it cannot tell if each trial's features are turned by a rotation of
            their own. If no part can, wide rows are drawn in their own span. A subclass has to
            declare it again, as any method that it replaces could tell.
    """

    rotation_invariant: ClassVar[bool] = False
    _sealed: ClassVar[tuple[str, ...]] = ()  # the methods that its closed forms assume
    _spellings: ClassVar[tuple[str, ...]] = ()  # fields that give one quantity in different ways

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "rotation_invariant" not in vars(cls):
            cls.rotation_invariant = False
        for base in cls.__bases__:
            for name in vars(cls).keys() & getattr(base, "_sealed", ()):
                if not getattr(getattr(base, name), "__isabstractmethod__", False):
                    raise InputError(
                        f"{cls.__name__} cannot replace {name}, since the closed forms that it "
                        f"inherits from {base.__name__} would then be wrong. Subclass jgibbs.Model "
                        "or jgibbs.Data instead, or write the score_loss of a jgibbs.LinearModel"
                    )

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            check: Callable | None = field.metadata.get("check")
            value = getattr(self, field.name)
            if check and not (value is None and field.default is None):
                check(field.name, value)

    @classmethod
    def by_name(cls) -> dict[str, type[Self]]:
        """The built-in parts of this kind that have a name, such as the labeler `hard`."""
        found: dict[str, type[Self]] = {}
        for kind in cls.__subclasses__():
            is_ours = kind.__module__.startswith("jgibbs.") and not inspect.isabstract(kind)
            if is_ours and isinstance(name := vars(kind).get("name"), str):
                found[name] = kind
            found |= kind.by_name()
        return dict(sorted(found.items()))

    @classmethod
    def from_name(cls, name: str) -> Self | None:
        """The built-in part with this name, at its defaults."""
        kind = cls.by_name().get(name)
        return None if kind is None else kind()

    def overrides(self, member: str) -> bool:
        """Whether its class has replaced the interface's default."""
        return sum(member in vars(kind) for kind in type(self).__mro__) > 1

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        if any(changes.get(name) is not None for name in self._spellings):
            changes = dict.fromkeys(self._spellings) | changes
        return dataclasses.replace(self, **changes)

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={_show(value)}"
            for field in dataclasses.fields(self)
            if field.repr and _show(value := getattr(self, field.name)) != _show(field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def _as_float64(value: Any) -> Any:
    if is_traced(value):
        return jnp.asarray(value, float)
    if value is None or isinstance(value, str):
        return value
    try:
        # jnp.asarray would round to float32 here, before the run has picked its precision.
        array = np.asarray(value)
        # A float32 stands for the decimal that it prints as: 0.1, and not 0.10000000149.
        return np.asarray(array.astype(str) if array.dtype == np.float32 else array, np.float64)
    except (TypeError, ValueError):
        return value  # the field's check knows its name, and so can say more


def _show(value: Any) -> str:
    if isinstance(value, float) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return f"{value:g}"
    if isinstance(value, np.ndarray) and value.size <= 12:
        return f"[{', '.join(_show(np.asarray(item)) for item in value)}]"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_show, value))}]"
    if eqx.is_array(value):
        return f"<array {value.shape}>"
    if callable(value) and not isinstance(value, Part):
        return getattr(value, "__name__", type(value).__name__)
    return repr(value)
