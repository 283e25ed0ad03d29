"""Stand-ins for max(x, 0), the maximum and a step, in log space. Each returns its slopes too.

The fat-tailed ones fall off as 1/x^2, so no sample's gradient ever vanishes (Ament et al. 2023,
appendix A.4). A temperature of zero gives the sharp original.
"""

import math

import numpy as np

from upswing.numerics import Array


def log_sum_exp(logs: Array, axis: int = -1) -> tuple[Array, Array]:
    """``log sum exp`` along an axis, and its slopes, which are the softmax."""
    top = np.maximum(logs.max(axis=axis, keepdims=True), -1e300)
    terms = np.exp(logs - top)
    total = np.maximum(terms.sum(axis=axis, keepdims=True), 1.0)
    return (top + np.log(total)).squeeze(axis), terms / total


def log_fatplus(x: Array, temperature: float) -> tuple[Array, Array]:
    """``log(t (softplus(u) + 0.1 / (1 + u^2)))``, where ``u = x / t``."""
    if not temperature:
        floored = np.maximum(x, 1e-300)
        return np.log(floored), np.where(x > 0, 1 / floored, 0.0)
    u = x / temperature
    bump = 1 / (1 + u * u)
    value = np.maximum(u, 0) + 0.1 * bump
    slope = (u > 0).astype(float) - 0.2 * u * bump * bump
    # At the usual temperature hardly a sample is near enough to the corner to need its rounding.
    near = np.abs(u) < 50
    if near.any():
        tail = np.exp(-np.abs(u[near]))
        value[near] += np.log1p(tail)
        slope[near] += np.where(u[near] > 0, -tail, tail) / (1 + tail)
    value *= temperature
    return np.log(value), slope / value


def fatmax(a: Array, temperature: float, axis: int) -> tuple[Array, Array]:
    """``M + t log sum 1 / (1 + u + u^2 / 2)``, where M is the maximum and ``u = (M - a) / t``."""
    top = a.max(axis=axis, keepdims=True)
    at_top = a == top
    ties = at_top.sum(axis=axis, keepdims=True)
    if not temperature:
        return top.squeeze(axis), at_top / ties
    u = (top - a) / temperature
    terms = 1 / (1 + u * (1 + 0.5 * u))
    total = terms.sum(axis=axis, keepdims=True)
    slopes = (1 + u) * terms * terms / total
    slopes += at_top * ((1 - slopes.sum(axis=axis, keepdims=True)) / ties)
    return (top + temperature * np.log(total)).squeeze(axis), slopes


def fatmin(a: Array, temperature: float, axis: int) -> tuple[Array, Array]:
    """The smooth minimum ``-fatmax(-a)``."""
    value, slopes = fatmax(-a, temperature, axis)
    return -value, slopes


def log_fatstep(x: Array, temperature: float) -> tuple[Array, Array]:
    """The log of a step from 0 to 1, whose tails are ``(2/3) / (1 + (|x| / t + 1 / sqrt 3)^2)``."""
    if not temperature:
        return np.where(x >= 0, 0.0, math.log(1e-300)), np.zeros_like(x)
    v = np.abs(x) / temperature + 1 / math.sqrt(3)
    tail = (2 / 3) / (1 + v * v)
    value = np.where(x < 0, tail, 1 - tail)
    return np.log(value), 3 * v * tail * tail / (temperature * value)
