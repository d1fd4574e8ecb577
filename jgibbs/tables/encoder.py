"""Free text through a pretrained sentence-transformers model, which runs on this machine."""

import functools
import hashlib
import json
import math
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jgibbs.errors import InputError
from jgibbs.progress import Progress
from jgibbs.tables.sheet import Column, EncodedColumn
from jgibbs.tables.spelling import NO_VALUE, counted, fold, quote

# Before version 6, sentence-transformers ran a folder's code whatever `trust_remote_code` said.
_LEAST_VERSION = (6, 3)
# A model's own files may set any of these, even without `trust_remote_code`. They could then ask
# for a pickle to be opened without limits, or for a compiled kernel to be fetched and run.
_NO_CODE = {
    "use_safetensors": True,
    "weights_only": True,
    "attn_implementation": None,
    "allow_all_kernels": False,
    "use_kernels": False,
    "kernel_config": None,
}
# Saved models hold this text's embedding, so it must never change.
_PROBE = "Is this the SAME model as before? Naïve guesses cost 12.50 €, so we check."
# Between embeddings of length 1. Another processor's rounding moves one by about 1e-6.
_ROUNDING = 1e-3
_BATCH = 32
_MOST_REMEMBERED = 100_000


@dataclass(frozen=True)
class EmbeddingFeature:
    """Free text, as an embedding of length 1. A missing cell is embedded as an empty text.

    A name can come to mean another model, so the model is known by its `digest` and `probe`.

    Attributes:
        name: the column's name.
        encoder: the model's name on the Hugging Face Hub, or its folder.
        revision: its commit on the Hub.
        digest: of its weights, its vocabulary and the length at which it cuts a text.
        probe: its embedding of a fixed text, which also shows how it splits words and pools them.
    """

    name: str
    encoder: str
    revision: str | None
    digest: str
    probe: tuple[float, ...]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(len(self.probe))]

    def found_at(self, encoder: str | Path) -> "EmbeddingFeature":
        where = located(encoder)
        return self if where == self.encoder else replace(self, encoder=where, revision=None)

    def encode(self, column: Column) -> EncodedColumn:
        """With the model that made this feature, and no other."""
        model = _open(self.encoder, self.revision)
        same_weights = model.digest == self.digest and len(model.probe) == len(self.probe)
        if not same_weights or math.dist(model.probe, self.probe) > _ROUNDING:
            raise InputError(
                f"{self.encoder} is not the encoder that {quote(self.name)} was learned with: its "
                "weights or settings differ. Give that one with --encoder, or fit again."
            )
        return _embedded(self, model, column)


def learn_embedding(column: Column, encoder: str | Path) -> EncodedColumn:
    where = located(encoder)
    model = _open(where, None)
    feature = EmbeddingFeature(column.name, where, model.revision, model.digest, model.probe)
    return _embedded(feature, model, column)


def located(encoder: str | Path) -> str:
    """A model's name as it is, or its folder as a path that holds from anywhere."""
    if not isinstance(encoder, str | os.PathLike) or not str(encoder).strip():
        raise InputError(f"--encoder must be a model's name or its folder, not {encoder!r:.60}.")
    path = os.path.expanduser(encoder)
    is_path = isinstance(encoder, os.PathLike) or path.startswith(".") or os.path.exists(path)
    return os.path.abspath(path) if is_path else path


class _Model:
    """A loaded model. It remembers recent texts, as each fold of a search asks for them again."""

    def __init__(self, where: str, revision: str | None) -> None:
        self._network = network = _load(where, revision)
        self._known: dict[str, np.ndarray] = {}
        is_folder = os.path.isabs(where)
        self.revision = None if is_folder else network.model_card_data.base_model_revision
        self.digest = _digest(network)
        self.probe = tuple(self._run([_PROBE])[0].astype(float).round(6).tolist())

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        # Texts of like length share a batch, so that little of it is padding.
        new = sorted(set(texts) - self._known.keys(), key=lambda text: (-len(text), text))
        with Progress("texts", shown=len(new) > _BATCH) as progress:
            progress.start(len(new))
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                self._known.update(zip(batch, self._run(batch), strict=True))
                progress.advance(len(batch))
        vectors = np.array([self._known[text] for text in texts])
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}
        return vectors

    def is_cut(self, text: str) -> bool:
        """Whether the model reads only its start."""
        most = self._network.max_seq_length
        # A token takes a byte at least, so most texts need not be split twice.
        if not most or len(text.encode()) < most:
            return False
        return len(self._network.tokenizer(text, verbose=False)["input_ids"]) > most

    def _run(self, texts: list[str]) -> np.ndarray:
        options = {"batch_size": _BATCH, "normalize_embeddings": True, "show_progress_bar": False}
        return self._network.encode(texts, **options)


@dataclass(frozen=True)
class _Embeddings:
    """As a sparse matrix does, it waits for `toarray`. A table is checked before that long work."""

    model: _Model
    texts: list[str]
    codes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), len(self.model.probe)

    def toarray(self) -> np.ndarray:
        return self.model.embed(self.texts)[self.codes]


def _embedded(feature: EmbeddingFeature, model: _Model, column: Column) -> EncodedColumn:
    column.refuse_spreadsheet_errors()
    counts, codes = column.distinct()
    texts = [
        "" if fold(text) in NO_VALUE else unicodedata.normalize("NFC", text) for text in counts
    ]
    missing = sum(n for text, n in zip(texts, counts.values(), strict=True) if not text)
    note = ""
    if cut := sum(n for text, n in counts.items() if model.is_cut(text)):
        note = f"only the start of {counted(cut, 'long text')} in {quote(column.name)} is read"
    return EncodedColumn(feature, _Embeddings(model, texts, codes), missing, note)


def _open(where: str, revision: str | None) -> _Model:
    """A model is loaded once, unless its folder has changed since."""
    if not os.path.isabs(where):
        return _model(where, revision, frozenset())
    if not any(Path(where, name).is_file() for name in ("modules.json", "config.json")):
        raise InputError(
            f"there is no encoder in {where}. Give --encoder the folder that a "
            "sentence-transformers model's save() wrote, or the model's name."
        )
    files = ((path, path.stat()) for path in Path(where).rglob("*") if path.is_file())
    return _model(where, None, frozenset((path, s.st_size, s.st_ctime_ns) for path, s in files))


@functools.lru_cache(maxsize=2)
def _model(where: str, revision: str | None, files: frozenset) -> _Model:
    """`files` is only a part of the cache's key."""
    try:
        return _Model(where, revision)
    except InputError:
        raise
    except Exception as error:  # Each library that it goes through has its own errors.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"the encoder {where} cannot be loaded ({cause}). Give --encoder a name on the Hugging "
            "Face Hub, such as sentence-transformers/all-MiniLM-L6-v2, or a model's folder if you "
            "have no connection. It must have safetensors weights, and need no code of its own."
        ) from error


def _load(where: str, revision: str | None) -> Any:
    needs = (
        f"an encoder needs sentence-transformers {'.'.join(map(str, _LEAST_VERSION))} or later. "
        "Install jgibbs with its extra text: in its checkout, pip install '.[text]'"
    )
    try:
        import sentence_transformers
    except ImportError as error:
        raise InputError(f"{needs} ({error}).") from error
    version = sentence_transformers.__version__
    if tuple(map(int, version.split(".")[:2])) < _LEAST_VERSION:
        raise InputError(f"{needs} (you have {version}).")
    # Half precision would give each kind of processor its own embeddings.
    settings = _NO_CODE | {"dtype": "float32"}
    network = sentence_transformers.SentenceTransformer(
        where, revision=revision, trust_remote_code=False, model_kwargs=settings
    )
    if not set(network.modalities) <= {"text", "message"}:
        raise InputError(
            f"the encoder {where} also reads images or sound, so it would fetch any cell that is "
            "a link to one. Give --encoder a model for text alone."
        )
    return network


def _digest(network: Any) -> str:
    """It rests on no file's or layer's name, as those change when a model is saved again."""
    weights = [
        hashlib.sha256(values.detach().cpu().float().contiguous().numpy()).hexdigest()
        for name, values in network.named_parameters()
        if ".pooler." not in name  # It is not used, and is drawn at random if it was not saved.
    ]
    content = [sorted(weights), network.tokenizer.get_vocab(), network.max_seq_length]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
