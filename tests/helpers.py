from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    """Values from a separate NumPy and SciPy implementation."""
    return pd.read_csv(REFERENCE / f"{name}.csv")


def assert_agrees(mean, se, expected, *, max_se, expected_se=0.0):
    """Within 4 standard errors, which are capped so that noise cannot pass."""
    mean, se = np.asarray(mean), np.asarray(se)
    assert np.all(se <= max_se), f"standard error {se} is above its cap {max_se}"
    allowed = 4 * np.hypot(se, expected_se) + 1e-9
    assert np.all(np.abs(mean - expected) <= allowed), f"{mean} ± {se}, expected {expected}"
