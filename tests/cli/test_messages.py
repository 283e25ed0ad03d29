"""What the commands say when they are used wrongly, and what a terminal shows."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from commands import rows_of

from upswing.cli.output import show

CAMPAIGN = """
parameters.a = { low = 1, high = 5 }
parameters.solvent = { choices = ["ethanol", "water"] }
objectives.y = "maximize"
"""
HUMID = CAMPAIGN + "parameters.h = { low = 0, high = 10, context = true }"


@pytest.mark.parametrize("constraint", ["sum(a + h) <= 10", "sum(a * h) <= 9", "sum(h) <= 9"])
def test_a_sum_that_the_conditions_rule_out_is_refused_before_anything_is_written(constraint, cli):
    Path("c.toml").write_text(f"parameter_constraints = [{constraint!r}]{HUMID}")
    suggest = ["suggest", "c.toml", "t.csv", "--append", "--given", "h=3.5", "-n"]
    run = ["run", "c.toml", "--given", "h=9.5", "--", "echo", "{a}", "{solvent}"]
    for arguments in ([*suggest, 3], run):
        output, said = cli(*arguments)
        assert (output, list(Path().iterdir())) == ("", [Path("c.toml")])
        assert f"No point was found that meets all of [{constraint!r}], given " in said
        assert "Trial" not in said
    assert len(rows_of(cli(*suggest, 2)[0])) == 2


@pytest.mark.parametrize(
    ("line", "row", "cause"),
    [
        ("suggest t.csv c.toml", "", "t.csv is a table. The campaign file comes first"),
        ("best c.toml", "", "For a table of results, name it after the campaign file"),
        ("best c.toml t.csv", "2,water,", "No row has all its results"),
        ("best c.toml t.csv", "9,water,1", "No row with all its results is within the ranges"),
        ("best c.toml t.csv", "2,methanol,1", "'ethanol'? If it is right, add it to choices"),
        ("init t.csv -o new/c.toml", "2,water,1", "There is no folder new."),
        ("suggest c.toml new/t.csv --append", "", "There is no folder new."),
    ],
)
def test_a_slip_gets_its_cause(line, row, cause, cli):
    Path("c.toml").write_text(CAMPAIGN)
    Path("t.csv").write_text(f"a,solvent,y\n{row}")
    assert cause in cli(*line.split())[1]


def write_book(name, **tables):
    with pd.ExcelWriter(name) as book:
        for title, columns in tables.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=title, index=False)


def test_the_command_that_init_advises_works(cli):
    table = {"a": [1.5, 2.5, 4.5], "yield": [3, 9, 4]}
    write_book("my runs.xlsx", May=table, June=table)
    options = ["--sheet", "May", "--objective", "yield=max", "--parameter", "a"]
    advice = cli("init", "my runs.xlsx", *options)[1].partition("run: upswing ")[2]
    assert len(rows_of(cli(*shlex.split(advice))[0])) == 1


def test_a_sheet_of_candidates_can_be_picked(cli):
    Path("c.toml").write_text(CAMPAIGN)
    write_book("pool.xlsx", May={"a": [2], "solvent": "water"}, June={"a": [3], "solvent": "water"})
    suggest = ["suggest", "c.toml", "--candidates", "pool.xlsx"]
    assert {float(row["a"]) for row in rows_of(cli(*suggest, "-n", 2)[0])} == {2, 3}
    assert float(rows_of(cli(*suggest, "--sheet", "June")[0])[0]["a"]) == 3


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((84.1327, 78.9123, 89.1789), "84.13 (78.91 to 89.18)"),
        ((12345.6, 11000.0, 13999.9), "12350 (11000 to 14000)"),
        ((1550.123, 1550.101, 1550.148), "1550.12 (1550.1 to 1550.15)"),
    ],
)
def test_a_terminal_shows_enough_digits_to_tell_an_interval(numbers, shown, capsys):
    show([dict(zip(["y predicted", "y low", "y high"], numbers, strict=True))], as_text=True)
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("objective", ['y = "minimize"', 'z = "maximize"'])
def test_a_runs_best_is_not_given_for_another_objective(objective, cli, tmp_path):
    parameters = "parameters.x = { low = 0, high = 1 }\nobjectives."
    (tmp_path / "c.toml").write_text(parameters + 'y = "maximize"')
    cli("run", "c.toml", "--trials", 2, "--", "echo", "{x}")
    (tmp_path / "c.toml").write_text(parameters + objective)
    output, said = cli("best", "c.toml")
    assert not output
    assert "other objectives" in said
    assert "y measured" in cli("best", "c.db")[0]
