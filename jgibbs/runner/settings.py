"""Parts as plain JSON values: to store them, compare them, and build them again."""

import dataclasses
import hashlib
import math
import types
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import numpy as np

from jgibbs import data, methods, models, samplers
from jgibbs.errors import InputError
from jgibbs.simulation import Experiment

# Stored settings can name these classes and no others, so opening a result runs no foreign code.
_BUILT_IN = {"Experiment": Experiment} | {
    name: getattr(module, name)
    for module in (data, models, methods, samplers)
    for name in module.__all__
    if isinstance(getattr(module, name), type)
}


class Describer:
    """Describes parts, hashing each large array once however many cells share it."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[Any, dict]] = {}

    def __call__(self, value: Any, *, is_setting: bool = True) -> Any:
        if isinstance(value, eqx.Module):
            described = {"type": type(value).__name__} | _code_of(type(value))
            for field in dataclasses.fields(value):
                if field.init:
                    item = getattr(value, field.name)
                    described[field.name] = self(item, is_setting="check" in field.metadata)
            return described
        if eqx.is_array(value):
            # A table's rows and a network's weights stay out of the result.
            return self(value.tolist()) if is_setting or value.ndim == 0 else self._digest(value)
        if isinstance(value, list | tuple):
            return [self(item, is_setting=is_setting) for item in value]
        if isinstance(value, dict):
            return {str(key): self(item, is_setting=is_setting) for key, item in value.items()}
        if isinstance(value, float) and math.isinf(value):
            return str(value)  # JSON has no infinity
        if value is None or isinstance(value, str | int | float):
            return value
        return {"type": getattr(value, "__name__", type(value).__name__)} | _code_of(value)

    def _digest(self, array: Any) -> dict:
        if id(array) not in self._digests:
            digest = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
            self._digests[id(array)] = array, {"shape": list(array.shape), "sha256": digest}
        return self._digests[id(array)][1]


def rebuild(described: Any, name: str, replacements: dict[str, Any]) -> Any:
    """The value that was described. `replacements` supply what could not be stored."""
    if isinstance(described, list):
        return [rebuild(item, name, replacements) for item in described]
    if described in ("inf", "-inf"):
        return float(described)
    if not isinstance(described, dict):
        return described
    if name in replacements:
        if changed := next(differences(described, Describer()(replacements[name]), name), None):
            raise InputError(f"this is not the {name} that the result was made with: {changed}")
        return replacements[name]
    fields = {key: item for key, item in described.items() if key != "type"}
    stored = not any(isinstance(item, dict) and "sha256" in item for item in fields.values())
    if described.get("type") not in _BUILT_IN or "code" in described or not stored:
        raise InputError(f"the result does not hold its {name}; pass it as {name}=...")
    rebuilt = {key: rebuild(item, key, replacements) for key, item in fields.items()}
    return _BUILT_IN[described["type"]](**rebuilt)


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """A phrase for each place where two descriptions differ."""
    if old == new:
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield f"{name} was {_brief(old)} and is now {_brief(new)}"
    elif old.get("type") != new.get("type"):
        yield f"{name} was {old.get('type')} and is now {new.get('type')}"
    elif "sha256" in old or old.get("code") != new.get("code"):
        yield f"the {'data in' if 'sha256' in old else 'code of'} {name} changed"
    else:
        for key in old | new:
            inner = f"{name}.{key}" if name and name != "experiment" else key
            yield from differences(old.get(key), new.get(key), inner)


def _brief(value: Any) -> Any:
    return value.get("type", value) if isinstance(value, dict) else value


def _code_of(owner: Any) -> dict[str, str]:
    """A fingerprint of a user's class or function, so that an edited loss is not resumed."""
    if getattr(owner, "__module__", "").split(".")[0] in ("jgibbs", "equinox", "jax"):
        return {}
    members = [owner, *getattr(owner, "__dict__", {}).values()]
    codes = [getattr(member, "__code__", None) for member in members]
    text = repr([_instructions(code) for code in codes if code])
    return {"code": hashlib.sha256(text.encode()).hexdigest()[:16]}


def _instructions(code: Any) -> Any:
    if not isinstance(code, types.CodeType):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else code
    return code.co_code, code.co_names, [_instructions(constant) for constant in code.co_consts]
