"""The options that describe an experiment, for `sweep` and `tune`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jgibbs.cli import reading
from jgibbs.errors import InputError

if TYPE_CHECKING:
    from jgibbs.core import Data, Model
    from jgibbs.simulation import Experiment

_MIXTURES = ("mean", "logistic")
_READING = ("label", "ignore", "unlabeled", "sep", "decimal", "encoding", "skip_rows")
_DATA, _LEARNER = "Data", "Learner"


def _numbers(text: str, panel: str) -> Any:
    return typer.Option(metavar="NUMBERS", help=text, rich_help_panel=panel, parser=_Numbers)


def _words(text: str) -> Any:
    return typer.Option(metavar="NAMES", help=text, rich_help_panel=_LEARNER, parser=_Words)


class _Words(tuple):
    """A comma-separated list."""

    def __new__(cls, text: str) -> "_Words":
        return super().__new__(cls, [cls.read(word.strip()) for word in text.split(",")])

    @staticmethod
    def read(word: str) -> Any:
        return word.lower()


class _Numbers(_Words):
    @staticmethod
    def read(word: str) -> Any:
        try:
            return float(word)
        except ValueError:
            raise typer.BadParameter(f"{word!r} is not a number") from None


Numbers = _Numbers | None
Words = _Words | None


@dataclasses.dataclass
class ExperimentOptions:
    """An option, its Python keyword and its axis share one name."""

    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="mean, logistic, a labeled table's file, or a bundled set: "
            "breast-cancer, wine, digits, or a pair such as digits-3-8.",
        ),
    ]
    n: Annotated[Numbers, _numbers("Labeled rows. 50, or 5 for mean.", _DATA)] = None
    lam: Annotated[Numbers, _numbers("λ: unlabeled rows per labeled row.", _DATA)] = None
    d: Annotated[Numbers, _numbers("The mixture's features. 2.", _DATA)] = None
    mu: Annotated[Numbers, _numbers("Its mean is ±mu·(1, …, 1). 0.7; mean has norm 1.", _DATA)] = (
        None
    )
    sigma: Annotated[Numbers, _numbers("Its standard deviation. 1.", _DATA)] = None
    class_prior: Annotated[
        Numbers,
        _numbers(
            "The mixture's share of class +1, 0.5. On a table, the share that pnu assumes.", _DATA
        ),
    ] = None
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="logistic, softmax, squared, double-hinge, ramp, sigmoid, truncated-squared, "
            "mlp or mean. By default it suits the source.",
            rich_help_panel=_LEARNER,
        ),
    ] = None
    hidden: Annotated[
        int, typer.Option(min=1, help="The mlp's hidden units.", rich_help_panel=_LEARNER)
    ] = 16
    centres: Annotated[
        int | None,
        typer.Option(
            min=1, help="Put the model on this many Gaussian kernels.", rich_help_panel=_LEARNER
        ),
    ] = None
    width: Annotated[Numbers, _numbers("Their width. The median distance.", _LEARNER)] = None
    nu: Annotated[Numbers, _numbers("The ridge ν. 0.01.", _LEARNER)] = None
    method: Annotated[
        Words, _words("pseudo-label (the default), entropy, pnu, punu or supervised.")
    ] = None
    mix: Annotated[Numbers, _numbers("pnu's blend: −1 is NU, 0 is PN, 1 is PU. 0.5.", _LEARNER)] = (
        None
    )
    gamma: Annotated[Numbers, _numbers("punu's blend: 0 is PU, 1 is NU. 0.5.", _LEARNER)] = None
    form: Annotated[Words, _words("Their risk's form: convex (the default) or nonconvex.")] = None
    eta: Annotated[Numbers, _numbers("The unlabeled rows' weight η. m/n.", _LEARNER)] = None
    threshold: Annotated[Numbers, _numbers("Keep rows whose log-odds reach T.", _LEARNER)] = None
    confidence: Annotated[Numbers, _numbers("The threshold as a probability.", _LEARNER)] = None
    abstain: Annotated[Words, _words("drop rejected rows (the default), or label them zero.")] = (
        None
    )
    rounds: Annotated[Numbers, _numbers("Rounds of self-training. 1.", _LEARNER)] = None
    labeler: Annotated[
        Words, _words("hard (the default), soft, sampled, top-k, shares or true.")
    ] = None
    top_k: Annotated[Numbers, _numbers("The rows that top-k keeps. 10.", _LEARNER)] = None
    noise: Annotated[Numbers, _numbers("The chance that a sampled label flips. 0.", _LEARNER)] = (
        None
    )
    temperature: Annotated[Numbers, _numbers("Below 1 it sharpens soft labels. 1.", _LEARNER)] = (
        None
    )
    teacher: Annotated[Words, _words("minimiser (the default), gibbs, average or independent.")] = (
        None
    )
    alpha: Annotated[Numbers, _numbers("The inverse temperature α. inf.", _LEARNER)] = None
    prior_scale: Annotated[Numbers, _numbers("A Gaussian prior's scale. Flat.", _LEARNER)] = None
    sampler: Annotated[Words, _words("hmc, nuts, sgld, annealed, gaussian or laplace.")] = None
    draws: Annotated[Numbers, _numbers("The draws of the --sampler.", _LEARNER)] = None
    label: reading.Label = None
    ignore: reading.Ignore = None
    unlabeled: reading.Unlabeled = None
    sep: reading.Sep = None
    decimal: reading.Decimal = "."
    encoding: reading.Encoding = "utf-8"
    skip_rows: reading.SkipRows = 0
    standardize: Annotated[
        bool, typer.Option(help="Scale a table's columns.", rich_help_panel=reading.PANEL)
    ] = True
    intercept: Annotated[
        bool, typer.Option(help="Add a constant to a table.", rich_help_panel=reading.PANEL)
    ] = True

    def build(self, seed: int) -> tuple["Experiment", dict[str, list]]:
        """The experiment, and the settings that were given several values."""
        from jgibbs.runner.grid import build_grid
        from jgibbs.simulation import Experiment

        given = {name: list(v) for name, v in vars(self).items() if isinstance(v, _Words)}
        for name in given.keys() & {"n", "d", "rounds", "top_k", "draws"}:
            given[name] = [int(value) if value.is_integer() else value for value in given[name]]
        self._refuse_idle_options()
        data = self._data()
        if self.source in _MIXTURES:  # so that a model built on the data sees the right features
            shape = given.keys() & {"d", "mu", "sigma", "class_prior"}
            if self.centres and (varied := [name for name in shape if len(given[name]) > 1]):
                raise InputError(f"--centres come from the data, so {varied[0]} takes one value")
            data = data.replace(**{name: given[name][0] for name in shape})
        n = given.get("n", [5 if self.source == "mean" else 50])[0]
        experiment = Experiment(data, self._model(data, seed), n=n, lam=0)
        # A setting with one value goes into the experiment, unless it belongs to a swept part.
        corner = build_grid(experiment, {"lam": [1]} | given).experiments[0]
        swept = {name: values for name, values in given.items() if len(values) > 1}
        if swept.keys() & {"method", "labeler", "sampler"}:
            shared = {"n", "lam", "d", "mu", "sigma", "nu", "eta", "alpha", "prior_scale", "width"}
            swept = {name: v for name, v in given.items() if len(v) > 1 or name not in shared}
        return corner, swept

    def _refuse_idle_options(self) -> None:
        from_table = self.source not in _MIXTURES
        needs = {
            "hidden": ("--model mlp", (self.model or "").lower() == "mlp"),
            "width": ("--centres", self.centres),
            "draws": ("--sampler", self.sampler),
            "class_prior": ("--method pnu or punu, on a table", not from_table or self.method),
        } | dict.fromkeys((*_READING, "standardize", "intercept"), ("a table", from_table))
        for name, (need, met) in needs.items():
            if not met and getattr(self, name) not in (getattr(type(self), name), []):
                raise InputError(f"--{name.replace('_', '-')} needs {need}")

    def _data(self) -> "Data":
        from jgibbs.data import GaussianMixture, Table

        if self.source in _MIXTURES:
            return GaussianMixture(mu=None if self.source == "mean" else 0.7)
        from jgibbs.tables import read_table

        table = read_table(self.source, **{name: getattr(self, name) for name in _READING})
        print(table.summary)
        known = table.is_labeled
        if not known.all():
            print("A simulation hides labels itself, so the unlabeled rows are left out.")
        x, y = table.features[known], table.class_index[known]
        return Table(x, y, standardize=self.standardize, intercept=self.intercept)

    def _model(self, data: "Data", seed: int) -> "Model":
        from jgibbs import models

        plain: dict[str, Any] = {
            **models.LOSSES,
            "softmax": models.Softmax,
            "mean": models.MeanEstimation,
        }
        usual = "mean" if self.source == "mean" else "logistic" if data.classes == 2 else "softmax"
        name = (self.model or usual).lower()
        if self.centres:
            return self._kernel(data, (self.model or "squared").lower(), self.centres, seed)
        if name == "mlp":
            return self._mlp(data, seed)
        if name not in plain:
            raise InputError(f"model must be one of {', '.join(plain)} or mlp, not {name!r}")
        return plain[name]()

    def _kernel(self, data: "Data", loss: str, centres: int, seed: int) -> "Model":
        import jax

        from jgibbs.data import Table
        from jgibbs.models import LOSSES, GaussianKernel

        if loss not in LOSSES:
            raise InputError(f"centres needs one of the models {', '.join(LOSSES)}, not {loss!r}")
        x = data.x if isinstance(data, Table) else data.sample(jax.random.key(seed), centres)[0]
        return GaussianKernel.on(x, LOSSES[loss](), max_centres=centres, seed=seed)

    def _mlp(self, data: "Data", seed: int) -> "Model":
        import equinox as eqx
        import jax

        from jgibbs.models import Network
        from jgibbs.simulation.lanes import count_features

        features = count_features(data)
        outputs: Any = "scalar" if data.classes == 2 else data.classes
        key = jax.random.key(seed)
        module = eqx.nn.MLP(features, outputs, self.hidden, 1, jax.nn.tanh, key=key)
        return Network(module=module, smooth=True)
