"""A table's classifier as a JSON file, which holds numbers and names and no code."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from jgibbs.core import Model
from jgibbs.errors import InputError
from jgibbs.estimators.predictor import Predictor
from jgibbs.estimators.scaling import Scaling
from jgibbs.files import atomic
from jgibbs.models import GaussianKernel, Logistic, Softmax, Squared
from jgibbs.tables import FeatureEncoding

FILE_NAME = "model.json"
FORMAT = "jgibbs-classifier"
VERSION = 1

_LINEAR: dict[str, type[Model]] = {"logistic": Logistic, "softmax": Softmax, "squared": Squared}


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
    predictor: Predictor

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Each row's probability of each of `classes`."""
        return np.exp(self.predictor.log_proba(features))

    def save(self, path: str | Path) -> None:
        """Write the file whole, or not at all."""
        scaling, model, draws, weights = self.predictor
        content = {
            "classes": list(self.classes),
            "feature_encoding": self.feature_encoding.to_dict(),
            "centre": scaling.centre.tolist(),
            "scale": scaling.scale.tolist(),
            "intercept": scaling.intercept,
            "model": _describe(model),
            "draws": draws.tolist(),
            "weights": weights.tolist(),
        }
        saved = {"format": FORMAT, "version": VERSION, "sha256": _digest(content)}
        with atomic(Path(path)) as partial:
            partial.write_text(json.dumps(saved | {"content": content}, allow_nan=False) + "\n")

    @staticmethod
    def load(path: str | Path) -> "SavedModel":
        """Open a model's file, or the folder that `jgibbs fit` wrote.

        Raises:
            InputError: it is not such a file, or is damaged, or needs a newer jgibbs.
        """
        path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
        content = _read(path)
        try:
            return _build(content)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Fit the model again") from None


def _read(path: Path) -> Any:
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot open the model {path}: {error.strerror}") from None
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise InputError(f"{path} is damaged, or is not the {FILE_NAME} that jgibbs fit writes")
    version = saved.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, but this jgibbs reads up to {VERSION}. "
            "Upgrade jgibbs"
        )
    if version != VERSION or saved.get("sha256") != _digest(saved.get("content")):
        raise InputError(f"{path} is damaged: it has changed since it was saved. Fit it again")
    return saved.get("content")


def _build(content: dict[str, Any]) -> SavedModel:
    classes = tuple(content["classes"])
    encoding = FeatureEncoding.from_dict(content["feature_encoding"])
    features, kind = len(encoding.feature_names), content["model"]["kind"]

    def array(values: Any, *shape: int) -> np.ndarray:
        return np.array(values, np.float64).reshape(shape)

    model: Model
    if kind == "gaussian-kernel":
        centres = array(content["model"]["centres"], -1, features + 1)
        model, parameters = GaussianKernel(centres, content["model"]["width"]), len(centres)
    else:
        model = _LINEAR[kind]()
        parameters = (features + 1) * (len(classes) if model.many_classes else 1)
    centre, scale = (array(content[name], features) for name in ("centre", "scale"))
    weights = array(content["weights"], -1)
    draws = array(content["draws"], len(weights), parameters)
    scaling = Scaling(centre, scale, float(content["intercept"]))
    return SavedModel(classes, encoding, Predictor(scaling, model, draws, weights))


def _describe(model: Model) -> dict[str, Any]:
    if isinstance(model, GaussianKernel) and type(model.head) is Squared:
        centres, width = model.centres.tolist(), float(model.width)
        return {"kind": "gaussian-kernel", "centres": centres, "width": width}
    for kind, known in _LINEAR.items():
        if type(model) is known:
            return {"kind": kind}
    raise InputError(f"the model {model!r} cannot be saved as plain data. Pickle the classifier")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
