"""Numerical building blocks that know nothing of models or studies.

Nothing is re-exported: SciPy and Numba are slow to import, so each user takes only what it needs.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
