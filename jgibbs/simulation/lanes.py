"""How much to vectorise: a CPU wants what fits its cache, and a GPU all that fits its memory."""

import equinox as eqx
import jax

from jgibbs.core import BLOCK_SIZE, Data, Model

_CPU_NUMBERS = 2**12  # in flight at once
_CHAIN_NUMBERS = 2**17  # a chain takes many small steps, whose overhead more lanes share


def count_features(data: Data) -> int:
    return eqx.filter_eval_shape(data.sample, jax.random.key(0), 1)[0].shape[-1]


def count_parameters(data: Data, model: Model) -> int:
    key = jax.random.key(0)
    return len(eqx.filter_eval_shape(model.init, key, count_features(data), data.classes))


def cpu_lanes(rows: int, parameters: int, chains: bool = False) -> int:
    """The number of trials to vectorise on a CPU, which is a power of two.

    `chains` says that the trials run Markov chains that all take about as long.
    """
    lanes = _CPU_NUMBERS // (rows * parameters)
    if chains:
        lanes = max(lanes, min(BLOCK_SIZE, _CHAIN_NUMBERS // (rows * parameters)))
    return power_of_two(lanes)


def power_of_two(limit: int) -> int:
    """The largest that is at most `limit`, or 1."""
    return 1 << (max(1, limit).bit_length() - 1)
