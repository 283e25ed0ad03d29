"""The search space: its encoding as points, its activation rules, and what can be reached.

Nothing is re-exported, because the encoder brings in SciPy and Numba.
"""

from typing import TYPE_CHECKING

from upswing.missing import refusing

if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)
