"""How a search is asked to go, and what it may spend where that is left open."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import optax

from jgibbs.compiler.precision import check_dtype
from jgibbs.errors import InputError, check_seed, whole_number
from jgibbs.runner.plan import Group
from jgibbs.simulation.lanes import power_of_two
from jgibbs.tuning.domain import Domain
from jgibbs.uncertainty import MIN_TRIALS

MAX_STEPS = 100_000
MAX_BATCH = 2**16
FORMULA_USES = ("start", "only", "never")

USUAL_TRIALS = 1024
USUAL_STEPS = 120

# Work is counted in products of a row and a weight, and never timed, so that equal seeds give equal
# results on any machine. A core does some 2.5e9 in a second.
_WORK_FOR_A_RULE = 5e9
_RULES_FOR_A_DESCENT = 15  # in a gradient's trials, each of which costs about two of a rule's
_RULES_FOR_INTERVALS = 30
_NUMBERS_IN_A_BATCH = 2**17
_FEWEST_BATCHES, _USUAL_BATCHES, _MOST_BATCHES = 24, 144, 240
_BATCHES_FOR_A_SWEEP = 32


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    """The keywords of `tune` that say how to search.

    One threshold is found by sweeps, unless `starts`, `optimizer`, `steps`, `batch` or `softness`
    asks for a descent.

    Attributes:
        formula: where a formula holds, use it for the `start`, `only` it, or `never` use it.
        optimizer: any optax optimizer, which takes 120 steps unless `steps` is given. It sees one
            vector, scaled so that 1 is a large step: a threshold is in units of the median row's
            log-odds, and a positive setting on a log scale. By default Adam, with a learning rate
            that decays from 0.2.
        steps: the steps from each start, up to 100,000. A run's answer is then the mean of the
            last 40%, and a start from a neighbouring cell takes a quarter as many. By default a
            descent stops when it has too little left to gain.
        batch: the fresh data sets in each step, up to 65,536. By default 16 to 1,024, the more
            the cheaper they are, and without `steps` doubled whenever noise hides the gradient.
        softness: the first and the last width of the relaxed labels and gates, as shares of the
            median row's log-odds.
        trials: the data sets that choose among the ends, and as many again that score the choice.
            By default 1,024, or as few as 128 where fits are costly, as those of a network.
        seed: equal seeds give equal results.
        dtype: `float64` or `float32`.
    """

    formula: str = "start"
    optimizer: optax.GradientTransformation | None = None
    steps: int | None = None
    batch: int | None = None
    softness: tuple[float, float] = (0.3, 0.04)
    trials: int | None = None
    seed: int = 0
    dtype: str = "float64"

    def __post_init__(self) -> None:
        check_dtype(self.dtype)
        check_seed(self.seed)
        whole_number("steps", 1 if self.steps is None else self.steps, 1, MAX_STEPS)
        whole_number("batch", 1 if self.batch is None else self.batch, 1, MAX_BATCH)
        whole_number("trials", 1 if self.trials is None else self.trials)
        softness, optimizer = self.softness, self.optimizer
        if np.shape(softness) != (2,) or not all(0 < width < math.inf for width in softness):
            raise InputError(
                f"softness must be two widths above 0, first and last, not {softness!r}"
            )
        if not isinstance(optimizer, optax.GradientTransformation | None):
            raise InputError(
                f"optimizer must be one from optax, as optax.adam(0.1), not {optimizer!r}"
            )
        if self.formula not in FORMULA_USES:
            raise InputError(f"formula must be start, only or never, not {self.formula!r}")
        if self.formula == "only" and (given := sorted(self._given - {"formula"})):
            raise InputError(f"{given[0]} has no effect when only the formula is used")

    def descends(self, domain: Domain) -> bool:
        """Whether a gradient is needed, or was asked for."""
        is_asked = domain.has_own_starts or self._given & {
            "optimizer",
            "steps",
            "batch",
            "softness",
        }
        return bool(is_asked) or domain.size > 1 or not domain.is_threshold

    @property
    def fixed_steps(self) -> int | None:
        """None if a descent may choose. An optimizer's own schedule could not follow that."""
        return self.steps or (USUAL_STEPS if self.optimizer else None)

    @property
    def _given(self) -> set[str]:
        return {
            field.name
            for field in dataclasses.fields(self)
            if not np.array_equal(getattr(self, field.name), field.default)  # type: ignore[arg-type]
        }


class Budget(NamedTuple):
    """The data sets that each part of a search may simulate. The costlier a fit, the fewer.

    Attributes:
        trials: for each rule that is compared or reported.
        first_look: for each point of a coarse sweep. A figure's get half as many.
        sweep: for each point of the last and finest sweep.
        batch: in one call for a gradient.
        batches: the most such calls in a descent that chooses its own steps.
        probes: the most rules to score for the intervals of several numbers, unless asked to.
    """

    trials: int = 0
    first_look: int = 0
    sweep: int = 0
    batch: int = 0
    batches: int = 0
    probes: float = math.inf

    @staticmethod
    def of(group: Group, options: SearchOptions) -> "Budget":
        """For the one cell of a planned group."""
        affordable = int(_WORK_FOR_A_RULE / _work_of_a_trial(group))
        usual_trials = _rounded(affordable, MIN_TRIALS, USUAL_TRIALS)
        trials = int(options.trials or usual_trials)

        # Small data sets give noisy gradients, and many of them cost little.
        numbers = sum(group.sizes) * group.parameters
        usual = 32 if group.runs_chains else int(np.clip(_NUMBERS_IN_A_BATCH // numbers, 64, 1024))
        gradients, batch = _RULES_FOR_A_DESCENT * affordable, options.batch or usual
        if not (options.batch or options.fixed_steps):
            batch = min(usual, _rounded(gradients // _USUAL_BATCHES, 16, MAX_BATCH))
        # More than usual only where a whole descent takes a few seconds.
        most = np.clip(affordable // batch // 2, _USUAL_BATCHES, _MOST_BATCHES)

        sweep = _rounded(2 * affordable, MIN_TRIALS, _BATCHES_FOR_A_SWEEP * usual)
        # Fewer trials than usual ask for a quick answer.
        sweep = sweep * min(trials, usual_trials) // usual_trials
        return Budget(
            trials=trials,
            first_look=min(trials, _rounded(affordable // 2, MIN_TRIALS // 2, USUAL_TRIALS)),
            sweep=max(sweep, trials, MIN_TRIALS),
            batch=int(batch),
            batches=int(np.clip(gradients // batch, _FEWEST_BATCHES, most)),
            probes=_RULES_FOR_INTERVALS * affordable / trials,
        )


def _work_of_a_trial(group: Group) -> int:
    """Right to a factor of about three, over problems whose costs differ by a factor of 10⁵."""
    (learner,), rows = group.learners, sum(group.sizes)
    return max(1, learner.passes * learner.solver.rows_a_step(rows) * group.parameters)


def _rounded(count: int, low: int, high: int) -> int:
    """Down to a power of two, so that like problems get the same."""
    return power_of_two(int(np.clip(count, low, high)))
