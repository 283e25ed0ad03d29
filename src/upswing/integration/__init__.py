"""Working with Optuna and scikit-learn. Each is imported only when it is used."""

import importlib
from typing import TYPE_CHECKING, Any

from upswing.exceptions import missing_extra

if TYPE_CHECKING:
    from upswing.integration.optuna_pruner import OptunaPruner
    from upswing.integration.optuna_sampler import OptunaSampler
    from upswing.integration.optuna_studies import from_optuna, to_optuna
    from upswing.integration.search_cv import UpswingSearchCV

__all__ = ["OptunaPruner", "OptunaSampler", "UpswingSearchCV", "from_optuna", "to_optuna"]

_HOMES = {
    "OptunaPruner": ("optuna_pruner", "optuna"),
    "OptunaSampler": ("optuna_sampler", "optuna"),
    "from_optuna": ("optuna_studies", "optuna"),
    "to_optuna": ("optuna_studies", "optuna"),
    "UpswingSearchCV": ("search_cv", "sklearn"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, extra = _HOMES[name]
    try:
        importlib.import_module(extra)
    except ImportError as error:
        raise missing_extra(name, extra) from error
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
