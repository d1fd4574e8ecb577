"""Finished blocks, kept in memory and, if there is a folder, in files that survive a kill."""

import json
import time
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jgibbs.errors import InputError
from jgibbs.files import atomic
from jgibbs.runner.settings import differences
from jgibbs.runner.worker import Values, concatenate

_Piece = tuple[np.ndarray, Values]


class Checkpoints:
    """Each file names its own settings, so that damage to one loses that one alone.

    The files that the run `replaces` stay until it has blocks of its own to show.
    """

    def __init__(self, folder: Path | None, identity: dict, replaces: Iterable[Path] = ()) -> None:
        self._folder, self._identity, self._replaces = folder, identity, set(replaces)
        self._saved: list[_Piece] = []
        self._unsaved: list[_Piece] = []
        self._started = self._flushed = time.monotonic()
        for path in pieces_in(folder) if folder else []:
            if path not in self._replaces:
                self._read(path)

    @property
    def finished(self) -> set[int]:
        return {int(index) for indices, _ in self._saved + self._unsaved for index in indices}

    def add(self, blocks: range, values: Values) -> None:
        self._unsaved.append((np.asarray(blocks), values))
        # Often at first, and less often as a long run goes on, to keep the files few.
        now = time.monotonic()
        if now - self._flushed > np.clip((now - self._started) / 50, 0.5, 60):
            self.flush()

    def flush(self) -> None:
        pieces, self._unsaved, self._flushed = self._unsaved, [], time.monotonic()
        if not pieces:
            return
        indices, values = _join(pieces)
        self._saved.append((indices, values))
        if self._folder is not None:
            while self._replaces:
                self._replaces.pop().unlink(missing_ok=True)
            self._folder.mkdir(exist_ok=True)
            path = self._folder / f"blocks-{indices.min():08d}-{len(indices)}.npz"
            with atomic(path) as partial:
                np.savez(partial, indices=indices, identity=json.dumps(self._identity), **values)  # type: ignore[arg-type]

    def values(self, blocks: int) -> Values:
        """The first `blocks` blocks, in order."""
        self.flush()
        indices, values = _join(self._saved)
        self._saved = [(indices, values)]
        _, order = np.unique(indices, return_index=True)
        return {name: array[:, order[:blocks]] for name, array in values.items()}

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
                values = dict(file)
            identity, indices = json.loads(values.pop("identity").item()), values.pop("indices")
        except (EOFError, KeyError, ValueError, zipfile.BadZipFile):
            warnings.warn(f"{path} is damaged, so its blocks will be run again", stacklevel=2)
            path.unlink()
            return
        refuse_other_settings(path.parent.parent, identity, self._identity)
        self._saved.append((indices, values))


def pieces_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("blocks-*.npz"))


def refuse_other_settings(folder: Path, old: dict, new: dict) -> None:
    if changes := list(differences(old, new)):
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(changes[:5])}. "
            "Choose another folder, or pass --overwrite (overwrite=True)"
        )


def _join(pieces: list[_Piece]) -> _Piece:
    indices = np.concatenate([indices for indices, _ in pieces])
    return indices, concatenate([values for _, values in pieces], len(indices))
