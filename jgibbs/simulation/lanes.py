"""How much to vectorise: a CPU wants what fits its cache, and a GPU all that fits its memory."""

import equinox as eqx
import jax

from jgibbs.core import Data

_CPU_NUMBERS = 2**12  # in flight at once


def count_features(data: Data) -> int:
    return eqx.filter_eval_shape(data.sample, jax.random.key(0), 1)[0].shape[-1]


def cpu_lanes(rows: int, features: int) -> int:
    """The number of trials to vectorise on a CPU, which is a power of two."""
    return 1 << (max(1, _CPU_NUMBERS // (rows * features)).bit_length() - 1)
