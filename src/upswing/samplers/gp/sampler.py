"""The default sampler and its options. What it does with them is in `steps`."""

from collections.abc import Sequence
from dataclasses import replace

from upswing.history import History
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp.options import GPOptions


class GPSampler(GPOptions):
    """Bayesian optimisation with Gaussian processes.

    Args:
        seed: Used in place of the study's seed.
        acquisition: ``"logei"`` is whichever member of the LogEI family fits the study. The
            others are ``"ei"``, ``"logpi"``, ``"pi"``, ``"ucb"``, ``"thompson"``, ``"gibbon"``
            and ``"jes"``.
        batch: ``"greedy"`` picks a batch's points one after another. ``"joint"``, the default for
            LogEI and EI, then moves them all together.
        xi: For EI, PI and their logs, the margin by which a point must beat the best to count, in
            standard deviations of the transformed values. The default is 0.
        kappa: For UCB, the weight of the uncertainty. The default is 2.
        n_startup_trials: How many complete or pruned trials come before the model is used. The
            default is 3, but 10 with ``saas``, ``trust_region``, Thompson sampling or entropy
            search.
        deterministic_objective: Take the values as exact, and learn no noise.
        constraints_func: Maps a complete trial to outcomes that must be at most 0.
        reference_point: With several objectives, the worst value of each that is of any interest.
        trust_region: Search only a box around the best point, which grows and shrinks (TuRBO-1).
        saas: Assume that few of the parameters matter. ``True`` fits an ensemble under the SAAS
            prior. ``"nuts"`` draws one from the posterior, and needs the extra ``nuts``.
        spacing: Trials that run together differ in a choice, or by this share of some range. The
            default is 0.02 in a batch of more than 8, and otherwise 0.
        warn_independent_sampling: The model covers every parameter, so nothing warns.
    """

    honours_parameter_constraints = True
    plans_batches = True
    takes_candidates = True
    minds_running_trials = True
    fits_gps = True

    def plan(self, history: History, request: Request) -> Plan:
        return self.plan_batch(history, [request])[0]

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
        from upswing.samplers.gp.policy import plans

        objectives = len(history.directions)
        if self.reference_point is not None and not 1 < len(self.reference_point) == objectives:
            raise ValueError(
                "reference_point needs one value for each of several objectives, but it has "
                f"{len(self.reference_point)} and the study has {objectives} objective(s)."
            )
        if self.reference_point is not None and history.problem.is_weighted:
            raise ValueError(
                "With weights, give the objectives limits in place of a reference_point."
            )
        request = requests[0]
        is_first_sight = not (history.branches or request.wanted.keys() & history.columns.keys())
        if is_first_sight and not (
            history.known_constraints or history.sources or request.candidates
        ):
            # Nothing is known of what is wanted, so what the trial has already plays no part.
            requests = [replace(each, pinned={}) for each in requests]
        return plans(self, history, requests)
