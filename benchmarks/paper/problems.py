"""The paper's test problems. All are minimised, and a constraint is met at 0 or below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Problem:
    """``function`` maps a point to its objectives, followed by its constraints."""

    name: str
    function: Callable[[np.ndarray], float | Sequence[float]]
    bounds: Sequence[tuple[float, float]]
    optimum: float | None = 0.0
    """The least value or, with a reference point, the largest hypervolume, if it is known."""
    reference: tuple[float, ...] = ()
    steps: dict[int, float] = field(default_factory=dict)
    noise: float = 0.0

    @property
    def objectives(self) -> int:
        return len(self.reference) or 1

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.atleast_1d(np.array(self.function(x), float))

    def at_unit(self, unit: np.ndarray) -> np.ndarray:
        low, high = np.transpose(self.bounds)
        return self(low + unit * (high - low))

    def noisy(self, percent: int, span: float) -> "Problem":
        return replace(self, name=f"{self.name}, {percent}% noise", noise=percent * span / 100)


def sum_of_squares(d: int) -> Problem:
    return Problem(f"Sum-of-Squares-{d}", lambda x: ((x - 0.5) ** 2).sum(), [(0, 1)] * d)


def ackley(d: int) -> Problem:
    """The optimum lies a third of the way along each side, so the centre is no help."""

    def function(x: np.ndarray) -> float:
        well, ripple = np.exp(-0.2 * np.sqrt(np.mean(x**2))), np.mean(np.cos(2 * np.pi * x))
        return 20 + np.e - 20 * well - np.exp(ripple)

    return Problem(f"Ackley-{d}", function, [(-10, 20)] * d)


def levy(d: int) -> Problem:
    """Off centre, like `ackley`."""

    def function(x: np.ndarray) -> float:
        w = 1 + (x - 1) / 4
        middle = (w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
        last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
        return np.sin(np.pi * w[0]) ** 2 + middle.sum() + last

    return Problem(f"Levy-{d}", function, [(-6, 15)] * d)


def michalewicz(d: int) -> Problem:
    def function(x: np.ndarray) -> float:
        return -np.sum(np.sin(x) * np.sin(np.arange(1, d + 1) * x**2 / np.pi) ** 20)

    optimum = {2: -1.801304, 8: -7.663758, 16: -15.641865}[d]
    return Problem(f"Michalewicz-{d}", function, [(0, np.pi)] * d, optimum)


def hartmann(d: int = 6) -> Problem:
    """Hartmann-6. Any further dimensions have no effect."""
    sharpness = np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    )
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )

    def function(x: np.ndarray) -> float:
        return -np.exp(-(sharpness * (x[:6] - centres) ** 2).sum(axis=1)) @ [1, 1.2, 3, 3.2]

    return Problem("Hartmann-6" + f" in {d}" * (d > 6), function, [(0, 1)] * d, -3.32237)


def _spring(x: np.ndarray) -> list[float]:
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    return [
        wire**2 * coil * (turns + 2),
        1 - coil**3 * turns / (71785 * wire**4),
        np.inf if wire == coil else shear - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]


def _vessel(x: np.ndarray) -> list[float]:
    shell, head, radius, length = x
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return [
        cost + 3.1661 * shell**2 * length + 19.84 * shell**2 * radius,
        0.0193 * radius - shell,
        0.00954 * radius - head,
        1296000 - np.pi * radius**2 * length - 4 / 3 * np.pi * radius**3,
        length - 240,
    ]


def _beam(x: np.ndarray) -> list[float]:
    weld, length, height, width = x
    radius = np.hypot(length, weld + height) / 2
    inertia = 2 * np.sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct, twist = 6000 / (np.sqrt(2) * weld * length), 6000 * (14 + length / 2) * radius / inertia
    bar = 0.04811 * height * width * (14 + length)
    return [
        1.10471 * weld**2 * length + bar,
        np.sqrt(direct**2 + direct * twist * length / radius + twist**2) - 13600,
        504000 / (width * height**2) - 30000,
        weld - width,
        0.10471 * weld**2 + bar - 5,
        2.1952 / (height**3 * width) - 0.25,
        6000 - 4.013 * 30e6 / 6 * height * width**3 * (1 - height * np.sqrt(2.5) / 56) / 196,
    ]


def _reducer(x: np.ndarray) -> list[float]:
    x1, x2, x3, x4, x5, x6, x7 = x
    gears = 0.7854 * x1 * x2**2 * (3.3333 * x3**2 + 14.9334 * x3 - 43.0934)
    shafts = 7.4777 * (x6**3 + x7**3) + 0.7854 * (x4 * x6**2 + x5 * x7**2)
    return [
        gears - 1.508 * x1 * (x6**2 + x7**2) + shafts,
        27 / (x1 * x2**2 * x3) - 1,
        397.5 / (x1 * x2**2 * x3**2) - 1,
        1.93 * x4**3 / (x2 * x3 * x6**4) - 1,
        1.93 * x5**3 / (x2 * x3 * x7**4) - 1,
        10 * np.sqrt((745 * x4 / (x2 * x3)) ** 2 + 16.9e6) / x6**3 - 1100,
        10 * np.sqrt((745 * x5 / (x2 * x3)) ** 2 + 157.5e6) / x7**3 - 850,
        x2 * x3 - 40,
        5 - x1 / x2,
        x1 / x2 - 12,
        (1.5 * x6 + 1.9) / x4 - 1,
        (1.1 * x7 + 1.9) / x5 - 1,
    ]


ENGINEERING = [
    Problem("Spring", _spring, [(0.01, 1), (0.01, 1), (0.01, 20)], 0.01266523),
    Problem(
        "Pressure vessel",
        _vessel,
        [(0, 10), (0, 10), (10, 50), (150, 200)],
        6059.7143,
        steps={0: 0.0625, 1: 0.0625},
    ),
    Problem("Welded beam", _beam, [(0.125, 10), *[(0.1, 10)] * 3], 1.724852),
    Problem(
        "Speed reducer",
        _reducer,
        [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.8, 8.3), (2.9, 3.9), (5, 5.5)],
        2996.3481,
    ),
]


def _branin_currin(x: np.ndarray) -> list[float]:
    (u, v), a, b = x, 15 * x[0] - 5, 15 * x[1]
    valley = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    ratio = np.polyval([2300, 1900, 2092, 60], u) / np.polyval([100, 500, 4, 20], u)
    return [valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10, -np.expm1(-0.5 / v) * ratio]


def _zdt1(x: np.ndarray) -> list[float]:
    g = 1 + 9 * x[1:].mean()
    return [x[0], g - np.sqrt(x[0] * g)]


def dtlz2(d: int = 6) -> Problem:
    def function(x: np.ndarray) -> list[float]:
        g = 1 + ((x[1:] - 0.5) ** 2).sum()
        return [g * np.cos(np.pi * x[0] / 2), g * np.sin(np.pi * x[0] / 2)]

    name = "DTLZ2" + f"-{d}" * (d != 6)
    return Problem(name, function, [(0, 1)] * d, 1.21 - np.pi / 4, (1.1, 1.1))


def _vehicle(x: np.ndarray) -> list[float]:
    x1, x2, x3, x4, x5 = x
    braking = x @ [1.15, -1.0427, 0.9738, 0.8364, 0] + x**2 @ [-0.1106, 0, -0.3437, 0.1764, 0]
    intrusion = x @ [0.0181, 0.1024, 0.0421, 0, 0] + x**2 @ [0, -0.0241, 0, 0.0109, 0]
    crossed = x2 * (0.024 * x3 - 0.0073 * x1 - 0.0118 * x4) - x3 * (0.0204 * x4 + 0.008 * x5)
    return [
        1640.2823 + x @ [2.3573285, 2.3220035, 4.5688768, 7.7213633, 4.4559504],
        6.5856 + braking - 0.3695 * x1 * x4 + 0.0861 * x1 * x5 + 0.3628 * x2 * x4,
        -0.0551 + intrusion + crossed,
    ]


SEVERAL_OBJECTIVES = [
    Problem("Branin-Currin", _branin_currin, [(0, 1)] * 2, 59.360119, (18, 6)),
    Problem("ZDT1", _zdt1, [(0, 1)] * 6, 120 + 2 / 3, (11, 11)),
    dtlz2(),
    Problem(
        "Vehicle safety",
        _vehicle,
        [(1, 3)] * 5,
        246.816071,
        (1864.72022, 11.81993945, 0.2903999384),
    ),
]
