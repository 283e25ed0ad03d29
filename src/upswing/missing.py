"""Optuna's names that Upswing lacks, each with an error that says what to use."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

OWN_SAMPLER = (
    "A sampler here has one method, plan(history, request); docs/architecture.md shows one. To "
    "use Upswing's default in an Optuna study, take upswing.integration.OptunaSampler"
)
_STOPPING = "Pass callbacks=[upswing.ConvergenceCallback()] to optimize"
_ADVICE = {
    "upswing": {
        "terminator": _STOPPING,
        "version": "Use upswing.__version__",
    },
    "upswing.artifacts": {
        "Backoff Boto3ArtifactStore GCSArtifactStore": (
            "Use FileSystemArtifactStore, or pass Optuna's own store to these functions"
        ),
    },
    "upswing.distributions": {
        "DiscreteUniformDistribution LogUniformDistribution UniformDistribution": (
            "Use FloatDistribution(low, high), with log=True or a step"
        ),
        "IntLogUniformDistribution IntUniformDistribution": (
            "Use IntDistribution(low, high), with log=True or a step"
        ),
    },
    "upswing.importance": {
        "BaseImportanceEvaluator FanovaImportanceEvaluator MeanDecreaseImpurityImportanceEvaluator "
        "PedAnovaImportanceEvaluator": "Call get_param_importances with no evaluator",
    },
    "upswing.integration": {
        "OptunaSearchCV sklearn": "Use upswing.integration.UpswingSearchCV",
        "BoTorchSampler botorch": "Use upswing.samplers.GPSampler, the default",
        "PyCmaSampler cma": "Use upswing.samplers.CmaEsSampler",
        "DaskStorage dask": "Pass your Dask client to optimize, as executor=client",
        "ShapleyImportanceEvaluator shap": "Use upswing.importance.get_param_importances",
        "LightGBMTuner LightGBMTunerCV": "Write an objective with LightGBMPruningCallback",
        "MLflowCallback TensorBoardCallback WeightsAndBiasesCallback mlflow tensorboard wandb": (
            "Pass a function to optimize(callbacks=), as docs/recipes.md does for MLflow"
        ),
        "TorchDistributedTrial pytorch_distributed": (
            "Use an Optuna study, with upswing.integration.OptunaSampler"
        ),
        "catboost fastaiv2 keras lightgbm pytorch_ignite pytorch_lightning skorch tfkeras "
        "xgboost": "Import the pruning callback from upswing.integration itself",
    },
    "upswing.samplers": {
        "BaseGASampler NSGAIIISampler nsgaii": (
            "Use NSGAIISampler, or GPSampler, which also takes several objectives"
        ),
    },
    "upswing.search_space": {
        "IntersectionSearchSpace intersection_search_space": "Read each trial's distributions",
    },
    "upswing.storages": {
        "GrpcStorageProxy JournalFileOpenLock JournalFileStorage JournalFileSymlinkLock "
        "JournalRedisStorage JournalStorage journal run_grpc_proxy_server": (
            "Pass storage='sqlite:///study.db' on one machine, or a PostgreSQL URL on several"
        ),
        "RetryFailedTrialCallback RetryHeartbeatStaleTrialCallback fail_stale_trials": (
            "A trial whose worker dies is run again with no setting, and the rerun has the "
            "first one's number in trial.system_attrs['rerun_of']"
        ),
    },
    "upswing.visualization": {
        "matplotlib": "The same plots are in upswing.visualization, as Plotly figures",
        "plot_terminator_improvement": _STOPPING,
    },
    "A sampler": {
        "infer_relative_search_space sample_independent sample_relative": OWN_SAMPLER,
        "after_trial before_trial": "Pass a function to optimize(callbacks=)",
        "reseed_rng": "Workers may share a seed, so leave the call out",
    },
    "A trial": {
        "relative_params": "Use trial.params",
        "storage": "Use trial.set_user_attr, or trial.study",
    },
}
"""By owner, and then by the names that share the advice."""


def refuse(owner: str, name: str) -> NoReturn:
    """Raise ``AttributeError`` for a name that a module or an object lacks."""
    raise AttributeError(_advice(owner, name) or f"{owner} has no attribute {name!r}")


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's ``__getattr__``."""
    return partial(refuse, module)


def _advice(owner: str, name: str) -> str | None:
    for names, advice in _ADVICE.get(owner, {}).items():
        if name in names.split():
            return f"{owner} has no {name}. {advice}."
    return None


class _Finder:
    """Gives the advice to ``import`` statements, which drop an ``AttributeError``'s message."""

    @staticmethod
    def find_spec(fullname: str, path: Any, target: Any = None) -> None:
        package, _, name = fullname.rpartition(".")
        if advice := _advice(package, name):
            raise ImportError(advice, name=fullname)


sys.meta_path.append(_Finder)  # Last, so it is asked only for what does not exist.
