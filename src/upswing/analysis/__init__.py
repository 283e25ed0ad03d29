"""What a study's model says: predictions, sensitivity, slices, cross-validation and stopping.

Nothing is re-exported, because all but `estimates` bring in SciPy and Numba.
"""
