"""The simulation as a pure function, for jit, vmap and grad."""

import functools
import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.core import BLOCK_SIZE, Status
from jgibbs.core.transforms import map_in_lanes, to_working_precision
from jgibbs.errors import InputError
from jgibbs.simulation.block import draw_block
from jgibbs.simulation.cell import BlockValues, Cell, evaluate_cell
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.lanes import count_features, count_parameters, cpu_lanes
from jgibbs.simulation.population import population_optimum
from jgibbs.simulation.statistics import (
    Estimate,
    Selection,
    accuracy_values,
    is_trusted,
    select_statistics,
)

_GPU_NUMBERS = 2**26


class Blocks(NamedTuple):
    """Each statistic's value in each block, and how many trials ended in each `Status`."""

    values: dict[str, Float[Array, " blocks"]]
    status_counts: Int[Array, " statuses"]


def estimate(
    experiment: Experiment,
    key: PRNGKeyArray,
    trials: int = 1024,
    statistics: str | Iterable[str] | None = None,
) -> dict[str, Estimate]:
    """Estimate an experiment's statistics, in the caller's precision.

    Args:
        experiment: what to simulate.
        key: the source of all randomness. Equal keys give paired estimates.
        trials: the number of data sets, rounded up to whole blocks.
        statistics: names to compute. By default, all that apply and come cheaply.

    Returns:
        An `Estimate` for each statistic, and under `failed` the share of trials that failed.
        After a failure every statistic is NaN, and so is its gradient; `sweep` says why.
    """
    values, status_counts = simulate(experiment, key, trials, statistics)
    failed = 1 - status_counts[Status.OK] / status_counts.sum()
    estimates = {name: Estimate.of(value) for name, value in values.items()}
    return estimates | {
        "failed": Estimate(failed, jnp.sqrt(failed * (1 - failed) / status_counts.sum()))
    }


def simulate(
    experiment: Experiment,
    key: PRNGKeyArray,
    trials: int = 1024,
    statistics: str | Iterable[str] | None = None,
) -> Blocks:
    """The block values behind `estimate`, for paired differences and functions of them."""
    if isinstance(key, Integral):
        raise InputError(f"key must be a JAX key, such as jax.random.key({key})")
    blocks = count_blocks(trials, experiment.data.block_size(experiment.sizes))
    values, status_counts = run_blocks(experiment, key, blocks, select_statistics(statistics))
    values = _nan_unless_trusted(values, status_counts)
    if "error_rate" in values and not _error_is_smooth(experiment):
        values = values | {"error_rate": _counted(values["error_rate"], values["risk"])}
    return Blocks(values, status_counts)


def count_blocks(trials: int, block_size: int) -> int:
    if not isinstance(trials, Integral) or trials < 1:
        raise InputError(f"trials must be a whole number, at least 1, not {trials!r}")
    return max(2, math.ceil(trials / block_size))  # a standard error needs two


@eqx.filter_jit
def run_blocks(experiment: Experiment, key: PRNGKeyArray, blocks: int, wanted: Selection) -> Blocks:
    """Block values as they come, for a caller that judges the statuses itself."""
    experiment = to_working_precision(experiment)
    data, model, sizes = experiment.data, experiment.model, experiment.sizes
    cell = to_working_precision(Cell.of(experiment))
    rows, parameters = sizes.labeled + sizes.unlabeled, count_parameters(data, model)
    if jax.default_backend() == "cpu":
        lanes = cpu_lanes(rows, parameters, cell.learner)
    else:
        lanes = max(1, _GPU_NUMBERS // (rows * parameters))

    def run(index: Array) -> BlockValues:
        block = draw_block(jax.random.fold_in(key, index), data, model, sizes, lanes)
        return evaluate_cell(
            cell, data, optimum, block, width=sizes.unlabeled, lanes=lanes, wanted=wanted
        )

    with jax.default_matmul_precision("highest"):
        needs_optimum = wanted is None or "excess_risk" in wanted
        optimum = population_optimum(data, model) if needs_optimum else None
        values, status, _ = map_in_lanes(run, jnp.arange(blocks), lanes // BLOCK_SIZE)
    if "pseudo_label_accuracy" in values:
        accuracy = functools.partial(accuracy_values, values["pseudo_label_accuracy"])
        # With no row kept the ratio is NaN, which must not spread to the other gradients.
        none_kept = ~(values["keep_rate"].sum() > 0)
        safe = accuracy(jnp.where(none_kept, 1, values["keep_rate"]))
        values["pseudo_label_accuracy"] = jnp.where(none_kept, jnp.nan, safe)
    return Blocks(values, jnp.bincount(status.ravel(), length=len(Status)))


@jax.jit
def _nan_unless_trusted(values: dict[str, Array], status_counts: Array) -> dict[str, Array]:
    poison = jnp.where(is_trusted(status_counts), 1, jnp.nan)  # a factor, to reach gradients too
    return {name: poison * value for name, value in values.items()}


def _error_is_smooth(experiment: Experiment) -> bool:
    data, model = to_working_precision((experiment.data, experiment.model))

    def error(key: PRNGKeyArray) -> Any:
        return data.population_error(model, model.init(key, count_features(data), data.classes))

    known = jax.eval_shape(error, jax.random.key(0)) is not None
    return known or experiment.error_softness is not None


@jax.custom_vjp
def _counted(error_rate: Array, risk: Array) -> Array:
    """The error rate. It raises only if this very statistic is differentiated.

    A count has no tangent that would bring autodiff here, so the risk lends its own.
    """
    return error_rate


def _refuse_counted(_: None, cotangent: Any) -> tuple[None, None]:
    if not isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
        raise InputError(
            "error_rate counts held-out rows here, so autodiff would silently give 0. "
            "Relax the count with Experiment(error_softness=0.1), or let jgibbs.tune do so"
        )
    return None, None


_counted.defvjp(lambda rate, _: (rate.value, None), _refuse_counted, symbolic_zeros=True)
