"""The weights of one stage in the proportional limit, from the moments of the rows' forces.

Every row is multiplied by its true class. Its mean is then a combination of a few vectors m_k: the
classes' means, and any shift of the unlabeled rows. A *kind* c is a covariance Σ_c. There is one
kind of row if the classes share theirs, and otherwise one for each class and one for any outliers.

The weights are linear in independent standard normal vectors ζ, one for each kind and each
direction u_s of the forces. So they are held as a matrix. Its first column is their mean, the
others are their coefficients on the ζ, and an expected product is a sum over the columns.
Gram-Schmidt under Σ_c turns the earlier stages' weights into a basis e_s for each kind, and

    (ρ + Σ_c γ_c Σ_c) w = Σ_k F_k m_k + Σ_c [ Σ_c Σ_s (⟨z_s f⟩_c + γ_c L_s) e_s + √Σ_c Σ_s A_s ζ_s ]

A ζ takes d columns in general. In the eigenbasis of a shared covariance nothing mixes the
coordinates, so one column holds them all. Two covariances are nearly diagonal in the eigenbasis of
their sum, and beyond 45 features distant coordinates share a column, with random signs. That is
exact if the two commute. Otherwise it estimates each trace without bias, and on real tables it has
moved a statistic by about 0.1%.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jgibbs.theory.numerics import Array, Scalar, arrays_for, safe_root, solve_linear

_PROBE_ENTRIES, _FEWEST_PROBES = 2048, 4

Weights = Float[Array, "coordinates columns"]
PerKind = Float[Array, " kinds"]
PerStage = Float[Array, "kinds stages"]


class Classes(NamedTuple):
    """The Gaussians. Where they have a mean or a covariance in common, it stands once."""

    means: Float[Array, "classes coordinates"]
    # That of the unlabeled rows, if they have one.
    shifts: Float[Array, "shifts coordinates"]
    # A shared covariance is diagonal, and only that diagonal is held.
    covariances: Float[Array, "1 coordinates"] | Float[Array, "kinds coordinates coordinates"]
    # √Σ_c ζ.
    probes: Float[Array, "kinds coordinates probes"]

    @property
    def vectors(self) -> Float[Array, "vectors coordinates"]:
        """The m_k."""
        return arrays_for(self.means).concatenate([self.means, self.shifts])

    @property
    def variances(self) -> Float[Array, "kinds coordinates"]:
        is_diagonal = self.covariances.ndim == 2
        return self.covariances if is_diagonal else self.covariances.diagonal(0, 1, 2)

    def times(self, w: Float[Array, "#kinds coordinates columns"]) -> Array:
        """Σ_c w for each kind."""
        is_diagonal = self.covariances.ndim == 2
        return self.covariances[..., None] * w if is_diagonal else self.covariances @ w


class Basis(NamedTuple):
    """e_s and Σ_c e_s. They are 0 for the present stage and those to come."""

    vectors: Float[Array, "kinds stages coordinates columns"]
    duals: Float[Array, "kinds stages coordinates columns"]


class Balanced(NamedTuple):
    weights: Weights
    chi: PerKind
    # (ρ + Σ_c γ_c Σ_c)⁻¹ m_k: how the mean weights answer F.
    moves: Float[Array, "coordinates vectors"]


def spherical(norm: Scalar, d: Scalar, shift: Float[Array, " 2"] | None = None) -> Classes:
    """N(±μ, I), and a shift along μ and across it. A coordinate stands for many that are alike."""
    xp = arrays_for(norm, d, shift)
    shifts = np.zeros((0, 1)) if shift is None else shift[None]
    axis = np.eye(1, shifts.shape[1])
    variances = np.ones_like(axis)
    return Classes(norm * axis, shifts, variances, xp.sqrt(d / axis.size) * variances[..., None])


def general(
    means: Float[Array, "2 d"],
    covariances: Float[Array, "kinds d d"],
    shifts: Float[Array, "shifts d"],
) -> Classes:
    """Any two Gaussians, class −1 first. A third covariance is that of the outliers."""
    xp = arrays_for(covariances)
    variances, axes = xp.linalg.eigh(covariances.mean(0))
    means, shifts = (np.array([[-1], [1]]) * means) @ axes, shifts @ axes
    if len(covariances) == 1:
        variances = xp.maximum(variances, 0)[None]
        return Classes(means, shifts, variances, safe_root(variances)[..., None])
    d, covariances = len(axes), axes.T @ covariances @ axes
    width = min(d, max(_PROBE_ENTRIES // d, _FEWEST_PROBES))
    zeta = np.random.default_rng(0).choice([-1, 1], (d, 1)) * np.eye(width)[np.arange(d) % width]
    # One at a time, as jaxlib's LAPACK calls can deadlock on a batch of large matrices.
    spectra = map(xp.linalg.eigh, covariances)
    probes = [turn @ (safe_root(values)[:, None] * (turn.T @ zeta)) for values, turn in spectra]
    return Classes(means, shifts, covariances, xp.stack(probes))


def empty_basis(classes: Classes, directions: int) -> Basis:
    """With room for one stage, whose forces span this many directions for each kind."""
    kinds, coordinates, width = classes.probes.shape
    return Basis(*np.zeros((2, kinds, 1, coordinates, 1 + directions * kinds * width)))


def with_room(basis: Basis, more: int) -> Basis:
    """For this many more stages."""
    _, stages, _, columns = basis.vectors.shape
    widths = (0, 0), (0, more), (0, 0), (0, more * (columns - 1) // stages)
    return Basis(*(arrays_for(part).pad(part, widths) for part in basis))


def balance(
    classes: Classes,
    basis: Basis,
    rho: Scalar,
    gamma: PerKind,
    mean_pull: Float[Array, " coordinates"],
    recalled: PerStage,
    overlaps: Float[Array, "kinds stages directions"],
) -> Balanced:
    """From Σ_k F_k m_k, the coefficients of e_s, and A."""
    xp, (kinds, coordinates, _) = arrays_for(gamma), classes.probes.shape
    noise = xp.einsum("csq,cip->isqcp", overlaps, classes.probes).reshape(coordinates, -1)
    pull = xp.column_stack([mean_pull, noise]) + xp.tensordot(recalled, basis.duals, 2)
    probes, vectors = xp.concatenate(list(classes.probes), 1), classes.vectors
    solved = _solve(classes, rho, gamma, xp.concatenate([pull, probes, vectors.T], 1))
    w, responses, moves = xp.split(solved, np.cumsum([pull.shape[1], probes.shape[1]]), 1)
    chi = (probes * responses).reshape(coordinates, kinds, -1).sum((0, 2))
    return Balanced(w, chi, moves)


def along_probes(
    classes: Classes, w: Float[Array, "... coordinates columns"], stages: int
) -> Array:
    """E ζ_s·√Σ_c w for each kind and stage: how far a row's force along u_s has moved its score."""
    kinds, _, width = classes.probes.shape
    noise = w[..., 1:].reshape(*w.shape[:-1], stages, -1, kinds, width)[..., 0, :, :]
    return arrays_for(w).einsum("...iscp,cip->...cs", noise, classes.probes)


def project(classes: Classes, basis: Basis, w: Array) -> tuple[PerStage, PerKind, Array]:
    """For each kind, the loadings L_s, and the length L_t and the direction of what is left."""
    xp = arrays_for(w)
    w = xp.broadcast_to(w, basis.vectors[:, 0].shape)
    loadings = xp.einsum("csij,cij->cs", basis.duals, w)
    rest = w - xp.einsum("cs,csij->cij", loadings, basis.vectors)
    length = xp.sqrt((rest * classes.times(rest)).sum((1, 2)))
    return loadings, length, rest / length[:, None, None]


def extend(classes: Classes, basis: Basis, w: Weights, here: Array) -> Basis:
    """`here` is 1 at the stage of `w`, and 0 at the others."""
    # Once the rounds settle little is left, and one pass would leave it far from orthogonal.
    new = project(classes, basis, project(classes, basis, w)[2])[2]
    here = here[:, None, None]
    return Basis(
        basis.vectors + here * new[:, None], basis.duals + here * classes.times(new)[:, None]
    )


def _solve(classes: Classes, rho: Scalar, gamma: PerKind, right: Weights) -> Weights:
    """(ρ + Σ_c γ_c Σ_c)⁻¹ right. Its derivatives reuse one inverse, and form no matrix."""
    if classes.covariances.ndim == 2:
        return right / (rho + gamma @ classes.covariances)[:, None]
    xp = arrays_for(gamma)
    matrix = rho * xp.eye(len(right)) + xp.tensordot(gamma, classes.covariances, 1)
    if xp is np:
        return solve_linear(matrix, right)
    inverse = jnp.linalg.inv(jax.lax.stop_gradient(matrix))
    return jax.lax.custom_linear_solve(
        lambda w: rho * w + jnp.tensordot(gamma, classes.times(w), 1),
        right,
        lambda _, b: inverse @ b,
        symmetric=True,
    )
