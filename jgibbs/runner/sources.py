"""Experiments from a command's words: a source's name or a table's file, and a model's name.

A result holds only a digest of a table, a network's weights or a kernel's centres. So it stores the
`Source` that built them, and a replay builds them again.
"""

import dataclasses
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import xarray as xr

from jgibbs.core import REAL, Data, Model
from jgibbs.data import GaussianMixture, LinearRegression, Table
from jgibbs.errors import InputError, whole_number
from jgibbs.models import GaussianKernel, LinearModel, Network
from jgibbs.runner.grid import build_grid
from jgibbs.runner.settings import rebuild, stored_settings
from jgibbs.simulation import Experiment
from jgibbs.tables import LabeledTable, read_like, read_table
from jgibbs.tables.bundled import is_bundled
from jgibbs.tables.encoder import located

SIMULATED = ("mean", "logistic", "regression")
ACTIVATIONS = {"tanh": jax.nn.tanh, "relu": jax.nn.relu}
MAX_CENTRES = 10_000
MAX_HIDDEN = 10_000

_FILES = ("data", "unlabeled_file")
_OF_THE_COLUMNS = ("label", "ignore", "encoder")  # a second table takes its columns from the first

Say = Callable[[str], Any]


@dataclasses.dataclass(frozen=True)
class Source:
    """The attributes are the command's options of the same names.

    Attributes:
        data: one of `SIMULATED`, a bundled set's name, or a file.
        reading: keywords of `read_table`.
    """

    data: str
    unlabeled_file: str | None = None
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    leave_out: str | None = None
    standardize: bool = True
    model: str | None = None
    hidden: int = 16
    centres: int | None = None
    intercept: bool = True
    outliers: bool = False
    activation: str = "tanh"
    gaussian: bool = False

    def experiment(
        self, given: Mapping[str, list], seed: int, say: Say, rows: LabeledTable | None = None
    ) -> tuple[Experiment, dict[str, list], "Source"]:
        """With the values that were given for each setting, and the file's `rows` if it is read.

        Returns:
            The experiment at their first values, the settings that must be axes, and this source
            with the settings that decide how a table is built.
        """
        given, source = dict(given), self
        if self.data in SIMULATED:
            data, unlabeled = self._simulated(given), None
        else:
            intercept, *others = given.pop("intercept", [True])
            if others:
                raise InputError("on a table, intercept takes one value. Run one sweep for each")
            outliers = "outliers" in given and not self.gaussian  # a mixture draws its own
            source = dataclasses.replace(self, intercept=intercept, outliers=outliers)
            table, unlabeled = source.tables(say, rows)
            data = table.gaussian() if self.gaussian else table
        n = given.get("n", [5 if self.data == "mean" else 50])[0]
        experiment = Experiment(data, self.model_for(data, seed), n=n, lam=0, unlabeled=unlabeled)
        corner = build_grid(
            experiment, given if "m" in given else {"lam": [1]} | given
        ).experiments[0]
        # A setting with one value goes into the experiment, unless it belongs to a swept part.
        paths = {name: corner.path(name) or () for name in given}
        swept = [paths[name] for name in given if len(given[name]) > 1 and paths[name]]
        axes = {
            name: values
            for name, values in given.items()
            if not (path := paths[name]) or any(path[: len(part)] == part for part in swept)
        }
        return corner, axes, source

    def tables(self, say: Say, rows: LabeledTable | None = None) -> tuple[Table, Table | None]:
        """The labeled table, and that of the unlabeled rows if they have their own."""
        regression = getattr(Model.from_name((self.model or "").lower()), "regression", False)
        rows = rows or read_table(self.data, **self.reading, regression=regression)
        say(rows.summary)
        if not (known := rows.is_labeled).all():
            say(
                "A simulation hides labels itself, so the unlabeled rows are left out. jgibbs fit "
                "uses them, and so does jgibbs tune for a threshold, with no --n, --lam or --m."
            )
        left_out = self._left_out(rows.classes, say)
        options: dict[str, Any] = {"standardize": self.standardize, "intercept": self.intercept}
        y = rows.labels[known].astype(float) if regression else rows.class_index[known]
        data = Table(rows.features[known], y, leave_out=left_out, **options)
        data = data.for_regression() if regression else data
        if self.unlabeled_file is None:
            return data, None
        reading = {k: v for k, v in self.reading.items() if k not in _OF_THE_COLUMNS}
        other = read_like(self.unlabeled_file, rows, **reading)
        say(other.summary)
        if regression:
            return data, Table(other.features, standardize=False, intercept=False)
        kept = other.class_index != (len(other.classes) if left_out is None else left_out)
        x, y = other.features[kept], other.class_index[kept]
        labeled = other.is_labeled.all() and len(set(y)) > 1
        return data, Table(x, y if labeled else None, standardize=False, intercept=False)

    def model_for(self, data: Data, seed: int) -> Model:
        if self.centres is not None:
            heads = LinearModel.by_name()
            usual = "least-squares" if data.classes == REAL else "squared"
            if (loss := (self.model or usual).lower()) not in heads:
                raise InputError(
                    f"centres needs one of the models {', '.join(heads)}, not {loss!r}"
                )
            centres = whole_number("centres", self.centres, 1, MAX_CENTRES)
            x = data.sample(jax.random.key(seed), centres)[0] if data.unlimited else data.x  # type: ignore[attr-defined]
            return GaussianKernel.on(x, heads[loss](), max_centres=centres, seed=seed)
        usual = {REAL: "least-squares", 2: "logistic"}.get(data.classes, "softmax")
        usual = "mean" if self.data == "mean" else usual
        if (name := (self.model or usual).lower()) == "mlp":
            hidden = whole_number("hidden", self.hidden, 1, MAX_HIDDEN)
            outputs: Any = "scalar" if data.classes <= 2 else data.classes
            key, activation = jax.random.key(seed), ACTIVATIONS.get(self.activation)
            if activation is None:
                raise InputError(f"activation must be tanh or relu, not {self.activation!r}")
            module = eqx.nn.MLP(data.feature_count, outputs, hidden, 1, activation, key=key)
            smooth, regression = self.activation == "tanh", data.classes == REAL
            return Network(module=module, smooth=smooth, regression=regression)
        if (model := Model.from_name(name)) is None:
            raise InputError(
                f"model must be one of {', '.join(Model.by_name())} or mlp, not {name!r}"
            )
        return model

    def attrs(self, folder: Path) -> dict[str, str]:
        """What a result in this folder stores of it. Each file has a second path, from there."""
        stored = dataclasses.asdict(self)
        for option in _FILES:
            if (name := stored[option]) is not None and self.data not in SIMULATED:
                beside = os.path.join(".", os.path.relpath(Path(name).resolve(), folder.resolve()))
                stored[option] = name, name if is_bundled(name) else beside
        if (encoder := self.reading.get("encoder")) is not None:
            stored["reading"]["encoder"] = located(encoder)
        return {"source": json.dumps(stored)}

    def _simulated(self, given: dict[str, list]) -> Data:
        """With its first values, so that a model built on the data sees the right features."""
        data: Any = GaussianMixture(mu=None if self.data == "mean" else 0.7)
        data = LinearRegression() if self.data == "regression" else data
        own = [name for name in given if name in data.__dataclass_fields__]
        if self.centres and (varied := [name for name in own if len(given[name]) > 1]):
            raise InputError(f"--centres come from the data, so {varied[0]} takes one value")
        return data.replace(**{name: given[name][0] for name in own})

    def _left_out(self, classes: Any, say: Say) -> int | None:
        if self.leave_out is None and not self.outliers:
            return None
        name = classes[-1] if self.leave_out is None else self.leave_out
        if name not in classes or len(classes) < 3:
            raise InputError(
                "outliers on a table are a class that is left out, so --leave-out must be one "
                f"of three classes or more, and the table has {', '.join(classes)}"
            )
        say(f"The class {name} is left out, to serve only as outliers.")
        return classes.index(name)


def stored_parts(
    result: xr.Dataset, folder: Path, given: Mapping[str, Any], say: Say
) -> dict[str, Any]:
    """The parts that `replay` needs for a result of the command, which is in this folder.

    `given` holds files that have moved, and options for reading in place of the stored ones.
    """
    with stored_settings(result) as settings:
        described, candidates = settings["experiment"], list(_stored_sources(result, settings))
        parts: dict[str, Any] = {}
        if described["data"]["type"] == "Table":
            parts = _stored_tables(described, candidates, folder, given, say)
        elif given:
            raise InputError(f"--{min(given).replace('_', '-')} needs a sweep that read a table")
        source = Source(**candidates[0])
        if source.centres or (source.model or "").lower() == "mlp":
            model = source.model_for(rebuild(described["data"], "data", parts), settings["seed"])
            parts |= {k: getattr(model, k) for k in ("module", "centres") if hasattr(model, k)}
    return parts


def _stored_tables(
    described: dict, candidates: list[dict], folder: Path, given: Mapping[str, Any], say: Say
) -> dict[str, Table]:
    streams, stored = described.get("unlabeled"), candidates[0]
    stream = (streams[0] if isinstance(streams, list) else streams) or {}
    tables = {"data": described["data"]}
    if stream.get("type") == "Table":
        tables["unlabeled"] = stream
    elif "unlabeled_file" in given:
        raise InputError("--unlabeled-file needs a sweep that had one")
    files = {k: given.get(k) or _find(k, stored[k], folder) for k in _FILES[: len(tables)]}
    reading = stored["reading"] | {k: v for k, v in given.items() if k not in _FILES}
    changes: dict[str, Any] = files | {"reading": reading}
    built = [Source(**stored | changes).tables(say)]
    built += [Source(**other | changes).tables(say=lambda _: None) for other in candidates[1:]]
    parts = {}
    for place, (name, file) in enumerate(zip(tables, files.values(), strict=True)):
        try:
            parts[name] = rebuild(tables[name], name, {name: [pair[place] for pair in built]})
        except InputError:
            raise InputError(
                f"{file} does not give the rows that the sweep used. It has changed, needs the "
                "sweep's options for reading, or was encoded otherwise by an earlier jgibbs"
            ) from None
    return parts


def _find(option: str, paths: list[str] | None, folder: Path) -> str:
    flag = f"--{option.replace('_', '-')} FILE"
    if paths is None:
        raise InputError(f"the result does not say where its table is. Give it with {flag}")
    typed, beside = paths
    if is_bundled(beside):
        return beside
    # The folder may have moved with the file, or alone.
    for path in (os.path.normpath(folder.resolve() / beside), typed):
        if Path(path).is_file():
            return path
    raise InputError(f"the sweep read {typed}, which is not there now. Give it with {flag}")


def _stored_sources(result: xr.Dataset, settings: dict) -> Iterator[dict]:
    """The fields of a result's `Source`, or those that it may have had if it stores none.

    Earlier results hold at most the options for reading. Their parts' digests tell the rest.
    """
    if "source" in result.attrs:
        yield json.loads(result.attrs["source"])
        return
    reading = json.loads(result.attrs.get("reading", "{}"))
    data, model = (settings["experiment"][name] for name in ("data", "model"))
    fields = {name: reading.pop(name, None) for name in (*_FILES, "leave_out")}
    fields |= {"reading": reading, "outliers": data.get("left_out") is not None}
    if model["type"] == "GaussianKernel":
        fields["centres"] = model["centres"]["shape"][0]
    elif "width_size" in model.get("module", ()):
        fields |= {"model": "mlp", "hidden": model["module"]["width_size"]}
    for standardize, intercept in itertools.product((True, False), repeat=2):
        yield fields | {"standardize": standardize, "intercept": intercept}
