"""The default pruner, which asks the model of learning curves."""

from upswing.history import FrozenTrial
from upswing.pruners.base import BasePruner, StudyView


class GPPruner(BasePruner):
    """Stops a trial when going on is worth less than starting another. It has no options.

    A GP over the parameters and the step predicts where the trial would end. After 1/16, 1/8, 1/4
    and 1/2 of its steps, its expected improvement for the steps that are left is compared with a
    new trial's for all of them. A trial whose reports stay NaN is stopped too. The record's
    ``system_attrs["pruned"]`` gives the reason, and the predicted values with their 95% intervals.
    """

    follows_the_planner = True

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
        from upswing.pruners.verdict import verdict

        with study.reading() as history:
            if note := verdict(history, trial.number):
                trial.system_attrs["pruned"] = note
        return note is not None

    def judge(self, study: StudyView, trial: FrozenTrial) -> bool:
        """With several objectives, improvement is over the Pareto front."""
        return self.prune(study, trial)
