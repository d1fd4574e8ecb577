"""The information that a pseudo-label shares with the labeled set that taught it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Float

from jgibbs.core import Scalar
from jgibbs.core.compiling import outermost_jit, precision
from jgibbs.core.transforms import map_in_lanes, to_working_precision
from jgibbs.errors import InputError
from jgibbs.simulation import Experiment
from jgibbs.simulation.block import draw_block
from jgibbs.simulation.cell import Cell, trial_inputs
from jgibbs.simulation.lanes import count_parameters, cpu_lanes


def label_information(experiment: Experiment, seed: int, blocks: int, dtype: str) -> np.ndarray:
    """Block values of I(Ŷ; S | X) in nats, for one row. A rejection counts as one more label.

    Unlike I_SKL(Û; S), it is finite for a hard labeler too. Each of a block's labeled sets
    labels the same rows, and the information is in how far they disagree.
    """
    with precision(dtype):
        return np.asarray(_blocks(experiment, np.uint32(seed), blocks), np.float64)


@outermost_jit
def _blocks(experiment: Experiment, seed: Array, blocks: int) -> Float[Array, " blocks"]:
    data, sizes = experiment.data, experiment.sizes
    cell = to_working_precision(Cell.of(experiment))
    parameters = count_parameters(data, experiment.model)
    lanes = cpu_lanes(sizes.labeled + sizes.unlabeled, parameters, cell.learner)

    def one_block(index: Array) -> Scalar:
        key = jax.random.fold_in(jax.random.key(seed), index)
        block = draw_block(key, data, experiment.model, sizes, lanes)
        _, shared = trial_inputs(cell, data, block, 0, sizes.unlabeled)

        def law(labeled: tuple) -> Float[Array, "outcomes rows"]:
            prepared = cell.learner.prepare(block.key, cell.learner.trial(labeled, **shared))  # type: ignore[arg-type]
            if prepared.labels is None:
                raise InputError(
                    f"{experiment.method!r} gives no labels, so none share information"
                )
            mass = prepared.labels[-1] if prepared.law is None else prepared.law
            return jnp.vstack([mass, 1 - mass.sum(axis=0)])

        return _disagreement(map_in_lanes(law, block.labeled, lanes)) @ shared["unlabeled"].weight

    return jax.lax.map(one_block, jnp.arange(blocks))


def _disagreement(laws: Float[Array, "sets outcomes rows"]) -> Float[Array, " rows"]:
    """H(mean law) − mean H(law). The jackknife removes most of the first term's bias."""

    def entropy(law: Array) -> Array:
        return entr(jnp.clip(law, 0, 1)).sum(axis=-2)

    sets, total = len(laws), laws.sum(axis=0)
    leaving_one_out = entropy((total - laws) / (sets - 1)).mean(axis=0)
    return sets * entropy(total / sets) - (sets - 1) * leaving_one_out - entropy(laws).mean(axis=0)
