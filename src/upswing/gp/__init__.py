"""An exact Gaussian process on arrays. Inputs lie near the unit cube, and larger is better."""

from upswing.gp.fit import Hyperparameters, Prior, fit
from upswing.gp.kernel import Matern52
from upswing.gp.model import GaussianProcess
from upswing.gp.outputs import Warp, tame

__all__ = ["GaussianProcess", "Hyperparameters", "Matern52", "Prior", "Warp", "fit", "tame"]
