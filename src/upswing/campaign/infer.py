"""The names of columns that only label rows."""

import re

LABEL = re.compile(
    r"|#|unnamed.*|(.* )?(id|code|barcode)"
    r"|(no|nr|entry|run|row|trial|sample|exp|expt|experiment|reaction|rxn|well|vial|eln|notebook)?"
    r"\.? ?(#|id|index|no|nr|number|name|page)?\.?"
)
