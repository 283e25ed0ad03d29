"""Measurements of Upswing beside its peers. Each module runs with ``python -m``."""

import os

# Every figure is for one thread, and BLAS reads these when it is first imported.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"
