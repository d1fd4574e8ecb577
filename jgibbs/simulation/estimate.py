"""The simulation as a pure function, for jit, vmap and grad."""

import dataclasses
import functools
import math
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgibbs.compiler.fusion import unfused_products
from jgibbs.compiler.precision import to_working_precision
from jgibbs.compiler.programs import bounded_jit
from jgibbs.compiler.tracing import map_in_lanes
from jgibbs.core import BLOCK_SIZE, Status
from jgibbs.errors import InputError, whole_number
from jgibbs.simulation.block import draw_block
from jgibbs.simulation.cell import evaluate_cell
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.lanes import count_parameters, cpu_lanes
from jgibbs.simulation.outcome import Cell
from jgibbs.simulation.population import population_optimum
from jgibbs.simulation.span import in_own_span, uses_span
from jgibbs.simulation.statistics import Estimate, Selection, Statistics, select_statistics
from jgibbs.simulation.statistics.pooling import Pooled, pool
from jgibbs.uncertainty import MIN_TRIALS

_GPU_NUMBERS = 2**26


def estimate(
    experiment: Experiment, key: PRNGKeyArray, trials: int = 1024, statistics: Statistics = None
) -> dict[str, Estimate]:
    """Estimate an experiment's statistics, in the caller's precision.

    Args:
        experiment: what to simulate.
        key: the source of all randomness. Equal keys give paired estimates.
        trials: the number of data sets, rounded up to whole blocks and to at least 128.
        statistics: names or `Statistic` objects. By default, all that apply and come cheaply.

    Returns:
        An `Estimate` for each statistic, and under `failed` the share of trials that failed.
        What rests on a failed trial is NaN, and so is its gradient; `sweep` says why.
    """
    return _estimates(simulate(experiment, key, trials, statistics))


@unfused_products()
def simulate(
    experiment: Experiment, key: PRNGKeyArray, trials: int = 1024, statistics: Statistics = None
) -> Pooled:
    """The block values behind `estimate`, for paired differences and functions of them."""
    if isinstance(key, Integral):
        raise InputError(f"key must be a JAX key, such as jax.random.key({key})")
    blocks = count_blocks(trials, experiment.block_size)
    wanted = select_statistics(statistics)
    wanted.check([experiment])
    return run_blocks(experiment, key, blocks, wanted)


def count_blocks(trials: int, block_size: int) -> int:
    return math.ceil(max(whole_number("trials", trials), MIN_TRIALS) / block_size)


@bounded_jit
def run_blocks(
    experiment: Experiment,
    key: PRNGKeyArray,
    blocks: int,
    wanted: Selection,
    unlabeled: Int[Array, ""] | None = None,
) -> Pooled:
    """As `simulate`, for any number of blocks.

    With `unlabeled`, only that many of each round's unlabeled rows weigh anything.
    """
    experiment, wanted = to_working_precision((experiment, wanted))
    world, sizes = experiment.world, experiment.sizes
    if uses_span(experiment, wanted):
        world = to_working_precision(in_own_span(world, sizes))
    cell = to_working_precision(Cell.of(experiment))
    model, solver = cell.learner.model, cell.learner.solver
    if unlabeled is not None:
        cell = dataclasses.replace(cell, pool=unlabeled, m=unlabeled)
    rows, parameters = sizes.labeled + sizes.unlabeled, count_parameters(world.data, model)
    if jax.default_backend() == "cpu":
        lanes = cpu_lanes(rows, parameters, cell.learner)
    else:
        lanes = max(1, _GPU_NUMBERS // (rows * parameters))

    def run(index: Array) -> tuple:
        block = draw_block(key, index, world, model, solver, sizes, lanes)
        found = evaluate_cell(cell, world, optimum, block, wanted, lanes)
        return found, found.flat(), block.log_chance

    with jax.default_matmul_precision("highest"):
        world = world.precomputed()
        optimum = population_optimum(world, model) if wanted.needs_optimum else None
        found, raw, log_chance = map_in_lanes(run, jnp.arange(blocks), lanes // BLOCK_SIZE)
    for name, values in found.values.items() if log_chance is not None else ():
        raw[name] += _likelihood_ratio_term(values, log_chance, wanted.by_name[name].joint)

    pooled = pool(raw, wanted)
    risk = pooled.unchecked["risk"]
    refused = {k: _without_gradient(why, pooled.unchecked[k], risk) for k, why in found.no_gradient}
    return pooled._replace(unchecked=pooled.unchecked | refused)


@bounded_jit
def _estimates(pooled: Pooled) -> dict[str, Estimate]:
    failed = (pooled.status != Status.OK).mean(dtype=float)
    return {name: pooled.estimate(name) for name in pooled.unchecked} | {
        "failed": Estimate(failed, jnp.sqrt(failed * (1 - failed) / pooled.status.size))
    }


def _likelihood_ratio_term(
    values: Array, log_chance: Array, joint: bool
) -> Float[Array, " blocks"]:
    """Zeros that carry the discrete draws' part of d E f = E ∂f + E (f − c) ∂ log p."""
    values = values.reshape(len(values), -1)
    means = values.mean(axis=1)
    if joint or values.shape[1] == 1:
        values, log_chance = means[:, None], log_chance.sum(axis=1, keepdims=True)
    baseline = (means.sum() - means) / max(1, len(means) - 1)  # independent of the block's draws
    advantage = jax.lax.stop_gradient(values - baseline[:, None])
    return (jnp.nan_to_num(advantage, posinf=0, neginf=0) * log_chance).mean(axis=1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _without_gradient(reason: str, value: Array, risk: Array) -> Array:
    """The value. It raises only if this very statistic is differentiated.

    A count has no tangent that would bring autodiff here, so the risk lends its own.
    """
    return value


def _refuse(reason: str, _: None, cotangent: Any) -> tuple[None, None]:
    if not isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
        raise InputError(reason)
    return None, None


_without_gradient.defvjp(lambda _, value, risk: (value.value, None), _refuse, symbolic_zeros=True)
