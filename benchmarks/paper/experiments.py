"""Which methods run on which problems, for how long and how often."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import moocore
import numpy as np

from benchmarks.paper import applications, problems, special
from benchmarks.paper.methods import Bare, Method, botorch, botorch_saas, optuna, study
from benchmarks.paper.problems import Problem, ackley, hartmann, levy, michalewicz, sum_of_squares
from upswing.acquisition import EI, LogEI, Temperatures

Curve = list[tuple[int, float]]
"""After how many evaluations a figure changed, and to what."""


@dataclass(frozen=True)
class Series:
    """One line of a plot: replicates of a method on a problem."""

    panel: str
    label: str
    seeds: int
    budget: int
    run: Callable[[int], Curve]
    optimum: float | None
    """Plots show the distance to it, if there is one."""
    measure: str = "Share"
    """What they show otherwise."""


def progress(problem: Problem, outputs: np.ndarray) -> Curve:
    """The best feasible value so far or, for several objectives, the hypervolume."""
    values, count = outputs[:, : problem.objectives], problem.objectives
    if count > 1:
        ends = range(1, len(values) + 1)
        best = [moocore.hypervolume(values[:end], ref=problem.reference) for end in ends]
    else:
        feasible = (outputs[:, 1:] <= 0).all(axis=1)
        best = np.minimum.accumulate(np.where(feasible, values[:, 0], np.inf))
    changes = zip(range(1, len(best) + 1), best, [np.inf, *best], strict=False)
    return [(n, float(f"{now:.8g}")) for n, now, before in changes if now != before]


def _compare(
    chosen: Iterable[Problem], methods: dict[str, Method], budget: int, seeds: int, tag: str = ""
) -> Iterator[Series]:
    for problem in chosen:
        measure = "Hypervolume" if problem.reference else "Best value"
        for label, method in methods.items():

            def run(seed: int, problem: Problem = problem, method: Method = method) -> Curve:
                return progress(problem, method(problem, budget, seed))

            yield Series(problem.name + tag, label, seeds, budget, run, problem.optimum, measure)


_PAIR = {"LogEI": study(), "EI": study(acquisition="ei")}
_BARE_PAIR = {"LogEI, bare": Bare(), "EI, bare": Bare(logarithmic=False)}
_RANDOM = {"Random": study(random=True)}
_GIBBON = {"GIBBON": study(acquisition="gibbon")}
_JES = {"JES": study(acquisition="jes")}
_IN_FOURS = {
    "LogEI": study(4),
    "EI": study(4, acquisition="ei"),
    "LogEI, SAAS": study(4, saas=True),
    "EI, SAAS": study(4, acquisition="ei", saas=True),
    "Random": study(4, random=True),
}
_NUTS = {"LogEI, NUTS": study(4, saas="nuts")}


def vanishing(data: Path) -> Iterator[Series]:
    for d in (2, 8, 16):
        for rule in (LogEI, EI):
            run = partial(special.vanishing_share, d, rule)
            yield Series(f"Ackley-{d}", rule.__name__, 16, 80, run, None)


def squares(data: Path) -> Iterator[Series]:
    bare = {"LogEI, bare": Bare(candidates=1024), "EI, bare": Bare(False, candidates=1024)}
    yield from _compare([sum_of_squares(10)], _PAIR | bare, 150, 16)


def sequential(data: Path) -> Iterator[Series]:
    chosen = [function(d) for function in (ackley, michalewicz) for d in (2, 8, 16)]
    yield from _compare(chosen, _PAIR | _BARE_PAIR | _RANDOM, 250, 6)
    yield from _compare(chosen, _GIBBON | _JES, 250, 3)


def constrained(data: Path) -> Iterator[Series]:
    yield from _compare(problems.ENGINEERING, {"LogEI": study()} | _RANDOM, 110, 16)
    scbo = study(acquisition="thompson", trust_region=True)
    yield from _compare(problems.ENGINEERING, {"EI": _PAIR["EI"], "SCBO": scbo}, 110, 4)


def batches(data: Path) -> Iterator[Series]:
    for q in (4, 8, 16, 32):
        start = partial(study, q, n_startup_trials=32)
        methods = {"Joint": start(batch="joint"), "Greedy": start(batch="greedy")}
        chosen, tag = [ackley(16), levy(16)], f", q = {q}"
        yield from _compare(chosen, methods, 256, 8, tag)
        if q in (8, 16):
            bare = {
                "qLogEI, bare": Bare(temperatures=Temperatures(), q=q),
                "qEI, bare": Bare(False, temperatures=Temperatures(0, 0), q=q),
            }
            yield from _compare(chosen, bare | {"BoTorch": botorch(q)}, 256, 3, tag)


def noisy(data: Path) -> Iterator[Series]:
    spans = [(hartmann(), 3.3), (ackley(8), 20), (ackley(16), 20)]
    chosen = [problem.noisy(percent, span) for problem, span in spans for percent in (1, 2, 5)]
    yield from _compare(chosen, _PAIR, 200, 4)
    yield from _compare(chosen, _GIBBON, 200, 3)


def embedded(data: Path) -> Iterator[Series]:
    yield from _compare([hartmann(100)], _IN_FOURS | _NUTS, 100, 8)
    yield from _compare([hartmann(100)], {"BoTorch, NUTS": botorch_saas(4, 12)}, 100, 3)


def rover(data: Path) -> Iterator[Series]:
    yield from _compare([applications.rover(data)], _IN_FOURS | _NUTS, 100, 4)


def svm(data: Path) -> Iterator[Series]:
    yield from _compare([applications.svm()], _IN_FOURS | _NUTS, 100, 4)


def defaults(data: Path) -> Iterator[Series]:
    methods = {
        "Default": study(),
        "SAAS": study(saas=True),
        "Trust region": study(trust_region=True),
        "Optuna's TPE": optuna("TPESampler"),
        "Optuna's CMA-ES": optuna("CmaEsSampler"),
        "Optuna's GP": optuna("GPSampler"),
    }
    yield from _compare([applications.rover(data), applications.svm()], methods, 100, 8)


def turbo(data: Path) -> Iterator[Series]:
    start = partial(study, 50, n_startup_trials=100)
    methods = {
        "TuRBO, LogEI": start(trust_region=True),
        "TuRBO, EI": start(trust_region=True, acquisition="ei"),
        "TuRBO, Thompson": start(trust_region=True, acquisition="thompson"),
        "LogEI": start(),
    }
    yield from _compare([ackley(50)], methods, 1000, 3)


def temperature(data: Path) -> Iterator[Series]:
    methods = {f"{t:g}": Bare(temperatures=Temperatures(t)) for t in (1e-6, 1e-3, 1e-1)}
    yield from _compare([sum_of_squares(2), sum_of_squares(16)], methods, 80, 6)


def starts(data: Path) -> Iterator[Series]:
    methods = {
        f"{name}, {kind} starts": Bare(name == "LogEI", candidates)
        for name in ("LogEI", "EI")
        for kind, candidates in (("random", 16), ("Boltzmann", 1024))
    }
    yield from _compare([ackley(8), michalewicz(8)], methods, 150, 6)


def objectives(data: Path) -> Iterator[Series]:
    yield from _compare(problems.SEVERAL_OBJECTIVES, _PAIR | _RANDOM, 60, 8)
    yield from _compare(problems.SEVERAL_OBJECTIVES, _JES, 60, 3)
    methods = {"Joint": study(4), "Greedy": study(4, batch="greedy")}
    yield from _compare(problems.SEVERAL_OBJECTIVES[::2], methods, 60, 3, ", q = 4")


def _fronts(problem: Problem, sizes: Iterable[int]) -> Iterator[Series]:
    for q in sizes:
        start = partial(study, q, n_startup_trials=32)
        methods = {
            "LogEI": start(),
            "EI": start(acquisition="ei"),
            "JES": start(acquisition="jes"),
            "Random": start(random=True),
        }
        yield from _compare([problem], methods, 128, 3, f", q = {q}")


def dtlz2(data: Path) -> Iterator[Series]:
    yield from _fronts(problems.dtlz2(16), (4, 8, 16))


def network(data: Path) -> Iterator[Series]:
    yield from _fronts(applications.cell_network(), (1, 4, 8, 16))


def nanoparticles(data: Path) -> Iterator[Series]:
    methods = {
        "LogEI, joint limit": special.flow_limited(False),
        "EI, joint limit": special.flow_limited(False, "ei"),
        "LogEI, random flows": special.flow_limited(True),
        "EI, random flows": special.flow_limited(True, "ei"),
        "Random": special.flow_limited(False, None),
    }

    def run(method: Method, seed: int) -> Curve:  # Saved runs are printed without the table.
        problem = special.nanoparticles(data)
        return progress(problem, method(problem, 59, seed))

    for label, method in methods.items():
        yield Series("Nanoparticles", label, 16, 59, partial(run, method), None, "Best value")


EXPERIMENTS = {
    experiment.__name__: experiment
    for experiment in (
        *(vanishing, squares, sequential, constrained, batches, noisy),
        *(embedded, rover, svm, defaults, turbo, temperature, starts),
        *(objectives, dtlz2, network, nanoparticles),
    )
}
