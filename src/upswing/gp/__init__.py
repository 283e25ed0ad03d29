"""An exact Gaussian process on arrays. Inputs lie near the unit cube, and larger is better."""

from upswing.gp.fit import Data, Surrogate, fit
from upswing.gp.kernel import Matern
from upswing.gp.model import GaussianProcess
from upswing.gp.outputs import Warp, clipped, finite, hopeless, without_towers
from upswing.gp.paths import Path
from upswing.gp.priors import Hyperparameters, Prior, SparsePrior
from upswing.gp.scenarios import Scenarios

__all__ = [
    "Data",
    "GaussianProcess",
    "Hyperparameters",
    "Matern",
    "Path",
    "Prior",
    "Scenarios",
    "SparsePrior",
    "Surrogate",
    "Warp",
    "clipped",
    "finite",
    "fit",
    "hopeless",
    "without_towers",
]
