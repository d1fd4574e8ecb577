"""Unbiased risks from positive, negative and unlabeled rows (Sakai et al., 2017)."""

import abc
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgibbs.core import (
    Method,
    Model,
    Prepared,
    Risk,
    Rows,
    Scalar,
    Setting,
    Term,
    Trial,
    choice,
    one_hot,
    setting,
)
from jgibbs.errors import InputError

FORMS = ("convex", "nonconvex")


class Blend(NamedTuple):
    """The shares of the PU and the NU risk. The PN risk has the rest. NumPy and JAX both work."""

    pu: Any
    nu: Any

    @staticmethod
    def pnu(mix: Any) -> "Blend":
        # A half at 0 makes the derivative at the kink the mean of those on its two sides.
        above = 0.5 * (mix > 0) + 0.5 * (mix >= 0)
        return Blend(above * mix, (above - 1) * mix)

    @staticmethod
    def punu(gamma: Any) -> "Blend":
        return Blend(1 - gamma, gamma)

    def weights(self, class_prior: Any) -> tuple[tuple[Any, Any], ...]:
        """For the negative, positive and unlabeled rows, the weights of mean ℓ(−g) and mean ℓ(g).

        They add up to 1, so the ridge keeps its size. These are the C- risks. Where
        ℓ(m) + ℓ(−m) = 1, which the N- risks need, the two forms are the same function.
        """
        positive, negative = class_prior, 1 - class_prior
        return (
            (negative * (1 - self.pu), -negative * self.nu),
            (-positive * self.pu, positive * (1 - self.nu)),
            (self.pu, self.nu),
        )


def check_form(form: str, name: str, symmetric: bool) -> None:
    if form not in FORMS:
        raise InputError(f"form must be one of {', '.join(FORMS)}, not {form!r}")
    if form == "nonconvex" and not symmetric:
        raise InputError(
            f"the nonconvex (N-) risks are biased unless the loss is symmetric, ℓ(m) + ℓ(−m) = 1, "
            f"and {name} is not. Use the ramp or sigmoid loss, or the convex form"
        )


def check_two_classes(method: Method, classes: int) -> None:
    if classes > 2:
        raise InputError(
            f"{method.name} needs two classes, a positive and a negative one, "
            f"but the data have {classes}"
        )


class WithPrior(Prepared):
    class_prior: Scalar = eqx.field(kw_only=True)


def with_prior(method: Method, prior: Setting, trial: Trial) -> WithPrior:
    """U as it is, with the given class prior or else the data's own."""
    if prior is None and trial.class_shares is not None:
        prior = trial.class_shares[1]
    if prior is None:
        raise InputError(f"{method.name} needs class_prior, as the data do not know their own")
    return WithPrior(trial.unlabeled, class_prior=jnp.asarray(prior, float))


def assumed_prior() -> Any:
    """The prior that a risk assumes. Where the data have one too, the bare name means theirs."""
    return setting(None, low=0, high=1, strict=True, needs_path=True)


class _Unbiased(Method):
    """A blend of the PN, PU and NU risks, each of which is unbiased for the population's."""

    if TYPE_CHECKING:  # each subclass declares these fields, so that its blend comes first

        @property
        def class_prior(self) -> Setting: ...

        @property
        def form(self) -> str: ...

    uses_eta = False

    @property
    @abc.abstractmethod
    def blend(self) -> Blend: ...

    def check(self, model: Model, classes: int) -> None:
        check_two_classes(self, classes)
        check_form(self.form, type(model).__name__, model.symmetric)

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return with_prior(self, self.class_prior, trial)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        assert isinstance(prepared, WithPrior)
        labeled, unlabeled = labeled.without_padding(), prepared.rows.without_padding()
        in_class = one_hot(labeled.y, 2) * labeled.weight
        shares = in_class.sum(axis=1)
        both, has_pool = (shares > 0).all(), (eta > 0) & unlabeled.present.any()
        # With one class labeled, only the risk that does without the other is left.
        blend = has_pool * jnp.where(both, jnp.stack(self.blend), shares[::-1] > 0)
        prior = jnp.where(both | has_pool, prepared.class_prior, shares[1] > 0)
        weights = jnp.array(Blend(*blend).weights(prior)).T
        class_means = in_class / jnp.where(shares > 0, shares, 1)[:, None]
        weight = jnp.hstack([weights[:, :2] @ class_means, weights[:, 2:] * unlabeled.weight])
        # Rows that weigh 0 at this blend are no padding, and carry its gradient.
        rows = Rows.of_classes(jnp.hstack([labeled.x, unlabeled.x]), weight, padded=False)
        return Risk.of(Term(model, rows), convex=model.linear_odd)


class PNU(_Unbiased):
    """(1 − |mix|) PN + |mix| PU, or NU in place of PU where `mix` is negative.

    A trial with no negative labels uses PU, and one with no positive labels NU. With no unlabeled
    rows, or η = 0, the risk is PN. Otherwise η plays no part.

    Attributes:
        mix: from −1 (NU) through 0 (PN) to 1 (PU). The paper calls it η.
        class_prior: the share of class +1 that the risk assumes. By default, the data's own.
        form: "convex" for the paper's C- risks, or "nonconvex" for its N- risks, which need a
            symmetric loss.
    """

    mix: Setting = setting(0.5, low=-1, high=1)
    class_prior: Setting = assumed_prior()
    form: str = choice("convex", FORMS)

    name = "pnu"
    needs_classes = rotation_invariant = True

    @property
    def blend(self) -> Blend:
        return Blend.pnu(self.mix)


class PUNU(_Unbiased):
    """(1 − γ) PU + γ NU. In all else it is like `PNU`.

    Attributes:
        gamma: γ, from 0 (PU) to 1 (NU).
    """

    gamma: Setting = setting(0.5, low=0, high=1)
    class_prior: Setting = assumed_prior()
    form: str = choice("convex", FORMS)

    name = "punu"
    needs_classes = rotation_invariant = True

    @property
    def blend(self) -> Blend:
        return Blend.punu(self.gamma)
