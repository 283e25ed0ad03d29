"""An exact Gaussian process on arrays. Inputs lie near the unit cube, and larger is better."""

from upswing.gp.embedding import Embedding, Positions
from upswing.gp.fantasy import FantasyModel
from upswing.gp.fit import Data, Surrogate, fit
from upswing.gp.fully_bayesian import sample_saas
from upswing.gp.kernel import Kernel
from upswing.gp.matern import Matern
from upswing.gp.model import GaussianProcess
from upswing.gp.outliers import clipped, finite, hopeless, tamed, without_towers
from upswing.gp.pathwise import Path
from upswing.gp.priors import Hyperparameters, Prior, SparsePrior
from upswing.gp.warping import Warp

__all__ = [
    "Data",
    "Embedding",
    "FantasyModel",
    "GaussianProcess",
    "Hyperparameters",
    "Kernel",
    "Matern",
    "Path",
    "Positions",
    "Prior",
    "SparsePrior",
    "Surrogate",
    "Warp",
    "clipped",
    "finite",
    "fit",
    "hopeless",
    "sample_saas",
    "tamed",
    "without_towers",
]
