"""What the tests of the ``upswing`` command share."""

import csv
import io

MAIN = "from upswing.cli import main; main()"
TUNING = """
[parameters]
x = { low = -1, high = 1 }
word = { choices = ["a b; touch hacked", "$(touch hacked)"] }
[objectives]
loss = "minimize"
[outcomes]
mass = { min = 0.2 }
"""


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))
