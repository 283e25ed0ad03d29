"""The search space: its encoding as points, its conditional structure, and what can be reached.

Nothing is re-exported, because the encoder brings in SciPy and Numba.
"""
