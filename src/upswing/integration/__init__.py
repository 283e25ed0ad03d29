"""Working with other libraries. Each is imported only when it is used."""

import importlib
from typing import TYPE_CHECKING, Any

from upswing.exceptions import missing_extra
from upswing.missing import refuse

if TYPE_CHECKING:
    from upswing.integration.hugging_face import (
        register_with_transformers as register_with_transformers,
    )
    from upswing.integration.optuna_export import to_optuna
    from upswing.integration.optuna_pruner import OptunaPruner
    from upswing.integration.optuna_sampler import OptunaSampler
    from upswing.integration.optuna_studies import from_optuna
    from upswing.integration.search_cv import UpswingSearchCV

# `import *` loads each of these, so none may need torch.
__all__ = ["OptunaPruner", "OptunaSampler", "UpswingSearchCV", "from_optuna", "to_optuna"]

_CALLBACKS = [
    "CatBoostPruningCallback",
    "FastAIPruningCallback",
    "FastAIV2PruningCallback",
    "KerasPruningCallback",
    "LightGBMPruningCallback",
    "PyTorchIgnitePruningHandler",
    "PyTorchLightningPruningCallback",
    "SkorchPruningCallback",
    "TFKerasPruningCallback",
    "XGBoostPruningCallback",
]
"""These are optuna-integration's own, and work on our trials as they are."""
_HOMES = {
    "OptunaPruner": (".optuna_pruner", "optuna"),
    "OptunaSampler": (".optuna_sampler", "optuna"),
    "from_optuna": (".optuna_studies", "optuna"),
    "to_optuna": (".optuna_export", "optuna"),
    "register_with_transformers": (".hugging_face", "transformers"),
    "UpswingSearchCV": (".search_cv", "sklearn"),
} | dict.fromkeys(_CALLBACKS, ("optuna_integration", "optuna"))
"""Each name's module, and the extra that it needs."""
_LIBRARIES = {"accelerate", "optuna", "optuna_integration", "sklearn", "transformers"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        refuse(__name__, name)
    module, extra = _HOMES[name]
    try:
        return getattr(importlib.import_module(module, __name__), name)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _LIBRARIES:
            raise
        raise missing_extra(name, extra) from error
