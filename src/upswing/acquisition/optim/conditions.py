"""The former name of `When`."""

from upswing.acquisition.optim.activation import When as Condition

__all__ = ["Condition"]
