"""One learner on one block: train every trial, and reduce them to the block's values."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgibbs.core import (
    Data,
    Diagnostics,
    Model,
    Posterior,
    Rows,
    Scalar,
    Setting,
    Status,
    Term,
    Weights,
    first_failure,
    one_hot,
    status_unless,
)
from jgibbs.core.transforms import largest_divisor, map_in_lanes
from jgibbs.samplers.default import log_partition_is_cheap
from jgibbs.simulation.block import Block
from jgibbs.simulation.experiment import Experiment
from jgibbs.simulation.information import information, label_divergence
from jgibbs.simulation.learner import Learner, Trained
from jgibbs.simulation.population import Optimum, PopulationRisk
from jgibbs.simulation.statistics import INFORMATION, Selection

Measures = dict[str, Any]


class Cell(eqx.Module):
    """What tells one cell of a sweep from the others on the same block.

    Attributes:
        pool: how many of the block's unlabeled rows it uses. The rest are padding.
        m: the number that enter its risk, which is 0 where the pool only measures the labeler.
    """

    learner: Learner
    pool: Setting
    m: Setting
    error_softness: Setting = None

    @staticmethod
    def of(experiment: Experiment) -> "Cell":
        pool = experiment.sizes.unlabeled
        m = min(pool, experiment.m)
        return Cell(experiment.learner, np.int32(pool), np.int32(m), experiment.error_softness)


class BlockValues(NamedTuple):
    """A cell's statistics on one block, with each trial's status and chain diagnostics."""

    statistics: dict[str, Scalar]
    status: Int[Array, " trials"]
    diagnostics: Diagnostics | None


def evaluate_cell(
    cell: Cell,
    data: Data,
    optimum: Optimum | None,
    block: Block,
    *,
    width: int,
    lanes: int,
    wanted: Selection,
) -> BlockValues:
    """`width` is the static number of unlabeled rows, and `lanes` the trials to vectorise."""
    trials = len(block.status)
    lanes = largest_divisor(trials, lanes)

    def train_group(hint: Weights, index: Int[Array, " lanes"]) -> tuple[Weights, Measures]:
        def one(index: Array) -> tuple[Weights, Measures]:
            return _measure_trial(cell, data, block, index, width, hint, wanted)

        hints, measures = map_in_lanes(one, index, lanes)
        running_mean = hint + (hints.sum(axis=0) - lanes * hint) / (index[-1] + 1).astype(
            hint.dtype
        )
        return jax.lax.stop_gradient(running_mean), measures

    no_hint = jnp.zeros_like(block.labeled.start[0])
    _, groups = jax.lax.scan(train_group, no_hint, jnp.arange(trials).reshape(-1, lanes))
    measures = jax.tree.map(lambda leaf: leaf.reshape(trials, *leaf.shape[2:]), groups)
    values = _reduce(cell, data, optimum, block.labeled.rows, measures)
    chosen = {name: value for name, value in values.items() if wanted is None or name in wanted}
    return BlockValues(chosen, measures["status"], measures["diagnostics"])


def trial_inputs(
    cell: Cell, data: Data, block: Block, index: Array | int, width: int
) -> tuple[Any, dict]:
    """A trial's labeled set, and the rest of what `Learner.trial` takes."""
    labeled, other = jax.tree.map(lambda leaf: leaf[index], (block.labeled, block.other))
    x, y = block.unlabeled.of_trial(index, width)
    weight = (jnp.arange(len(y)) < cell.pool) / jnp.maximum(cell.pool, 1).astype(x.dtype)
    rest = {
        "unlabeled": Rows(x, jnp.zeros_like(y), weight),
        "other": other,
        "class_shares": data.class_shares,
        "true_labels": y,
    }
    return labeled, rest


def _measure_trial(
    cell: Cell, data: Data, block: Block, index: Array, width: int, hint: Weights, wanted: Selection
) -> tuple[Weights, Measures]:
    learner, model = cell.learner, cell.learner.model
    labeled, rest = trial_inputs(cell, data, block, index, width)
    swapped = jax.tree.map(lambda leaf: leaf[(index + 1) % len(leaf)], block.labeled)
    key, shared_key = jax.random.fold_in(block.key, index + 1), jax.random.fold_in(block.key, 0)
    trained = learner.train(key, learner.trial(labeled, **rest), labeled.start + hint)
    prepared, posterior = trained.prepared, trained.posterior
    status = first_failure(block.status[index], posterior.status)

    measures = _risks(model, data, block.labeled.rows, labeled.rows, posterior, cell.error_softness)
    if prepared.labels is not None:
        measures |= _labels(
            prepared.labels[-1], labeled.rows, rest["unlabeled"], rest["true_labels"]
        )
    if prepared.law is not None and (wanted is None or "label_skl" in wanted):
        again = learner.prepare(jax.random.split(key)[0], learner.trial(swapped, **rest))
        measures["label_skl"] = cell.m * label_divergence(prepared, again, rest["unlabeled"])
    if _wants_information(learner, trained, wanted):
        terms = information(shared_key, learner, trained, swapped)
        measures |= {"divergence": terms.divergence, "gap": terms.gap}
        status = first_failure(status, terms.status)
    if wanted is not None and "gen_error_all" in wanted:
        measures["training_objective"] = posterior.expect(trained.risk)
    finite = status_unless(jnp.isfinite(measures["own"] + measures["risk"]), Status.LOSS_NOT_FINITE)
    measures |= {"status": first_failure(status, finite), "diagnostics": posterior.diagnostics}

    # Later trials start as far from their teachers as earlier ones ended. That is safe only with
    # a single minimum: otherwise this trial's rows would leak into their weights.
    unique = trained.risk.convex and getattr(learner.prior, "convex", True)
    return jnp.where(unique & (status == Status.OK), trained.mode.w - labeled.start, 0), measures


def _wants_information(learner: Learner, trained: Trained, wanted: Selection) -> bool:
    if wanted is not None:
        return any(name in wanted for name in INFORMATION)
    if learner.alpha is None:
        return False
    return log_partition_is_cheap(learner.target(trained.risk), len(trained.mode.w))


def _risks(
    model: Model, data: Data, sets: Rows, own: Rows, posterior: Posterior, softness: Setting
) -> Measures:
    """The posterior's loss on its own labeled set, on the block's sets, and on the population."""
    random, population = posterior.as_random(), PopulationRisk(data, model)
    w = posterior.draws[0]
    known = population.is_known(w)
    measures = {"own": posterior.expect(Term(model, own))}
    if known and model.convex:
        measures["mean"] = posterior.expect(lambda w: w)
    else:
        on_sets = posterior.expect(lambda w: jax.vmap(lambda rows: Term(model, rows)(w))(sets))
        measures["held_out"] = (on_sets.sum() - measures["own"]) / (len(on_sets) - 1)
    measures["risk"] = posterior.expect(population) if known else measures["held_out"]
    if eqx.filter_eval_shape(data.population_error, model, w) is not None:
        measures["error_rate"] = random.expect(lambda w: data.population_error(model, w))  # type: ignore[arg-type, return-value]
    else:

        def held_out_error(w: Weights) -> Scalar:
            def error(rows: Rows) -> Scalar:
                if softness is None:
                    return model.mistakes(w, rows.x, rows.y).mean()
                return model.soft_mistakes(w, rows.x, rows.y, softness).mean()

            errors = jax.vmap(error)(sets)
            return (errors.sum() - error(own)) / (len(errors) - 1)

        measures["error_rate"] = random.expect(held_out_error)
    return measures


def _labels(
    mass: Float[Array, "classes rows"], labeled: Rows, unlabeled: Rows, truth: Float[Array, " rows"]
) -> Measures:
    measures = {
        "keep_rate": (mass @ unlabeled.weight).sum(),
        "correct": ((mass * one_hot(truth, len(mass))) @ unlabeled.weight).sum(),
    }
    if len(mass) == 2:
        measures["labeled_mean"] = labeled.x @ (labeled.y * labeled.weight)
        measures["pseudo_mean"] = unlabeled.x @ ((mass[1] - mass[0]) * unlabeled.weight)
    return measures


def _reduce(
    cell: Cell, data: Data, optimum: Optimum | None, sets: Rows, measures: Measures
) -> dict[str, Scalar]:
    learner = cell.learner
    risk, gen = measures["risk"].mean(), _gen_error(learner.model, data, sets, measures)
    values = {
        "gen_error": gen,
        "train_risk": risk - gen,
        "risk": risk,
        "error_rate": measures["error_rate"].mean(),
    }
    if optimum is not None:
        values["excess_risk"] = risk - optimum.risk
    if "keep_rate" in measures:
        measured = jnp.where(cell.pool > 0, 1, jnp.nan)
        values["keep_rate"] = measured * measures["keep_rate"].mean()
        # Still to be divided by the keep rate, once the blocks are pooled.
        values["pseudo_label_accuracy"] = measured * measures["correct"].mean()
        if "pseudo_mean" in measures:
            centred = measures["labeled_mean"] - measures["labeled_mean"].mean(axis=0)
            covariance = jnp.vdot(centred, measures["pseudo_mean"]) / (len(centred) - 1)
            values["cross_cov"] = measured * covariance
    if "label_skl" in measures:
        values["label_skl"] = measures["label_skl"].mean()
    if "training_objective" in measures:
        values["gen_error_all"] = gen + (measures["own"] - measures["training_objective"]).mean()
    if "divergence" in measures:
        values |= _split(learner, gen, measures["divergence"].mean(), measures["gap"].mean())
    return values


def _gen_error(model: Model, data: Data, sets: Rows, measures: Measures) -> Scalar:
    if "held_out" in measures:
        return (measures["held_out"] - measures["own"]).mean()
    # The other trials' mean weights are independent of S, so their gap on it has mean zero.
    # It cancels the same noise as testing on every other set, in one pass instead of fifteen.
    means = measures["mean"]
    others = (means.sum(axis=0) - means) / (len(means) - 1)
    noise = jax.vmap(lambda w, rows: PopulationRisk(data, model)(w) - Term(model, rows)(w))(
        others, sets
    )
    return (measures["risk"] - measures["own"] - noise).mean()


def _split(learner: Learner, gen: Scalar, divergence: Scalar, gap: Scalar) -> dict[str, Scalar]:
    """Theorem 1's terms, given each over α."""
    alpha, eta = learner.alpha, learner.eta
    if not learner.method.splits:
        return {} if alpha is None else {"skl": alpha * divergence}
    # The terms test on one other set, and the gen-error on all. The difference has mean zero,
    # and is shared out as the risk's weights are, so that the shares add up in every block.
    slack = (gen / (1 + eta) - divergence - gap) / (1 + eta)
    divergence, gap = divergence + slack, gap + eta * slack
    values = {"gen_from_skl": (1 + eta) * divergence, "gen_from_partition": (1 + eta) * gap}
    if alpha is not None:
        values |= {"skl": alpha * divergence, "log_partition_gap": alpha * gap}
    return values
