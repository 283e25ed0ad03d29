"""What the planner is told, and what it answers."""

import math
from typing import NamedTuple


class Allowance(NamedTuple):
    """What is left of the user's budget."""

    trials: float = math.inf
    cost: float = math.inf
    seconds: float = math.inf
    workers: int = 1
    """How many trials run at once."""


class Assignment(NamedTuple):
    """What the next trials are to do."""

    rung: float | None = None
    """The share of a whole run that each gets. With None, steps are not scarce."""
    resumed: tuple[int, ...] = ()
    """The earlier trials that get a second chance. New settings take the other places."""
    is_check: bool = False
    """Whether those run at the top, whatever the rung, as a check of a fidelity."""
