"""Hard labels of two Gaussian classes in the proportional limit: the rows, labels and risks."""

import dataclasses
import itertools
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from jgibbs.theory import _cavity as cavity
from jgibbs.theory._cavity import SIDES, Fit, PerNode, Response, Solved, State
from jgibbs.theory._nodes import (
    FLIPPED_SHARE,
    LABELED,
    OUTLIERS,
    UNLABELED,
    Draws,
    Nodes,
    draw_between,
)
from jgibbs.theory._rounds import Task
from jgibbs.theory.loss import Loss, look_up
from jgibbs.theory.numerics import Array, Scalar, arrays_for, normal_grid, special_for

_FAR = 40.0  # standard deviations
# With this many labels for each feature, the excess risk is half the gen-error to ten digits.
_PLENTY = 1e5


class Risks(NamedTuple):
    """A stage's statistics, and the length of its weights without the intercept."""

    gen_error: Scalar
    risk: Scalar
    error_rate: Scalar
    keep_rate: Scalar
    shift_gap: Scalar
    norm: Scalar


class Classification(Task):
    """Rounds of hard labels, where each round keeps the rows whose |score| reaches a threshold."""

    loss: Loss
    teacher_loss: Loss
    thresholds: Float[Array, " rounds"]
    flip: Scalar
    class_prior: Scalar
    unlabeled_prior: Scalar
    outliers: Scalar
    nodes: Nodes

    @property
    def most_rounds(self) -> int:
        return len(self.thresholds)

    @property
    def shares(self) -> Float[Array, " 2"]:
        return np.array([1, 0]) + SIDES[:, 0] * self.class_prior

    def margins(self, fit: Fit) -> tuple[Float[Array, " 2"], Float[Array, " #2"]]:
        """The mean and the spread of each class's score in the test population."""
        mean = fit.mean[: len(self.problem.classes.means)]
        return mean + self.problem.intercept * fit.bias * SIDES[:, 0], fit.spread[:2]

    def draws(self, stage: Array) -> Draws:
        return Draws(*(part[stage] for part in self.nodes.draws))

    def loss_at(self, stage: Array) -> Loss:
        xp, pairs = arrays_for(self.flip), zip(self.loss, self.teacher_loss, strict=True)
        return Loss(*(xp.where(stage > 0, *pair) for pair in pairs))

    def first_state(self) -> State:
        xp, problem, (source, y, draws) = arrays_for(self.flip), self.problem, self.nodes
        classes, label = problem.classes, draws.next_label[0]
        unlabeled, has_class = source > 0, source < 2
        # An outlier has no class. It is multiplied by a sign like the rest, which changes nothing.
        groups = [has_class & (y < 0), has_class & (y > 0), ~has_class]
        kinds = groups[: len(classes.probes)] if len(classes.probes) > 1 else [source >= 0]
        means = groups[:2] if len(classes.means) > 1 else [has_class]
        design = [*means, *[y * unlabeled] * len(classes.shifts), y * problem.intercept]

        kind, weight = xp.stack(kinds).astype(float), self._first_weights()
        return cavity.first_state(problem, unlabeled, kind, xp.stack(design), label, weight)

    def response(self, state: State) -> Response:
        loss, costs, rows = self.loss_at(state.stage), self.problem.costs(state.stage), state.rows
        table = (2 * np.arange(len(rows.kind)) @ rows.kind + rows.member[-1]).astype(int)

        def response(margin: PerNode, chi: Array) -> PerNode:
            return look_up(loss.proximal_slopes((chi[:, None] * costs).ravel()), margin, table)

        return response

    def solve(self, state: State) -> Solved:
        draws, rho = self.draws(state.stage), cavity.ridge(self.problem, state)
        return cavity.solve(self.response(state), self.problem, state, *draws[:2], rho)

    def relabel(self, solved: Solved) -> State:
        """Draw z_t so that each unlabeled node gets its next label."""
        xp, state, fit = arrays_for(self.flip), solved.state, solved.fit
        rows, draws, free = state.rows, self.draws(state.stage), state.rows.member[-1] == 0
        threshold = xp.append(self.thresholds, 0)[state.stage]
        before, fresh = sum(cavity.scores(rows, fit)), rows.own(fit.fresh)
        # r_t rises with z_t, and the z_t at which it reaches ±T needs no root finding.
        edge = SIDES * xp.where(xp.isinf(threshold), 0, threshold)
        if self.problem.fresh_pool:
            # A new row has no past, so its whole score is drawn, as at stage 0.
            mean, spread = fit.mean @ rows.design, rows.own(fit.spread)
            kept = before, fresh, rows.weight, *draws
            new = mean, spread, self._first_weights(), *self.draws(0)
            before, fresh, weight, *parts = map(xp.where, itertools.repeat(free), kept, new)
            rows, draws = rows._replace(weight=weight), Draws(*parts)
        else:
            slope = self.loss_at(state.stage).slope(rows.label * edge)
            edge = edge + rows.own(fit.chi) * rows.cost * rows.label * slope
        cuts = xp.where(xp.isinf(threshold), SIDES * _FAR, (edge - before) / fresh)
        lower, upper = xp.clip(cuts, -_FAR, _FAR)
        label = draws.next_label
        low = xp.where(free | (label < 0), -_FAR, xp.where(label > 0, upper, lower))
        high = xp.where(free | (label > 0), _FAR, xp.where(label < 0, lower, upper))
        z, weight = draw_between(low, high, draws)
        force = cavity.forces(self.response(state), rows, before + fresh * z, fit.chi)
        every_z = rows.z + state.here[:, None] * z
        if self.problem.fresh_pool:
            every_z = xp.where(free, every_z, self._with_score(solved, z))
        rows = rows._replace(label=label, z=every_z, force=force).reweighted(weight)
        return cavity.advance(self.problem, solved, rows)

    def risks(self, solved: Solved) -> Risks:
        return self.risks_under(solved.state.stage, solved)

    def risks_under(
        self, stage: Array, solved: Solved, gains: PerNode | None = None, variance: Scalar = 0
    ) -> Risks:
        """A fit's statistics under the model of `stage`.

        A posterior gives the loss that each labeled row saves by being trained on, as `gains`, and
        tr Cov(W), as `variance`. Its classes must be spherical.
        """
        loss, rows, shares = self.loss_at(stage), solved.rows, self.shares
        if gains is None:
            scores = (score[:, :LABELED] for score in (solved.left_out, solved.score))
            left_out, trained = (loss(rows.label[:LABELED] * score) for score in scores)
            gains = left_out - trained
        (mean, spread), (z, dz) = self.margins(solved.fit), normal_grid()
        spread = (spread**2 + variance) ** 0.5
        wrong, right = loss((mean[:, None] + spread[:, None] * z) * SIDES[..., None]) @ dz @ shares
        shift_gap = self.flip * (right - wrong)
        return Risks(
            gen_error=shift_gap + gains[:, :LABELED].mean(0) @ rows.weight[:LABELED],
            risk=right + self.problem.nu_at(stage) / 2 * (solved.squared_length + variance),
            error_rate=shares @ special_for(mean).ndtr(-mean / spread),
            keep_rate=rows.keep_rate,
            shift_gap=shift_gap,
            norm=((solved.weights**2).sum() + variance) ** 0.5,
        )

    def least_risk(self, stage: Array) -> Scalar:
        """min L_P for the model of `stage`: the risk of a fit to plenty of clean labels."""
        plenty = self._with_plenty(stage)
        found = plenty.risks(plenty.solve(plenty.first_state()))
        return found.risk - found.gen_error / 2

    def _first_weights(self) -> PerNode:
        xp, (source, y, draws) = arrays_for(self.flip), self.nodes
        prior = xp.stack([self.class_prior, self.unlabeled_prior, 0.5])[source]
        flipped, right = self.flip / FLIPPED_SHARE, (1 - self.flip) / (1 - FLIPPED_SHARE)
        labeled = xp.where(draws.next_label[0] < 0, flipped, right)
        unlabeled = xp.where(source < 2, (1 - self.outliers) / UNLABELED, self.outliers / OUTLIERS)
        return xp.where(y > 0, prior, 1 - prior) * xp.where(source > 0, unlabeled, labeled)

    def _with_score(self, solved: Solved, score: PerNode) -> Float[Array, "stages nodes"]:
        """Standard normal z_0 … z_t under which a new row's standardised score is `score`."""
        xp, state, fit, draws = arrays_for(score), solved.state, solved.fit, self.nodes.draws
        stage = np.arange(len(state.rows.z))
        others = (draws.noise / draws.width[:, None])[: len(stage)] * (stage <= state.stage)[
            :, None
        ]
        z = xp.where(stage[:, None] == 0, score, others)
        # This reflection takes the first axis to the score's direction.
        direction = (fit.loadings + xp.outer(fit.fresh, state.here)) / fit.spread[:, None]
        mirror = (direction + (stage == 0)).T @ state.rows.kind
        return mirror * ((mirror * z).sum(0) / mirror[0]) - z

    def _with_plenty(self, stage: Array) -> Self:
        n, nu = _PLENTY * self.problem.d, self.problem.nu_at(stage)
        return dataclasses.replace(
            self,
            problem=dataclasses.replace(self.problem, n=n, teacher_nu=nu),
            teacher_loss=self.loss_at(stage),
            flip=0 * self.flip,
            nodes=jax.tree.map(lambda part: part[..., :LABELED], self.nodes),
        )
