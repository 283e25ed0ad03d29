"""The problem that a study declares: its parameters, metrics, known constraints and cost."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from upswing.constraints import Constraint, parse_constraints
from upswing.constraints.activation import ActivationRules
from upswing.constraints.calculation import Calculation
from upswing.constraints.spelling import hint
from upswing.distributions import BaseDistribution, FloatDistribution, IntDistribution
from upswing.distributions.base import check_is_distribution, naming
from upswing.history.objective import CONSTRAINT_SUFFIX, Direction, Metric
from upswing.history.observation import Measurement
from upswing.history.rungs import Fidelity

Role = Literal["chosen", "measured", "shared", "fidelity"]


class _Unset(enum.Enum):
    """The baseline of a parameter that has none. None will not do, since it may be a choice."""

    NO_BASELINE = enum.auto()


NO_BASELINE = _Unset.NO_BASELINE


@dataclass(frozen=True)
class Parameter:
    """An input of the experiment.

    Args:
        distribution: Its possible values, or None to leave them to the objective's ``suggest``.
        role: ``"chosen"`` by the sampler; ``"measured"``, as the day's humidity is;
            ``"shared"``, which is chosen once for a whole batch; or ``"fidelity"``, a number whose
            highest value is the real thing, and whose lower values are cheaper.
        baseline: Its value in the setting that is in use today, if there is one.
        in_space: False for a fidelity that trials get only by ``suggest_fidelity``.
        when: An activation rule such as ``"optimiser == 'sgd'"``, in the language of known
            constraints. A trial for which it does not hold has no value for this parameter.
    """

    distribution: BaseDistribution | None = None
    role: Role = "chosen"
    baseline: Any = NO_BASELINE
    in_space: bool = True
    when: str | None = None

    def __post_init__(self) -> None:
        if self.when is not None and self.role != "chosen":
            raise ValueError(f"A parameter with the role {self.role!r} always applies: drop when.")
        if self.role not in get_args(Role):
            raise ValueError(f"A parameter's role is one of {get_args(Role)}, not {self.role!r}.")
        is_a_range = isinstance(self.distribution, FloatDistribution | IntDistribution | None)
        if self.role == "fidelity" and not is_a_range:
            raise ValueError(f"A fidelity is a range of numbers, not {self.distribution}.")


@dataclass(frozen=True, init=False)
class Problem:
    """What may be varied, what is measured, and what is wanted.

    Args:
        parameters: By name, each a `Parameter` or just its distribution.
        metrics: What trials measure. The objectives are put first, and there may be none.
        parameter_constraints: Texts such as ``"a + b <= 1"``, which every suggestion meets.
        cost: ``"time"`` makes each trial's duration its cost.

    Examples:
        >>> from upswing.distributions import FloatDistribution
        >>> problem = Problem(
        ...     {"heat": FloatDistribution(20, 90)},
        ...     [Metric("viscosity", max=650), Metric("yield", "maximize", range=(0, 100))],
        ... )
        >>> [metric.name for metric in problem.objectives]
        ['yield']
    """

    parameters: Mapping[str, Parameter]
    metrics: tuple[Metric, ...]
    parameter_constraints: tuple[str, ...]
    cost: Literal["time"] | None

    def __init__(
        self,
        parameters: Mapping[str, Parameter | BaseDistribution] | None = None,
        metrics: Iterable[Metric] = (),
        parameter_constraints: Sequence[str] = (),
        cost: Literal["time"] | None = None,
    ) -> None:
        texts = parameter_constraints
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"parameter_constraints must be a list of strings, not {texts!r}.")
        if cost not in (None, "time"):
            raise ValueError(
                f'cost is "time" or None, not {cost!r}. Trial.set_cost takes a number.'
            )
        vars(self).update(
            parameters=_checked_parameters(parameters or {}),
            metrics=_checked_metrics(list(metrics)),
            parameter_constraints=tuple(texts),
            cost=cost,
        )
        if texts and not self.space:
            raise ValueError("parameter_constraints need their parameters declared in space.")

    @classmethod
    def of_directions(
        cls, directions: Sequence[str | Direction], names: Sequence[str] | None = None
    ) -> Self:
        """A problem with just these objectives. Without names, they get `default_names`."""
        return cls(metrics=map(Metric, names or default_names(len(directions)), directions))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def objectives(self) -> tuple[Metric, ...]:
        """The metrics that have a goal."""
        return tuple(metric for metric in self.metrics if metric.goal is not None)

    @cached_property
    def limited(self) -> tuple[Metric, ...]:
        """The metrics that have a limit."""
        return tuple(metric for metric in self.metrics if metric.limits)

    @cached_property
    def by_name(self) -> Mapping[str, Metric]:
        """The metrics by name."""
        return {metric.name: metric for metric in self.metrics}

    @cached_property
    def directions(self) -> tuple[Direction, ...]:
        """The goal of each objective."""
        return tuple(objective.direction for objective in self.objectives)

    @cached_property
    def objective_names(self) -> tuple[str, ...]:
        """The name of each objective."""
        return tuple(objective.name for objective in self.objectives)

    @property
    def metric_names(self) -> tuple[str, ...] | None:
        """The names of the objectives, or None if they have only the `default_names`."""
        names = self.objective_names
        return None if names == default_names(len(names)) else names

    @property
    def space(self) -> dict[str, BaseDistribution]:
        """The distributions of the parameters that have one. A fidelity alone declares no space."""
        parameters = self.parameters.items()
        space = {
            n: p.distribution for n, p in parameters if p.distribution is not None and p.in_space
        }
        return {} if self.fidelity and space.keys() == {self.fidelity.name} else space

    @cached_property
    def activation(self) -> ActivationRules:
        """When each parameter of the `space` applies."""
        space = self.space
        rules = {name: each.when for name, each in self.parameters.items() if name in space}
        return ActivationRules({name: text for name, text in rules.items() if text}, space)

    @cached_property
    def calculations(self) -> dict[str, Calculation]:
        """By name, the formula of each metric that has one, once there is a `space`."""
        space = self.space
        return {
            metric.name: Calculation(metric.name, metric.formula, space, self.activation)
            for metric in self.metrics
            if metric.formula is not None and space
        }

    def calculated(self, params: Mapping[str, Any]) -> dict[str, Measurement]:
        """What the formulas give for a setting. One that has no value there is infinitely poor."""
        found = {}
        for name, calculation in self.calculations.items():
            value = calculation.at(params)
            if value is not None:
                poor = math.inf if self.by_name[name].is_high_poor else -math.inf
                found[name] = Measurement(poor if math.isnan(value) else value)
        return found

    @cached_property
    def known_constraints(self) -> tuple[Constraint, ...]:
        """The parsed ``parameter_constraints``, and the limits of the metrics with a formula."""
        limits = [
            calculation.limit(limit.sign, limit.at)
            for name, calculation in self.calculations.items()
            for limit in self.by_name[name].limits
        ]
        return (*parse_constraints(self.parameter_constraints, self.space), *limits)

    @cached_property
    def is_weighted(self) -> bool:
        """Whether there are several objectives, and weights that say how to rank a front."""
        return len(self.objectives) > 1 and any(each.weight for each in self.objectives)

    @cached_property
    def fidelity(self) -> Fidelity | None:
        """The parameter that is a fidelity, if there is one."""
        for name, each in self.parameters.items():
            is_fidelity = each.role == "fidelity"
            if is_fidelity and isinstance(each.distribution, FloatDistribution | IntDistribution):
                return Fidelity(name, each.distribution)
        return None

    @cached_property
    def unchosen(self) -> tuple[str, ...]:
        """The names of the parameters that are no part of a setting: `measured`, or a fidelity."""
        return (*self.measured, self.fidelity.name) if self.fidelity else self.measured

    @property
    def baseline(self) -> dict[str, Any]:
        """The baseline values of the parameters that have one."""
        parameters = self.parameters.items()
        return {name: p.baseline for name, p in parameters if p.baseline is not NO_BASELINE}

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The names of the parameters that are measured, and not chosen."""
        return tuple(name for name, each in self.parameters.items() if each.role == "measured")

    @cached_property
    def shared(self) -> tuple[str, ...]:
        """The names of the parameters that have one value in a whole batch."""
        return tuple(name for name, each in self.parameters.items() if each.role == "shared")

    def metric(self, name: str) -> Metric:
        """The metric of this name. Raises ``ValueError`` if there is none."""
        if name not in self.by_name:
            fix = hint(str(name), self.by_name) or f" It has {list(self.by_name)}."
            raise ValueError(f"The study has no metric {name!r}.{fix}")
        return self.by_name[name]

    def with_metric(self, name: str, /, **changes: Any) -> Self:
        """The problem with one metric changed, as in ``with_metric("viscosity", max=700)``."""
        changed = replace(self.metric(name), **changes)
        return replace(self, metrics=tuple(changed if m.name == name else m for m in self.metrics))

    def with_objective_names(self, names: Sequence[str]) -> Self:
        """The problem with its objectives renamed. A constraint of such a name makes way."""
        metrics = [replace(m, name=name) for m, name in zip(self.objectives, names, strict=True)]
        for metric in self.metrics[len(names) :]:
            if metric.optional and metric.name in names:
                metric = replace(metric, name=metric.name + CONSTRAINT_SUFFIX)
            metrics.append(metric)
        return replace(self, metrics=tuple(metrics))

    def with_space(
        self,
        space: Mapping[str, BaseDistribution],
        parameter_constraints: Sequence[str] | None = None,
    ) -> Self:
        """The problem with just these distributions. Known constraints stay unless given."""
        if parameter_constraints is None:
            parameter_constraints = self.parameter_constraints
        parameters = self._with_field("distribution", space, None)
        in_order = {
            name: replace(parameters.pop(name), in_space=True) for name in space
        } | parameters
        for name, distribution in space.items():
            with naming(name):
                check_is_distribution(distribution)
        problem = type(self)(in_order, self.metrics, parameter_constraints, self.cost)
        return problem.keeping_fidelity(self)

    def with_roles(self, measured: Sequence[str], shared: Sequence[str]) -> Self:
        """The problem in which just these parameters are measured, and just these are shared."""
        if self.fidelity and self.fidelity.name in (*measured, *shared):
            raise ValueError(f"{self.fidelity.name!r} is a fidelity, and can have no other role.")
        for name in shared:
            if name in measured:
                raise ValueError(
                    f"{name!r} cannot be both a measured condition and a shared setting."
                )
        roles = dict.fromkeys(measured, "measured") | dict.fromkeys(shared, "shared")
        if self.fidelity:
            roles.setdefault(self.fidelity.name, "fidelity")
        return replace(self, parameters=self._with_field("role", roles, "chosen"))

    def with_fidelity(self, name: str, distribution: BaseDistribution) -> Self:
        """The problem in which this parameter is the fidelity."""
        former = self.parameters.get(name, Parameter())
        in_space = former.distribution is not None and former.in_space
        changed = Parameter(distribution, "fidelity", former.baseline, in_space)
        return replace(self, parameters={**self.parameters, name: changed})

    def keeping_fidelity(self, former: "Problem") -> Self:
        """The problem with the former one's fidelity, if it has no other use for that name.

        A fidelity outlives its place in the space, so that a cheap trial never becomes the best.
        """
        kept = former.fidelity
        if kept is None:
            return self
        others = [p for name, p in self.parameters.items() if name != kept.name]
        is_replaced = any(each.role == "fidelity" for each in others)
        if is_replaced or self.parameters.get(kept.name, Parameter()).distribution is not None:
            return self
        return self.with_fidelity(kept.name, kept.distribution)

    def with_baseline(self, values: Mapping[str, Any]) -> Self:
        """The problem with just these baseline values."""
        return replace(self, parameters=self._with_field("baseline", values, NO_BASELINE))

    def _with_field(
        self, field: str, values: Mapping[str, Any], default: Any
    ) -> dict[str, Parameter]:
        """The parameters with one field set to these values, and to the default elsewhere."""
        parameters = dict(self.parameters)
        for name in [*parameters, *values]:
            former = parameters.get(name, Parameter())
            parameters[name] = replace(former, **{field: values.get(name, default)})
        return parameters


def default_names(count: int) -> tuple[str, ...]:
    """What objectives are called until they are named: "value", or "value 0", "value 1", ..."""
    return ("value",) if count == 1 else tuple(f"value {k}" for k in range(count))


def _checked_parameters(given: Mapping[str, Parameter | BaseDistribution]) -> dict[str, Parameter]:
    """Each as a `Parameter`, without those of which nothing is said."""
    parameters = {}
    for name, each in given.items():
        with naming(name):
            parameter = each if isinstance(each, Parameter) else Parameter(each)
            if parameter is not each or parameter.distribution is not None:
                check_is_distribution(parameter.distribution)
        if parameter != Parameter():
            parameters[name] = parameter
    fidelities = [name for name, each in parameters.items() if each.role == "fidelity"]
    if len(fidelities) > 1:
        raise ValueError(
            f"A study can have one fidelity, but there are {fidelities}. "
            "Keep one, and work the others out from it."
        )
    return parameters


def _checked_metrics(metrics: list[Metric]) -> tuple[Metric, ...]:
    names = set()
    for metric in metrics:
        if not isinstance(metric, Metric):
            raise TypeError(f"metrics must be a list of Metric, but it holds {metric!r}.")
        if metric.name in names:
            raise ValueError(
                f"Two metrics are named {metric.name!r}. One Metric takes both a goal and limits."
            )
        names.add(metric.name)
    return tuple(sorted(metrics, key=lambda metric: metric.goal is None))
