"""A table's classifier as JSON, which holds numbers and names and no code.

`model.json` has a `format`, a `version`, its `content`, and the `sha256` of
`json.dumps(content, sort_keys=True)`. The content holds the `classes`, the `feature_encoding`, and
a linear model's `Predictor.to_dict`.

Kernels, graphs and trees are made of training rows and their labels. Such a predictor's `to_dict`
is the `content` of a second file, `model.training-data.json`. The first then holds only the
model's `kind`, and that file's digest as `training_data`.

Version 4 added two kinds of column to the encoding, `array` and `embedding`.
"""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jgibbs.errors import InputError
from jgibbs.estimators.ensemble.mixture import Mixture
from jgibbs.files import atomic, replacing
from jgibbs.scaling import Bounds
from jgibbs.tables import FeatureEncoding

if TYPE_CHECKING:
    from jgibbs.estimators.linear.predictor import Predictor

FILE_NAME = "model.json"
FORMAT, DATA_FORMAT = "jgibbs-classifier", "jgibbs-training-data"
VERSION = 4
_KINDS_WITHOUT_ROWS = ("logistic", "softmax", "squared")


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """What `jgibbs fit` saves and `jgibbs predict` opens.

    Attributes:
        classes: the classes, as the table spelled them.
        feature_encoding: how the table's columns become features, for `read_features`.
        predictor: a fitted classifier's `predictor_`.
    """

    classes: tuple[str, ...]
    feature_encoding: FeatureEncoding
    predictor: "Mixture | Predictor"

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Each row's probability of each of `classes`."""
        return np.exp(self.predictor.log_proba(features))

    def save(self, path: str | Path) -> None:
        """Write the model whole, or not at all. No row or label goes into this file.

        An ensemble or a kernel model needs training rows. For `NAME.json`, they go into
        `NAME.training-data.json` beside it.
        """
        path, fitted = Path(path), self.predictor.to_dict()
        with replacing(path.parent, saved_data(path)) as folder:
            if (kind := fitted["model"]["kind"]) not in _KINDS_WITHOUT_ROWS:
                data = _write(data_path(folder / path.name), format=DATA_FORMAT, content=fitted)
                fitted = {"model": {"kind": kind}, "training_data": _sha256(data)}
            encoding = self.feature_encoding.to_dict()
            content = {"classes": list(self.classes), "feature_encoding": encoding, **fitted}
            header = {"format": FORMAT, "version": VERSION, "sha256": _digest(content)}
            _write(folder / path.name, **header, content=content)

    @staticmethod
    def load(path: str | Path) -> "SavedModel":
        """Open a model's file, or the folder that `jgibbs fit` wrote.

        Raises:
            InputError: it is not such a file, is damaged, lacks its training data, or needs a
                newer jgibbs.
        """
        path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
        version, content = _read(path)
        if "training_data" in content:
            content |= _read_data(path, content["training_data"])
        try:
            return _build(content, version)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Fit the model again") from None


def data_path(model: Path) -> Path:
    """Where a model's training data go."""
    return model.with_name(f"{model.stem}.training-data.json")


def saved_data(model: Path) -> list[str]:
    """That file's name if we wrote one, so that the next model does not leave it behind."""
    path, start = data_path(model), json.dumps({"format": DATA_FORMAT})[:-1].encode()
    if not path.is_file():
        return []
    with path.open("rb") as file:
        return [path.name] if file.read(len(start)) == start else []


def _write(path: Path, **fields: Any) -> bytes:
    text = json.dumps(fields, allow_nan=False).encode()
    with atomic(path) as partial:
        partial.write_bytes(text + b"\n")
    return text


def _read(path: Path) -> tuple[int, dict[str, Any]]:
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot open the model {path}: {error.strerror}") from None
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise InputError(f"{path} is damaged, or is not the {FILE_NAME} that jgibbs fit writes")
    version, content = saved.get("version"), saved.get("content")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, but this jgibbs reads up to {VERSION}. "
            "Upgrade jgibbs"
        )
    is_whole = isinstance(content, dict) and saved.get("sha256") == _digest(content)
    if version not in range(1, VERSION + 1) or not is_whole:
        raise InputError(f"{path} is damaged: it has changed since it was saved. Fit it again")
    return saved["version"], saved["content"]


def _read_data(model: Path, digest: str) -> dict[str, Any]:
    path = data_path(model)
    try:
        text = path.read_bytes().rstrip()
    except OSError as error:
        raise InputError(
            f"{model} predicts from training rows, which were saved beside it, but {path} cannot "
            f"be opened: {error.strerror}. Keep the two files together, or fit a model that needs "
            "no rows with --method self-training"
        ) from None
    if _sha256(text) != digest:
        raise InputError(
            f"{path} is not the training data that {model} was saved with: it is damaged, or from "
            "another fit. Restore it, or fit the model again"
        )
    return json.loads(text)["content"]


def _build(content: dict[str, Any], version: int) -> SavedModel:
    classes = tuple(content["classes"])
    encoding = FeatureEncoding.from_dict(content["feature_encoding"])
    features = len(encoding.feature_names)
    if version < 3:
        _migrate(content, features)
    if content["model"]["kind"] != "ensemble":
        from jgibbs.estimators.linear.predictor import Predictor  # here, as only this one needs JAX

        return SavedModel(classes, encoding, Predictor.from_dict(content, features, len(classes)))
    model = SavedModel(classes, encoding, Mixture.from_dict(content))
    model.predict_proba(np.zeros((1, features))).reshape(len(classes))  # the shapes must agree
    return model


def _migrate(content: dict[str, Any], features: int) -> None:
    """Versions 1 and 2 held everything in one file, and drew no wild cell in to predict."""
    content["model"].get("views", content)["bounds"] = np.array(Bounds.none(features))


def _digest(content: Any) -> str:
    return _sha256(json.dumps(content, sort_keys=True).encode())


def _sha256(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()
