"""Ways to draw from a Gibbs posterior at finite α."""

from jgibbs.core import Sampler
from jgibbs.samplers.annealed import Annealed
from jgibbs.samplers.chain import Chain
from jgibbs.samplers.gaussian import Gaussian, Laplace
from jgibbs.samplers.hmc import HMC
from jgibbs.samplers.nuts import NUTS
from jgibbs.samplers.sgld import SGLD

SAMPLERS: dict[str, type[Sampler]] = {
    sampler.name: sampler for sampler in (HMC, NUTS, SGLD, Annealed, Gaussian, Laplace)
}

__all__ = ["HMC", "NUTS", "SAMPLERS", "SGLD", "Annealed", "Chain", "Gaussian", "Laplace"]
