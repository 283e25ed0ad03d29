"""Forbidden combinations and counts: against Python's own logic, brute force and random search."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pytest

import upswing
from upswing.acquisition.optim.region import Impossible
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.samplers import GPSampler, RandomSampler
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_constraints import KnownConstraints

UNIT, PERCENT = FloatDistribution(0, 1), FloatDistribution(0, 1, step=0.01)
SOLVENT = CategoricalDistribution(["THF", "DMF", "water"])
LOADING = CategoricalDistribution([0.5, 1, 2, 5])
SMALL = {
    "a": FloatDistribution(0, 1, step=0.5),
    "b": FloatDistribution(-0.5, 1, step=0.5),
    "n": IntDistribution(0, 2),
    "k": CategoricalDistribution([2, 0, 0.5]),
    "s": SOLVENT,
    "t": CategoricalDistribution(["water", "THF"]),
}
LEVELS = {n: getattr(d, "choices", None) or d.levels() for n, d in SMALL.items()}
EVERY = [dict(zip(SMALL, each, strict=True)) for each in itertools.product(*LEVELS.values())]


def random_text(rng, depth):
    """A constraint that is Python too."""
    if depth and rng.random() < 0.8:
        parts = [f"({random_text(rng, depth - 1)})" for _ in range(rng.randint(2, 3))]
        return rng.choice(["", "not "]) + rng.choice([" or ", " and "]).join(parts)
    sign, (x, y, z) = rng.choice(["<=", "<", "==", "!=", ">", ">="]), rng.sample("abnk", 3)
    return rng.choice(
        [
            f"{x} {sign} {rng.choice(LEVELS[x])}",
            f"{x} + 2 * {y} {sign} {rng.choice([0, 1, 2.5])}",
            f"count({x}, {y}, {z}) {sign} {rng.randint(1, 2)}",
            f"{x} {sign} count({y} + {z}) - count({y}) / 2",
            f"s {rng.choice(['==', '!='])} {rng.choice(['t', *map(repr, LEVELS['s'])])}",
            f"{x} {rng.choice(['in', 'not in'])} {rng.sample(LEVELS[x], 2)}",
        ]
    )


def in_python(texts):
    code = compile(" and ".join(f"({text})" for text in texts), "oracle", "eval")
    return lambda params: eval(code, {"count": lambda *x: sum(v > 0 for v in x)}, params)


def study_of(space, texts, seed=0, **options):
    return upswing.create_study(space=space, parameter_constraints=texts, seed=seed, **options)


def values_at(encoder, point):
    return {name: setting.value for name, setting in encoder.decode(point).items()}


@pytest.mark.parametrize("seed", range(30))
def test_random_logic_agrees_with_python_on_every_setting_and_under_any_pins(seed):
    rng = random.Random(seed)
    texts = [random_text(rng, rng.randint(0, 3)) for _ in range(rng.randint(1, 4))]
    expected = np.array(list(map(in_python(texts), EVERY)))
    if not expected.any():
        with pytest.raises(ValueError, match="No values"):
            study_of(SMALL, texts)
        return
    study = study_of(SMALL, texts)
    assert [study.allows(params) for params in EVERY] == expected.tolist()
    history = study.snapshot().history
    encoder = Encoder(history, SMALL)
    known, x = KnownConstraints(history.known_constraints, encoder, ()), encoder.encode(EVERY)
    for count in (0, 2, 4):
        pins, window = rng.sample(range(6), count), np.full((2, 6), [[-np.inf], [np.inf]])
        window[:, pins] = rng.choice(x)[pins]
        inside = (x[:, pins] == window[0, pins]).all(axis=1)
        region = known.region(encoder.domain.within(window), 1, x[:0])
        assert region.holds(x[inside]).tolist() == expected[inside].tolist()
        if not (allowed := set(map(tuple, x[inside & expected]))):
            with pytest.raises(Impossible):
                region.sample(4, np.random.default_rng(seed))
            continue
        assert set(map(tuple, region.sample(16, np.random.default_rng(seed)))) <= allowed
        assert tuple(region.domain.snap(region.solve(x[inside][:1]))[0]) in allowed


@pytest.mark.parametrize("seed", range(16))
def test_random_logic_on_continuous_amounts_is_met(seed):
    rng = random.Random(seed)
    while not any(map(in_python(texts := [random_text(rng, 2) for _ in range(3)]), EVERY)):
        pass
    space = SMALL | {"a": UNIT, "b": FloatDistribution(-0.5, 1)}
    study, holds = study_of(space, texts, sampler=RandomSampler()), in_python(texts)
    for params in [trial.params for trial in study.ask_batch(3)]:
        assert study.allows(params)
        # An equality of several amounts holds only up to rounding.
        a, b = (Fraction(params[name]).limit_denominator(10**10) for name in "ab")
        assert holds(params) or any(
            holds(params | each) for each in [{"a": a, "b": b}, *on_equalities(params)]
        )


def on_equalities(params):
    """The setting, with a moved by a rounding error to where it meets an equality with b."""
    b = Fraction(params["b"])
    for total in map(Fraction, [0, 1, 2.5]):
        for a in (total - 2 * b, (total - b) / 2):
            if abs(a - params["a"]) < 1e-11:
                yield {"a": a, "b": b}


def run(study, loss, rounds, q=1):
    for _ in range(rounds):
        for trial in study.ask_batch(q):
            study.tell(trial, loss(trial.params))
    return [trial.params for trial in study.trials]


def towards(**centre):
    return lambda params: sum((params[name] - at) ** 2 for name, at in centre.items())


MIXTURE = ["a + b + c + d == 1", "count(a, b, c, d) <= 2", "a == 0 or a >= 0.1"]


def is_sparse_mixture(params):
    amounts = [params[name] for name in "abcd"]
    is_dosable = amounts[0] == 0 or amounts[0] >= 0.1
    return abs(sum(amounts) - 1) < 1e-11 and amounts.count(0) >= 2 and is_dosable


@pytest.mark.parametrize(("amount", "q"), [(UNIT, 1), (UNIT, 4), (PERCENT, 4)])
def test_the_best_pair_of_a_mixture_is_found(amount, q):
    study = study_of(dict.fromkeys("abcd", amount), MIXTURE)
    settings = run(study, towards(a=0.1, b=0.55, c=0.1, d=0.25), 24 // q, q)
    assert all(map(is_sparse_mixture, settings))
    assert study.best_params == pytest.approx({"a": 0, "b": 0.65, "c": 0, "d": 0.35}, abs=0.011)


def test_the_best_three_of_twenty_additives_are_found_where_random_search_fails():
    names = [f"x{k}" for k in range(20)]
    space, texts = dict.fromkeys(names, UNIT), [f"count({', '.join(names)}) <= 3"]
    gains = np.random.default_rng(0).permutation([1.0, 0.9, 0.8, *np.linspace(-0.3, 0.4, 17)])

    def loss(params):
        x = np.array([params[name] for name in names])
        return float(2.7 - gains @ (1 - (1 - x / 0.8) ** 2))

    study, chance = study_of(space, texts), study_of(space, texts, sampler=RandomSampler())
    for params in run(study, loss, 12, 4) + run(chance, loss, 1, 48):
        assert list(params.values()).count(0) >= 17
    assert {n for n in names if study.best_params[n]} == {names[k] for k in np.argsort(-gains)[:3]}
    assert study.best_value < 0.15 < 0.6 < chance.best_value


def test_an_optimum_on_the_edge_of_a_forbidden_combination_is_found_exactly():
    space = {"solvent": SOLVENT, "T": FloatDistribution(20, 120), "load": LOADING}
    study = study_of(space, ["solvent != 'THF' or T <= 66", "load * T <= 200"])
    bonus = {"THF": 1.0, "DMF": 0.2, "water": 0}
    settings = run(study, lambda p: -bonus[p["solvent"]] - p["T"] / 100 - p["load"] / 20, 26)
    assert all(p["T"] <= 66 for p in settings if p["solvent"] == "THF")
    assert study.best_params == {"solvent": "THF", "T": pytest.approx(66, abs=1e-9), "load": 2}


def test_local_steps_among_choices_alone_keep_out_of_forbidden_pairs():
    space = dict.fromkeys("xyz", CategoricalDistribution(list("pqrs")))
    study = study_of(space, ["x != y", "y != z", "not (x == 'p' and z == 'p')"])
    settings = run(study, lambda p: float(sum(map(ord, p.values()))), 33)
    expected = [s for s in itertools.product("pqrs", repeat=3) if s[0] != s[1] != s[2]]
    assert {tuple(p.values()) for p in settings} == {s for s in expected if s[::2] != ("p", "p")}


@pytest.mark.parametrize(
    "sampler", [RandomSampler(), GPSampler(batch="greedy"), GPSampler(trust_region=True)]
)
def test_queued_values_and_other_samplers_keep_to_the_logic(sampler):
    study = study_of(dict.fromkeys("abcd", UNIT), MIXTURE, sampler=sampler)
    run(study, towards(b=0.5, c=0.5), 4, 3)
    for queued in ({"a": 0.3}, {"b": 1e-7}, {"a": 0, "b": 0, "c": 0}, {"d": 1}):
        study.enqueue_trial(queued)
    assert all(map(is_sparse_mixture, run(study, towards(b=0.5, c=0.5), 1, 5)))
    study.enqueue_trial({"a": 0.2, "b": 0.2})
    with pytest.raises(ValueError, match="No point was found.*given {'a': 0.2, 'b': 0.2}"):
        study.ask()


def test_several_objectives_and_shared_and_measured_conditions_keep_to_the_logic():
    space = dict.fromkeys("abcd", UNIT) | {"T": FloatDistribution(20, 120), "solvent": SOLVENT}
    texts = [*MIXTURE, "solvent != 'THF' or T <= 66", "T <= 50 or b == 0"]
    study = study_of(space, texts, directions=["maximize"] * 2)
    for solvent in ["THF", "DMF"] * 3:
        for trial in study.ask_batch(3, given={"solvent": solvent}, shared=["T"]):
            p = trial.params
            assert is_sparse_mixture(p)
            assert p["T"] <= (50 if p["b"] else 66 if solvent == "THF" else 120)
            study.tell(trial, [p["b"] + p["T"] / 100, p["c"] + p["T"] / 100])


@pytest.mark.parametrize("sampler", [GPSampler(), RandomSampler()])
def test_a_sum_over_a_batch_may_hold_counts_and_choices(sampler):
    space = dict.fromkeys("abcd", UNIT) | {"load": LOADING}
    study = study_of(space, [*MIXTURE, "sum(count(d)) <= 1", "sum(load) == 7.5"], sampler=sampler)
    settings = run(study, lambda p: -p["d"] - p["load"] * p["a"], 4, 4)
    assert all(map(is_sparse_mixture, settings))
    for batch in np.reshape(settings, (4, 4)):
        assert sum(p["d"] > 0 for p in batch) <= 1
        assert sum(p["load"] for p in batch) == 7.5


def test_the_design_tries_an_amount_both_off_and_on():
    study = study_of(
        {"a": UNIT, "b": FloatDistribution(-1, 3)}, ["a == 0 or a >= 0.01", "b in [0, 2]"]
    )
    batch = [trial.params for trial in study.ask_batch(16)]
    assert 1 <= sum(p["a"] == 0 for p in batch) <= 8
    assert {p["b"] for p in batch} == {0, 2}


@pytest.mark.parametrize("text", ["count(a, b) >= 1", "a > 0 or b != 0"])
def test_an_amount_that_must_be_on_is_small_but_no_trace(text):
    study = study_of(dict.fromkeys("ab", FloatDistribution(0, 100)), [text, "a + b <= 0.05"])
    settings = run(study, lambda p: p["a"] + 2 * p["b"], 4, 4)
    assert len({round(p["a"], 3) for p in settings[:8]}) > 3
    assert study.best_params == {"a": pytest.approx(5e-5), "b": 0}


def test_a_needle_among_astronomically_many_combinations_is_found():
    space = {f"x{k}": SOLVENT for k in range(30)} | {"T": UNIT}
    texts = [f"x{k} == x{k + 1}" for k in range(29)] + ["x7 != 'THF'", "x20 != 'DMF'"]
    assert set(study_of(space, texts).ask().params.values()) & {*SOLVENT.choices} == {"water"}


def test_an_added_trial_or_a_candidate_that_breaks_the_logic_is_passed_over():
    space = dict.fromkeys("abcd", UNIT)
    study = study_of(space, MIXTURE)
    rows = [dict(zip("abcd", x, strict=True)) for x in ([0.5, 0.25, 0.25, 0], [0.5, 0, 0.5, 0])]
    assert [trial.params for trial in study.ask_batch(1, candidates=rows)] == rows[1:]
    for value, row in enumerate(rows):
        study.add_trial(upswing.trial.create_trial(params=row, distributions=space, value=value))
    assert study.best_params == rows[1]
