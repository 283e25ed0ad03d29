"""Numbers, ticks, ranges and labels that people can read, for the figures and the report alike."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

BOUND_SIGNS = {None: "", "at least": ">", "at most": "<"}
"""What stands before a result that is only a bound."""
_MOST_TICKS = 6
_LONGEST_LABEL = 18


def number_text(value: float, digits: int = 5) -> str:
    """So many significant digits, with an exponent only for the very large and the very small.

    Examples:
        >>> [number_text(value) for value in (101421.7, 0.00025, 1.5e-7, 2.0)]
        ['101422', '0.00025', '1.5e-7', '2']
    """
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def clipped(text: str, most: int) -> str:
    """The text or, if it has more characters than this, its start and an ellipsis."""
    return text if len(text) <= most else f"{text[:most]}…"


def log_ticks(low: float, high: float) -> list[float]:
    """Three to six round values on a logarithmic axis, or its ends if it is too short for that.

    Examples:
        >>> log_ticks(16, 512), log_ticks(2e-4, 8e-4)
        ([16, 32, 64, 128, 256, 512], [0.0002, 0.0004, 0.0006, 0.0008])
    """
    options: list[Iterable[float]] = []
    if low >= 2 and math.log2(low).is_integer() and math.log2(high).is_integer():
        powers = range(int(math.log2(low)), int(math.log2(high)) + 1)
        options += [[2**k for k in powers[::stride]] for stride in (1, 2)]
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for stride in (1, 2, 3, 5, 10, 20, 50, 100):
        options.append([float(f"1e{k}") for k in decades if k % stride == 0])
    options += [[float(f"{m}e{k}") for k in decades for m in each] for each in ((1, 2, 5), (1, 3))]
    if 0 < high - low < 20 * low:
        unit = 10.0 ** math.floor(math.log10(high - low))
        for step in (unit * size for size in (2, 1, 0.5, 0.2)):
            counts = range(math.floor(low / step), math.ceil(high / step) + 1)
            options.append([float(f"{count * step:.12g}") for count in counts])
    inside = ([tick for tick in option if low <= tick <= high] for option in options)
    return next((ticks for ticks in inside if 3 <= len(ticks) <= _MOST_TICKS), sorted({low, high}))


def choice_labels(choices: Collection[object]) -> list[str]:
    """Choices as text. If two would read alike, as 1 and "1" do, all are written as in Python."""
    labels = list(map(str, choices))
    return labels if len(set(labels)) == len(labels) else list(map(repr, choices))


def short_labels(labels: Sequence[str]) -> list[str]:
    """Labels that fit on an axis, and still differ wherever the whole ones do.

    Examples:
        >>> short_labels([f"bis(diphenylphosphino){x}_palladium_dichloride" for x in ("Fc", "Et")])
        ['bis(…no)Fc_pallad…', 'bis(…no)Et_pallad…']
    """
    short = [each if len(each) <= _LONGEST_LABEL else f"{each[:9]}…{each[-8:]}" for each in labels]
    for group in look_alikes(short):
        # They share both ends, so each shows the place where they first differ.
        letters = itertools.zip_longest(*(labels[k] for k in group))
        differing = (place for place, each in enumerate(letters) if len(set(each)) > 1)
        start = max(next(differing, 0) - 3, 4)
        for k in group:
            short[k] = f"{labels[k][:4]}…{clipped(labels[k][start:], 12)}"
    return numbered(short)


def numbered(labels: list[str]) -> list[str]:
    """The same list, in which labels that are alike now end in (1), (2) and so on."""
    for group in look_alikes(labels):
        for count, k in enumerate(group, 1):
            labels[k] += f" ({count})"
    return labels


def look_alikes(labels: Sequence[str]) -> list[list[int]]:
    """The places of each label that occurs more than once."""
    places = defaultdict(list)
    for k, label in enumerate(labels):
        places[label].append(k)
    return [group for group in places.values() if len(group) > 1]
