import logging

import numpy as np
import pytest
from hypothesis import settings

import upswing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def log(caplog):
    """Upswing's log, kept off the terminal."""
    logger = logging.getLogger("upswing")
    upswing.logging.set_verbosity(logging.INFO)
    upswing.logging.disable_default_handler()
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)
