"""Ways to draw from a Gibbs posterior at finite α."""

from jgibbs.samplers.annealed import Annealed
from jgibbs.samplers.chain import Chain
from jgibbs.samplers.gaussian import Gaussian, Laplace
from jgibbs.samplers.hmc import HMC
from jgibbs.samplers.nuts import NUTS
from jgibbs.samplers.sgld import SGLD

__all__ = ["HMC", "NUTS", "SGLD", "Annealed", "Chain", "Gaussian", "Laplace"]
