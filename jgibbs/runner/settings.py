"""Parts as plain JSON values: to store them, compare them, and build them again."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import equinox as eqx
import numpy as np
import xarray as xr

from jgibbs.compiler.digest import array_digest, is_foreign
from jgibbs.core import Data
from jgibbs.errors import InputError
from jgibbs.simulation import Experiment, catalogue
from jgibbs.simulation.statistics.selection import BUILT_IN

# Stored settings can name these classes and no others, so opening a result runs no foreign code.
_BUILT_IN = catalogue.PARTS | {
    kind.__name__: kind for kind in (Experiment, *map(type, BUILT_IN.values()))
}


def describe(value: Any, *, is_setting: bool = True, seen: dict | None = None) -> Any:
    """A part, or any other value, as JSON can hold it. `seen` spares work on shared parts."""
    seen = {} if seen is None else seen
    if isinstance(value, eqx.Module) and id(value) not in seen:
        fields = {
            field.name: describe(
                getattr(value, field.name), is_setting="check" in field.metadata, seen=seen
            )
            for field in dataclasses.fields(value)
            if field.init
        }
        # The part is kept alive, so that no other gets its id.
        seen[id(value)] = _kind_of(value) | fields, value
    if id(value) in seen:
        return seen[id(value)][0]
    if eqx.is_array(value):
        if is_setting or value.ndim == 0:
            return describe(value.tolist()) if np.isinf(value).any() else value.tolist()
        # A table's rows and a network's weights stay out of the result.
        return {"shape": list(value.shape), "sha256": array_digest(value)}
    if isinstance(value, list | tuple):
        return [describe(item, is_setting=is_setting, seen=seen) for item in value]
    if isinstance(value, dict):
        return {str(key): describe(item, is_setting=is_setting) for key, item in value.items()}
    if isinstance(value, float) and math.isinf(value):
        return str(value)  # JSON has no infinity
    if value is None or isinstance(value, str | int | float):
        return value
    return _kind_of(value)


@contextlib.contextmanager
def stored_settings(result: xr.Dataset) -> Iterator[dict]:
    """A result's settings. While they are in use, a missing or misshapen one is an `InputError`."""
    try:
        yield json.loads(result.attrs["settings"])
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"the result's settings are damaged, or are not those of a sweep ({error!r})"
        ) from error


def rebuild(described: Any, name: str, replacements: Mapping[str, Any]) -> Any:
    """The value that was described. `replacements` supply what could not be stored."""
    if isinstance(described, list):
        return _rebuild_each(described, name, replacements)
    if described in ("inf", "-inf"):
        return float(described)
    if not isinstance(described, dict):
        return described
    fields = {key: item for key, item in described.items() if key != "type"}
    lacks_array = any(_is_digest(item) and key not in replacements for key, item in fields.items())
    stored = described.get("type") in _BUILT_IN and "code" not in described and not lacks_array
    # The values given for an axis need not include those that are stored.
    if name in replacements and (not stored or isinstance(replacements[name], eqx.Module)):
        return _matching(described, name, replacements[name])
    if not stored:
        raise InputError(
            f"the result does not hold its {name}. In Python, pass it to replay as {name}=..."
        )
    rebuilt = {key: rebuild(item, key, replacements) for key, item in fields.items()}
    return _BUILT_IN[described["type"]](**rebuilt)


def _is_digest(described: Any) -> bool:
    return isinstance(described, dict) and "sha256" in described


def _rebuild_each(described: list, name: str, replacements: Mapping[str, Any]) -> list:
    if name not in replacements:
        return [rebuild(item, name, replacements) for item in described]
    given, rebuilt = _as_list(replacements[name]), []
    for item in described:
        rebuilt.append(rebuild(item, name, {**replacements, name: given}))
        # Two functions look alike, so those that are given are used in their order.
        given.sort(key=lambda part: part is rebuilt[-1])
    return rebuilt


def _as_list(given: Any) -> list:
    if isinstance(given, dict):
        return list(given.values())
    return list(given) if isinstance(given, list | tuple) else [given]


def _matching(described: dict, name: str, given: Any) -> Any:
    changed = "none was given"
    for part in _as_list(given):
        if described.get("labels", ()) is None and isinstance(part, Data):
            part = part.for_regression()  # as the experiment did
        # A part may have gained fields since it was stored.
        shared = {
            key: item for key, item in describe(part, is_setting=False).items() if key in described
        }
        if not (changed := next(differences(described, shared, name), "")):
            return part
    raise InputError(f"this is not the {name} that the result was made with: {changed}")


def part_names(described: Any) -> set[str]:
    """The names under which a description holds something other than a plain value."""
    if isinstance(described, list):
        return set().union(*map(part_names, described))
    if not isinstance(described, dict):
        return set()
    nested = {key: item for key, item in described.items() if isinstance(item, dict | list)}
    return nested.keys() | part_names(list(nested.values()))


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """A phrase for each place where two descriptions differ."""
    if old == new:
        return
    if _are_lists_of_parts(old, new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, name)
    elif not (isinstance(old, dict) and isinstance(new, dict)):
        yield f"{name} was {_brief(old)} and is now {_brief(new)}"
    elif old.get("type") != new.get("type"):
        yield f"{name} was {old.get('type')} and is now {new.get('type')}"
    elif "sha256" in old:
        yield f"the data in {name} changed"
    else:
        for key in [key for key in old | new if key != "code"]:
            yield from differences(old.get(key), new.get(key), _path(name, key))


def own_parts(described: Any, name: str = "") -> Iterator[str]:
    """The paths of the outermost parts whose code is not jgibbs's."""
    if isinstance(described, list):
        for item in described:
            yield from own_parts(item, name)
    elif isinstance(described, dict) and "code" in described:
        yield name
    elif isinstance(described, dict):
        for key, item in described.items():
            yield from own_parts(item, _path(name, key))


def _path(name: str, key: str) -> str:
    return f"{name}.{key}" if name and name != "experiment" else key


def _brief(value: Any) -> Any:
    return value.get("type", value) if isinstance(value, dict) else value


def _are_lists_of_parts(old: Any, new: Any) -> bool:
    alike = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    return alike and any(isinstance(item, dict) for item in old)


def _kind_of(value: Any) -> dict[str, Any]:
    """`code` marks what cannot be built again from its name. A cell's id follows that code."""
    name = type(value).__name__
    name = name if isinstance(value, eqx.Module) else getattr(value, "__name__", name)
    return {"type": name} | ({"code": True} if is_foreign(value) else {})
