"""The baseline that ignores the unlabeled rows."""

from jaxtyping import PRNGKeyArray

from jgibbs.core import Method, Model, Prepared, Risk, Rows, Scalar, Term, Trial


class Supervised(Method):
    """Train on the labeled rows alone, whatever λ is."""

    name = "supervised"
    uses_unlabeled = uses_eta = False
    rotation_invariant = True

    @property
    def splits(self) -> bool:
        return type(self).risk is Supervised.risk  # with η = 0

    def prepare(self, key: PRNGKeyArray, trial: Trial) -> Prepared:
        return Prepared(trial.unlabeled)

    def risk(self, model: Model, labeled: Rows, prepared: Prepared, eta: Scalar) -> Risk:
        return Risk.of(Term(model, labeled))
