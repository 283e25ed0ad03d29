"""The LogEI paper's batch acquisition functions by name (Ament et al. 2023).

Each is a `BatchImprovement` on an `Outlook` that is drawn here. A batch of q points is one row of
q d numbers. Larger is better, and every level is in the units of its model.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from upswing.acquisition.fantasies import Gate, Goal, Outlook
from upswing.acquisition.monte_carlo import BatchImprovement
from upswing.gp import GaussianProcess
from upswing.numerics import Array


def qLogEI(
    model: GaussianProcess,
    best_f: float,
    q: int = 1,
    *,
    constraints: Sequence[Gate] = (),
    pending: Array | None = None,
    samples: int = 512,
    rng: np.random.Generator | int = 0,
) -> BatchImprovement:
    """Monte Carlo log expected improvement: ``log E[max_j (f(x_j) - best_f)+]``.

    Args:
        model: The objective's posterior.
        best_f: The incumbent's value.
        q: How many points a batch has. The function takes rows of q d numbers.
        constraints: Outcome constraints. A point counts only in the samples where it meets them.
        pending: Points that are being evaluated, whose gain a batch gets no credit for. (p, d)
        samples: How many quasi-random samples the estimate takes.
        rng: Their generator, or its seed.

    Examples:
        >>> import numpy as np
        >>> from upswing import acquisition as acq, gp
        >>> x = np.linspace(0, 1, 6)[:, None]
        >>> data = gp.Data(x, -((x[:, 0] - 0.5) ** 2))
        >>> model = data.surrogate(gp.fit(data)).process
        >>> value = acq.qLogEI(model, model.targets.max(), q=2).value
        >>> bool(value(np.array([[0.5, 0.3]])) > value(np.array([[0.1, 0.9]])))
        True
    """
    goal = _known_front([model], [best_f], np.empty((0, 1)), constraints)
    return _sampled(goal, q, pending, samples, rng)


def qLogNEI(
    model: GaussianProcess,
    baseline: Array,
    q: int = 1,
    *,
    constraints: Sequence[Gate] = (),
    pending: Array | None = None,
    samples: int = 512,
    rng: np.random.Generator | int = 0,
) -> BatchImprovement:
    """Monte Carlo log noisy expected improvement: ``log E[(max_j f(x_j) - max_b f(x_b))+]``.

    The incumbent is the best of the observed points ``baseline`` (n, d) in each sample. The other
    arguments are those of `qLogEI`.
    """
    rng = np.random.default_rng(rng)
    return _sampled(Goal.of([model], baseline, rng, constraints), q, pending, samples, rng)


def qLogEHVI(
    models: Sequence[GaussianProcess],
    ref_point: Sequence[float] | Array,
    front: Array,
    q: int = 1,
    *,
    constraints: Sequence[Gate] = (),
    pending: Array | None = None,
    samples: int = 128,
    rng: np.random.Generator | int = 0,
) -> BatchImprovement:
    """Monte Carlo log expected hypervolume improvement, for multi-objective optimisation.

    It is the log of the expected volume above ``ref_point`` (M,) that the batch dominates, and the
    known feasible values ``front`` (n, M) do not (Daulton et al. 2020). There is one model for
    each of the M objectives. The other arguments are those of `qLogEI`.
    """
    return _sampled(_known_front(models, ref_point, front, constraints), q, pending, samples, rng)


def qLogNEHVI(
    models: Sequence[GaussianProcess],
    ref_point: Sequence[float] | Array | None,
    baseline: Array,
    q: int = 1,
    *,
    constraints: Sequence[Gate] = (),
    pending: Array | None = None,
    samples: int = 128,
    rng: np.random.Generator | int = 0,
) -> BatchImprovement:
    """Monte Carlo log noisy expected hypervolume improvement (Daulton et al. 2021).

    It is `qLogEHVI`, with the Pareto front of the observed points ``baseline`` (n, d) drawn anew
    in each sample. With no ``ref_point``, one is inferred as in `Goal.of`.
    """
    rng = np.random.default_rng(rng)
    reference = None if ref_point is None else np.array(ref_point, float)
    goal = Goal.of(models, baseline, rng, constraints, reference)
    return _sampled(goal, q, pending, samples, rng)


def _known_front(
    models: Sequence[GaussianProcess], reference: ArrayLike, front: Array, gates: Sequence[Gate]
) -> Goal:
    """The goal of beating given values, with no baseline points."""
    return Goal(
        tuple(models),
        tuple(gates),
        baseline=np.empty((0, len(models[0].columns))),
        means=np.empty((0, len(models) + len(gates))),
        reference=np.array(reference, float),
        front=np.array(front, float),
    )


def _sampled(
    goal: Goal, q: int, pending: Array | None, samples: int, rng: np.random.Generator | int
) -> BatchImprovement:
    if q < 1 or goal.reference.shape != (len(goal.objectives),):
        raise ValueError("q must be at least 1, and ref_point needs one value for each model.")
    generator = np.random.default_rng(rng)
    return BatchImprovement(Outlook.draw(goal, generator, pending, samples=samples, batch=q))
