"""Which waiting trials start next, and which of their values still hold under today's problem.

A value that the user queued is the trial's own, and may lie outside the ranges and constraints. Any
other value, whether planned, shared or given, must obey them as they are now.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.distributions.base import naming
from upswing.history import History, Setting
from upswing.logging import get_logger
from upswing.study import feasibility, roles

_logger = get_logger(__name__)


@dataclass
class Lineup:
    """The waiting trials that join a batch. New trials take the places that are left."""

    history: History
    size: int
    space: Mapping[str, BaseDistribution]
    shared: Sequence[str]
    held: dict[str, Any]
    """What every trial gets: the conditions, and the shared values that a member brings."""
    members: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By number, the own values of each."""
    kept: dict[int, dict[str, Setting]] = field(default_factory=dict)
    """By the number of a lapsed trial, the plan that its rerun keeps."""
    passed_over: list[int] = field(default_factory=list)
    resumed: list[int] = field(default_factory=list)
    """The members that have finished, and get a second chance."""
    rung: float | None = None
    """The share of a whole run that the planner gives the trials that were not waiting."""
    resumed_rung: float | None = None
    """The same for the `resumed` ones."""
    is_fidelity_given: bool = False
    """Whether the held fidelity comes from the user, and so is every member's."""

    def fill(self, is_loop: bool) -> None:
        """Take the waiting trials in order, or raise ``ValueError`` if no batch can be made."""
        history = self.history
        given = dict(self.held)  # So far, only the conditions and any fidelity are held.
        for number in chain(history.roster.retries if is_loop else (), history.roster.queue):
            if len(self.members) == self.size:
                break
            own = history.own_values(number)
            roles.check_given(history, {*given, *own})
            if self._disagrees(own):
                if not is_loop:
                    raise ValueError(
                        f"A batch shares {list(self.shared)}, but its queued trials differ in that."
                    )
                self.size = len(self.members)  # It leads the next batch.
                break
            if (is_loop or given) and not self._can_run(number, own):
                self.passed_over.append(number)
            else:
                self.members[number] = own
                self.held |= {name: own[name] for name in self.shared if name in own}
        if len(self.members) < self.size:
            roles.check_given(history, given)
        for number in [each for each in self.members if each in history.roster.retries]:
            self._keep_plan(number)

    def resume(self, numbers: Sequence[int]) -> None:
        """Give free places to these finished trials, if their settings can still be run."""
        for number in numbers:
            if len(self.members) < self.size:
                self.members[number] = self.history.own_values(number)
                if self._keep_plan(number):
                    self.resumed.append(number)
                else:
                    del self.members[number]

    def check(self) -> None:
        """Raise ``ValueError`` unless the batch can meet the known constraints."""
        # A lone member is not refused, since it would then block the queue for ever.
        if self.size > 1 or not self.members:
            members = [self._member(number) for number in self.members]
            feasibility.check_batch(self.history, self.size, self.held, members)

    def _disagrees(self, values: Mapping[str, Any]) -> bool:
        """Whether a shared value differs from the batch's."""
        decided = values.keys() & self.held.keys() & set(self.shared)
        return any(values[name] != self.held[name] for name in decided)

    def _member(self, number: int) -> feasibility.Member:
        kept = {name: setting.value for name, setting in self.kept.get(number, {}).items()}
        return feasibility.Member(self.members[number], kept)

    def _can_run(self, number: int, own: dict[str, Any]) -> bool:
        """Whether a trial with these own values fits the conditions. If not, the log says why."""
        try:
            for name in own.keys() & (self.space.keys() - self.held.keys()):
                with naming(name):
                    self.space[name].cast(own[name])
            if own:
                member = feasibility.Member(own, {})
                feasibility.check_member(self.history, self.held, member, is_alone=self.size == 1)
        except ValueError as error:
            mentioned = self.history.scratch.setdefault("passed over", set())
            if number not in mentioned:
                mentioned.add(number)
                _logger.warning("Trial %d waits until its values can be run. %s", number, error)
            return False
        return True

    def _keep_plan(self, number: int) -> bool:
        """Let a rerun keep its former values, if the batch can be made with them."""
        history = self.history
        former = {**history.plans.get(number, {}), **history.trials[number].settings}
        values = {name: setting.value for name, setting in former.items()}
        fixed = self.members[number].keys() | self.held.keys()
        plan = {
            name: Setting(value, self.space.get(name, distribution))
            for name, (value, distribution) in former.items()
            if name not in fixed
        }
        inactive = history.problem.activation.inactive(values | self.members[number] | self.held)
        is_whole = self.space.keys() <= plan.keys() | fixed | inactive
        is_in_range = all(each.distribution.contains(each.value) for each in plan.values())
        if not (is_whole and is_in_range) or self._disagrees(values):
            return False
        self.kept[number] = plan
        held = self.held | {name: plan[name].value for name in self.shared if name in plan}
        members = [self._member(each) for each in self.members]
        try:
            feasibility.check_batch(history, self.size, held, members)
        except ValueError:
            del self.kept[number]
            return False
        if self.size > 1:  # The rest of the batch takes its shared values.
            self.held = held
        return True
