"""The best trials after any corrections, discards and new constraints, beside brute force."""

from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import opened

from upswing.distributions import IntDistribution
from upswing.trial import TrialState

SPACE = {"n": IntDistribution(0, 2)}
STEP = st.tuples(
    st.sampled_from(["tell", "tell", "fail", "correct", "correct", "discard", "declare"]),
    st.integers(0, 5),
    st.tuples(*[st.sampled_from([-float("inf"), 0, 1, 2])] * 2),
    st.dictionaries(st.sampled_from("cd"), st.sampled_from([-1, 0, 0, 1]), max_size=1),
)


def front(rows, signs, limit):
    """The rows are each trial's n, its values or None, and its constraints."""
    complete = {number: row for number, row in enumerate(rows) if row[1] is not None}
    scores = {
        number: [sign * value for sign, value in zip(signs, values, strict=True)]
        for number, (n, values, constraints) in complete.items()
        if n <= limit and all(miss <= 0 for miss in constraints.values())
    }
    return [
        number
        for number, own in scores.items()
        if not any(o != own and all(map(float.__ge__, o, own)) for o in scores.values())
    ]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1.0, -1.0]), min_size=1, max_size=2), st.lists(STEP, min_size=6))
def test_the_best_trials_are_right_after_every_step(signs, steps):
    directions = ["maximize" if sign > 0 else "minimize" for sign in signs]
    study, rows, limit = opened(None, directions=directions, space=SPACE, seed=0), [], 2
    for step, k, values, constraints in steps:
        values = values[: len(signs)]
        if step == "declare":
            study.declare_space(SPACE, [f"n <= {(limit := k % 3)}"])
        elif step in ("tell", "fail") or not rows:
            study.enqueue_trial({"n": k % 3})
            rows.append((k % 3, values if step == "tell" else None, constraints))
            study.tell(study.ask(), rows[-1][1], constraints=constraints)
        elif step == "correct":
            number = k % len(rows)
            study.correct_trial(number, values, constraints=constraints, params={"n": k % 3})
            rows[number] = k % 3, values, rows[number][2] | constraints
        else:
            n, _, constraints = rows[number := k % len(rows)]
            study.discard_trial(number)
            rows[number] = n, None, constraints
        expected = front(rows, signs, limit)
        assert [trial.number for trial in study.best_trials] == expected
        assert study.count_trials([TrialState.COMPLETE]) == sum(r[1] is not None for r in rows)
        if len(signs) == 1 and expected:
            assert study.best_trial.number == expected[0]
