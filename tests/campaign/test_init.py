"""``upswing init`` states what the numbers show or the user says, and asks about the rest."""

import os
import pty
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign, sheets
from upswing.campaign.survey import Survey

PLAIN = {
    "base": ["KOH", "NaOH", "LiOH"] * 4,
    "pH": [4.5, 9, 6, 5, 8, 7, 10, 6, 3, 8, 11, 5],
    "temperature": [90, 90, 120, 105, 105, 90, 120, 120, 105, 90, 105, 120],
    "layers": [1, 7, 3, 2, 8, 4, 6, 2, 5, 1, 3, 8],
}
YIELD = np.array([10.2, 50.9, 33.0, 22.4, 71.5, 6.1, 27.6, 44.3, 80.1, 12.8, 61.7, 39.9])
GOAL = ["--objective", "yield=maximize"]


@pytest.fixture
def init(cli):
    """Drafts a campaign for some columns, with no terminal. Returns the text and all else said."""

    def run(columns, *options):
        pd.DataFrame(columns).to_csv("t.csv", index=False)
        return cli("init", "t.csv", *options)

    return run


def with_all_offered(text):
    """The sections, once the # is removed from each parameter that the draft offers."""
    return tomllib.loads(re.sub(r'(?m)^# ((\w+|"[^"]+") = \{)', r"\1", text))


def mixtures(columns):
    content = pd.DataFrame(columns).to_csv(index=False).encode()
    found = Survey(sheets.readings("t", content), "t").mixtures
    return {"".join(part.name for part in each.parts): each.total for each in found}


@pytest.mark.parametrize("name", ["Gloss", "Applied strength", "loss", "yield"])
def test_no_name_gives_a_column_a_role_or_a_goal(init, name):
    text, said = init({"Round": [1] * 6 + [2] * 6, **PLAIN, name: YIELD})
    assert tomllib.loads(text) == {"parameters": {}, "objectives": {}, "outcomes": {}}
    assert text.count("# QUESTION") == 2
    assert "Answer each QUESTION" in said


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ([], "[parameters] with at least one entry"),
        (GOAL, "[parameters] with at least one entry"),
        (["--parameter", "pH"], "[objectives]"),
        (["--parameter", "pH", "--objective", "yield"], "'maximize' or 'minimize'"),
    ],
)
def test_a_draft_with_an_open_question_is_refused(init, cli, options, advice):
    init(PLAIN | {"yield": YIELD}, *options)
    output, said = cli("suggest", "campaign.toml", "t.csv")
    assert not output
    assert advice in said


def test_the_offered_lines_allow_what_the_rows_have_shown(init):
    rate = [1e-4, 1e-3, 3e-3, 1e-2, 0.1, 2e-4] * 2
    sections = with_all_offered(
        init(PLAIN | {"rate": sorted(rate)[::-1], "yield": YIELD}, *GOAL)[0]
    )
    assert sections["parameters"] == {
        "base": {"choices": ["KOH", "LiOH", "NaOH"]},
        "pH": {"low": 3, "high": 11},
        "temperature": {"choices": [90, 105, 120]},
        "layers": {"low": 1, "high": 8, "type": "int"},
        "rate": {"low": 1e-4, "high": 0.1, "log": True},
    }
    study = Campaign(**sections).study("t.csv")
    assert [study.allows(trial.params) for trial in study.trials] == [True] * 12


@pytest.mark.parametrize(
    ("goal", "entry"),
    [
        ("max", "maximize"),
        ("Minimise", "minimize"),
        ("7.5", {"target": 7.5}),
        ("-2", {"target": -2}),
    ],
)
def test_options_settle_a_draft(init, goal, entry):
    text, said = init(PLAIN | {"a=b": YIELD}, "--objective", f"A=B={goal}", "--parameter", "ph")
    assert tomllib.loads(text)["objectives"] == {"a=b": entry}
    assert list(Campaign.load("campaign.toml").space) == ["pH"]
    assert "QUESTION" not in text + said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--objective", "yeild=max"], "Did you mean 'yield'?"),
        (["--objective", "yield=up"], "'up' is not maximize, minimize or a number"),
        (["--objective", "base"], "'KOH' is not a number"),
        ([*GOAL, "--parameter", "yield"], "a parameter and an objective"),
        (["--parameter", "time"], "row 13, column 'time': '1O' is not a number"),
    ],
)
def test_a_wrong_answer_gives_its_cause_and_no_file(init, options, cause):
    assert cause in init(PLAIN | {"time": [*range(11), "1O"], "yield": YIELD}, *options)[1]
    assert not Path("campaign.toml").exists()


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([f"S{k}" for k in range(12)], "has other text in every row"),
        (range(101, 113), "counts the rows"),
        ([1.5] * 12, "never changes"),
        (["cloudy", "clear", *[None] * 10], "is empty in most rows"),
        (["[K+].[OH-]", "[Na+].[OH-]", "[Li+].[OH-]"] * 4, "follows from base"),
        ([56.1, 40.0, 23.9] * 4, "follows from base"),
        ([10.0**-each for each in PLAIN["pH"]], "follows from pH"),
    ],
)
def test_a_column_that_the_numbers_speak_against_is_not_offered(init, cells, doubt):
    text, _ = init(PLAIN | {"extra": cells, "yield": YIELD}, *GOAL)
    assert list(with_all_offered(text)["parameters"]) == [*PLAIN]
    assert f"extra {doubt}." in text


def test_descriptors_follow_from_the_ligand_even_if_two_ligands_share_a_value(init, rng):
    columns = {"cone": [145, 170, 145, 182] * 5, "ligand": [*"ABCD"] * 5, "T": rng.random(20)}
    text, _ = init(columns | {"yield": rng.random(20)}, *GOAL)
    assert list(with_all_offered(text)["parameters"]) == ["ligand", "T"]


def test_replicates_do_not_make_settings_follow_from_each_other(init, rng):
    columns = dict(zip("ab", rng.random((2, 10)).repeat(3, axis=1), strict=True))
    text, _ = init(columns | {"yield": rng.random(30)}, *GOAL)
    assert list(with_all_offered(text)["parameters"]) == ["a", "b"]


@pytest.mark.parametrize("total", [1, 100, 12.5])
def test_a_mixture_is_found_through_rounding_a_typo_and_a_column_between(init, rng, total):
    a, b, c = (rng.dirichlet([3, 3, 3], 12).round(2) * total).round(3).T
    c[4] *= 10
    text, _ = init({"A": a, "pH": PLAIN["pH"], "B": b, "C %": c, "yield": YIELD}, *GOAL)
    sections = with_all_offered(text)
    assert sections["parameter_constraints"] == [f"A + B + `C %` == {total}"]
    assert sections["parameters"]["C %"]["high"] == np.delete(c, 4).max()
    assert "except in row 6." in text
    batch = Campaign(**sections).suggest(n=2)
    assert list(batch["A"] + batch["B"] + batch["C %"]) == pytest.approx([total] * 2)


def test_a_part_that_is_not_set_takes_up_the_rest(init, rng):
    columns = dict(zip("ABC", rng.dirichlet([3, 3, 3], 12).T, strict=True)) | {"yield": YIELD}
    text, _ = init(columns, "--parameter", "A", "--parameter", "B")
    assert tomllib.loads(text)["parameter_constraints"] == ["A + B <= 1"]


def test_two_mixtures_are_told_apart(rng):
    amounts = [
        *rng.dirichlet([2] * 3, 15).T.round(3),
        *(100 * rng.dirichlet([2] * 2, 15).T).round(1),
    ]
    assert mixtures(dict(zip("ABCDE", amounts, strict=True))) == {"ABC": 1, "DE": 100}


@pytest.mark.parametrize("rows", [4, 8, 12, 30])
def test_unrelated_columns_are_no_mixture(rng, rows):
    ranges = [(98, 100), (0.5, 1), (0, 1), (20, 80), (10, 60), (1, 5)]
    for _ in range(10):
        columns = [rng.uniform(low, high, rows).round(2) for low, high in ranges]
        assert not mixtures(dict(zip("ABCDEF", columns, strict=True)))


def test_a_word_among_the_results_is_asked_about(init, cli):
    text, _ = init(PLAIN | {"yield": ["trace", "failed", *YIELD[2:]]}, *GOAL, "--parameter", "pH")
    assert tomllib.loads(text)["result_words"] == {"trace": "?"}
    assert "result_words.trace: it must be a number" in cli("suggest", "campaign.toml", "t.csv")[1]


def test_any_name_gives_a_valid_file(init):
    text, _ = init({"two\nlines": [1] * 12, 'a "b"\x7f': PLAIN["pH"], "yield": YIELD}, *GOAL)
    assert tomllib.loads(text)["parameters"] == {}


def test_a_terminal_is_asked_until_the_draft_is_settled(spawn, tmp_path):
    columns = PLAIN | {"mass": [56.1, 40.0, 23.9] * 4, "Gloss": ["n.d.", *YIELD[1:]]}
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    ours, theirs = pty.openpty()
    answers = ["9", "gloss", "up", "max", "unmeasured", "1-2, layers, 5", "n"]
    os.write(ours, "".join(f"{answer}\n" for answer in answers).encode())
    code = "from upswing.cli import main; main()"
    process = spawn(code, "init", "t.csv", stdin=theirs, stderr=theirs)
    sections = tomllib.loads(process.communicate()[0])
    os.close(ours)
    os.close(theirs)
    assert list(sections["parameters"]) == ["base", "pH", "layers"]
    assert sections["objectives"] == {"Gloss": "maximize"}
    assert sections["result_words"] == {"n.d.": "unmeasured"}
    assert len(Campaign.load(tmp_path / "campaign.toml").study(tmp_path / "t.csv").trials) == 12


def test_a_gap_is_no_choice_and_a_summary_is_no_experiment(init):
    columns = {
        "metal": [*sorted(["Li", "Na", "K"] * 4), None],
        "base": ["n/a", *PLAIN["base"][1:], "Total"],
        "pH": ["#DIV/0!", *PLAIN["pH"][1:], 78],
        "yield": [*YIELD, YIELD.sum()],
    }
    assert with_all_offered(init(columns, *GOAL)[0])["parameters"] == {
        "metal": {"choices": ["K", "Li", "Na"]},
        "base": {"choices": ["KOH", "LiOH", "NaOH"]},
        "pH": {"low": 3, "high": 11, "type": "int"},
    }


def test_the_ranges_cover_the_rounds_on_all_worksheets(cli):
    with pd.ExcelWriter("t.xlsx") as book:
        for title, amounts in {"May": [1.5, 2.5, 3.5], "June": [4.5, 9.5]}.items():
            frame = pd.DataFrame({"a": amounts, "yield": YIELD[: len(amounts)]})
            frame.to_excel(book, sheet_name=title, index=False)
    text, _ = cli("init", "t.xlsx", *GOAL, "--parameter", "a")
    assert tomllib.loads(text)["parameters"] == {"a": {"low": 1.5, "high": 9.5}}
