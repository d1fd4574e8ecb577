"""What the Markov chain samplers share: judging a chain, and running it longer if need be."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from jgibbs.compiler.rerun import rerun_where
from jgibbs.compiler.tracing import any_lane
from jgibbs.core import (
    Diagnostics,
    Draws,
    Gibbs,
    Posterior,
    Sampler,
    Scalar,
    Status,
    Weights,
    count,
    first_failure,
    status_unless,
)
from jgibbs.samplers.whitening import whiten

Trace = Float[Array, "draws quantities"]
PerQuantity = Float[Array, " quantities"]

# The limits are loose because a statistic averages over many chains, so each needs only to have
# forgotten its start.
MAX_R_HAT = 1.15
MIN_ESS = 16
MAX_DIVERGENT_SHARE = 0.02
ATTEMPTS = 5  # each twice as long as the one before
DRAWS_FOR_STATISTICS = 64  # data sets differ by more than the noise that this leaves


class Segment(NamedTuple):
    """A stretch of a chain after its warm-up, in the chain's own coordinates.

    `energy` is minus the log density. A chain that has a momentum adds its `kinetic` energy.
    `divergences` counts the divergent steps, and `diverging` says which they were.
    """

    z: Draws
    energy: Float[Array, " draws"]
    acceptance: Scalar
    divergences: Scalar
    kinetic: Float[Array, " draws"] | None = None
    diverging: Shaped[Array, " draws"] | None = None


class Space(NamedTuple):
    """A chain's coordinates z, in which the mode is at 0 and the scale is about 1."""

    target: Gibbs
    to_weights: Callable[[Array], Array]
    status: Int[Array, ""]

    def energy(self, z: Weights) -> Scalar:
        return -self.target.log_density(self.to_weights(z))


class Chain(Sampler):
    """A Markov chain for each data set. Write `advance`.

    Each chain is judged on its own, since a pooled diagnostic hides the few that stick. One that
    has not mixed continues for twice as long, up to four times, and is thinned back to `draws`.

    Attributes:
        draws: the length of the chain after its warm-up.
    """

    draws: int = count(256, low=4 * MIN_ESS)

    @abc.abstractmethod
    def advance(self, key: PRNGKeyArray, space: Space, z: Weights, attempt: Array) -> Segment:
        """Warm up from `z`, and make `draws` draws. `attempt` counts the earlier failures."""

    def space(self, target: Gibbs, mode: Weights) -> Space:
        whitening = whiten(target, mode)
        return Space(target, whitening.to_weights, whitening.status)

    def sample(self, key: PRNGKeyArray, target: Gibbs, mode: Weights) -> Posterior:
        space = self.space(target, mode)
        start_key, chain_key = jax.random.split(key)
        invalid = (space.status != Status.OK) | ~jnp.isfinite(target.log_density(mode))

        def needs_more(diagnostics: Diagnostics) -> Bool[Array, ""]:
            return ~self._mixed(diagnostics) & ~invalid

        def attempt(carry: tuple) -> tuple:
            index, segment, diagnostics = carry

            def go_on() -> tuple[Segment, Diagnostics]:
                longer = self._thinned(jax.random.fold_in(chain_key, index), space, segment, index)
                return longer, _diagnose(longer, target.shape.convex)

            so_far = segment, diagnostics
            return index + 1, *rerun_where(needs_more(diagnostics), go_on, so_far, often=True)

        def unfinished(carry: tuple) -> Bool[Array, ""]:
            index, _, diagnostics = carry
            return (index < ATTEMPTS) & any_lane(needs_more(diagnostics))

        z = jnp.broadcast_to(_start(start_key, space, mode), (self.draws, len(mode)))
        nan = jnp.full((), jnp.nan, mode.dtype)
        blank = Segment(z, z[:, 0], nan, nan, z[:, 0], z[:, 0])
        first = (0, blank, Diagnostics(nan, nan, nan, nan))
        _, segment, diagnostics = jax.lax.while_loop(unfinished, attempt, first)
        samples = space.to_weights(segment.z)
        status = first_failure(
            space.status, status_unless(self._mixed(diagnostics), Status.UNMIXED)
        )
        stride = self.draws // DRAWS_FOR_STATISTICS
        return Posterior(
            samples[::stride],
            samples=samples,
            status=status,
            diagnostics=diagnostics,
            hamiltonian=segment.energy + segment.kinetic,  # type: ignore[operator]
            diverging=segment.diverging,
        )

    def _thinned(self, key: PRNGKeyArray, space: Space, last: Segment, attempt: Array) -> Segment:
        """Run 2^attempt segments on from the last, and keep `draws` evenly spaced draws.

        A kept draw counts the divergent steps since the one before, so that thinning hides none.
        """
        parts = 2**attempt
        part_of, place = evenly_spaced(self.draws, parts)

        def run(part: Array, carry: tuple[Weights, Segment]) -> tuple[Weights, Segment]:
            z, kept = carry
            new = self.advance(jax.random.fold_in(key, part), space, z, attempt)
            kinetic = jnp.nan if new.kinetic is None else new.kinetic[place]
            diverging = jnp.nan if new.diverging is None else new.diverging.astype(z.dtype)
            next_kept = (part * self.draws + jnp.arange(self.draws)) // parts
            return new.z[-1], Segment(
                jnp.where((part_of == part)[:, None], new.z[place], kept.z),
                jnp.where(part_of == part, new.energy[place], kept.energy),
                kept.acceptance + new.acceptance / parts,
                kept.divergences + new.divergences / parts,
                jnp.where(part_of == part, kinetic, kept.kinetic),  # type: ignore[arg-type]
                kept.diverging.at[next_kept].add(diverging),  # type: ignore[union-attr]
            )

        zero, zeros = jnp.zeros_like(last.acceptance), jnp.zeros_like(last.energy)
        empty = last._replace(acceptance=zero, divergences=zero, diverging=zeros)
        return jax.lax.fori_loop(0, parts, run, (last.z[-1], empty))[1]

    def _mixed(self, diagnostics: Diagnostics) -> Bool[Array, ""]:
        return (
            (diagnostics.r_hat <= MAX_R_HAT)
            & (diagnostics.ess >= MIN_ESS)
            & (diagnostics.divergences <= MAX_DIVERGENT_SHARE * self.draws)
        )


def evenly_spaced(length: int, parts: Array) -> tuple[Array, Array]:
    """Of `parts` stretches of this length, every `parts`-th state: its stretch, and its place."""
    return jnp.divmod((jnp.arange(length) + 1) * parts - 1, length)


def _start(key: PRNGKeyArray, space: Space, mode: Weights) -> Weights:
    """A standard normal draw, unless it lands on a steep wall where a chain would stick."""
    z = jax.random.normal(key, mode.shape, jnp.float32).astype(mode.dtype)
    peak, drawn = jax.vmap(space.energy)(jnp.stack([0 * z, z]))
    return jnp.where(drawn - peak < len(z) + 3, z, 0)


def _diagnose(segment: Segment, one_peak: bool) -> Diagnostics:
    # A network's weights wander among equivalent peaks for ever, so only its energy can settle.
    trace = jnp.column_stack([segment.energy, segment.z] if one_peak else [segment.energy])
    r_hat, ess = split_r_hat(trace).max(), effective_size(trace).min()
    return Diagnostics(segment.acceptance, segment.divergences, r_hat, ess)


def split_r_hat(trace: Trace) -> PerQuantity:
    """Near 1 when the chain's two halves agree (Gelman et al., 2013, section 11.4).

    It is NaN for a chain that never moved.
    """
    half = len(trace) // 2
    halves = (trace - trace[0])[: 2 * half].reshape(2, half, -1)
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return jnp.sqrt((half - 1) / half + between / within)


def effective_size(trace: Trace) -> PerQuantity:
    """By Geyer's initial positive sequence. It is NaN for a chain that never moved."""
    draws = len(trace)
    shifted = (trace - trace[0]).T  # exactly zero for a stuck chain, where the mean would round
    spectrum = jnp.fft.rfft(shifted - shifted.mean(axis=1, keepdims=True), 2 * draws)
    covariance = jnp.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, : draws - draws % 2]
    pairs = (covariance[:, ::2] + covariance[:, 1::2]) / covariance[:, :1]
    lag = jnp.arange(pairs.shape[1])
    end = jnp.where(pairs < 0, lag, len(lag)).min(axis=1, keepdims=True)
    time = 2 * jnp.where(lag < end, pairs, 0).sum(axis=1) - 1
    return draws / jnp.maximum(time, 1 / jnp.log10(draws))
