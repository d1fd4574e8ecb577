"""The data sets that come with scikit-learn, by name."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from jgibbs.errors import InputError

BUNDLED_NAMES = ("breast-cancer", "wine", "digits", "digits-3-8")


def is_bundled(path: str | Path) -> bool:
    """Whether this names a bundled set. A file of the same name comes first."""
    pattern = r"breast[-_]cancer|wine|digits(-[0-9]-[0-9])?"
    return bool(re.fullmatch(pattern, str(path).lower())) and not Path(path).is_file()


def load_bundled(name: str) -> pa.Table:
    """The set's features, then its classes in a column called "label"."""
    from sklearn import datasets

    family, *digits = re.split(r"-(?=[0-9])", name.lower())
    if len(set(digits)) < len(digits):
        raise InputError("a digit pair needs two different digits, as in digits-3-8.")
    bunch = getattr(datasets, f"load_{family.replace('-', '_')}")()
    labels = np.asarray(bunch.target_names).astype(str)[bunch.target]
    kept = np.isin(labels, digits) if digits else slice(None)
    return pa.table([*bunch.data[kept].T, labels[kept]], [*map(str, bunch.feature_names), "label"])
