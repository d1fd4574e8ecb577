from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jgibbs as jg

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    """Values from a separate NumPy and SciPy implementation."""
    return pd.read_csv(REFERENCE / f"{name}.csv")


def rows_at(*values):
    """Rows of class +1 with one feature."""
    return jg.Rows.uniform(jnp.array(values)[:, None], jnp.ones(len(values)))


def assert_agrees(mean, se, expected, *, max_se, expected_se=0.0):
    """Within 4 standard errors, which are capped so that noise cannot pass."""
    mean, se = np.asarray(mean), np.asarray(se)
    assert np.all(se <= max_se), f"standard error {se} is above its cap {max_se}"
    allowed = 4 * np.hypot(se, expected_se) + 1e-9
    assert np.all(np.abs(mean - expected) <= allowed), f"{mean} ± {se}, expected {expected}"


def assert_matches(cell, row, names, *, rtol):
    """A sweep's cell against a reference row, with our standard error under `rtol` of the value."""
    for name in names:
        assert_agrees(
            cell[name],
            cell[f"{name}_se"],
            row[name],
            max_se=rtol * abs(row[name]) + 1e-9,
            expected_se=row.get(f"{name}_se", 0.0),
        )
