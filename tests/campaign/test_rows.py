"""Which rows of a table are experiments, on which worksheets, and what each is called."""

import io
import itertools
import re
import statistics
import zipfile

import numpy as np
import openpyxl
import pytest

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

PARAMETERS = {"Temp": {"low": 30, "high": 100}, "Time": {"low": 1, "high": 8}}
CAMPAIGN = Campaign(parameters=PARAMETERS, objectives={"Yield": "maximize"})
HEADER = ["Temp", "Time", "Yield"]
ROWS = [
    [30, 1.0, 35.4],
    [35, 3.5, 53.0],
    [50, 6.0, 66.2],
    [65, 4.5, 80.6],
    [75, 2.5, 83.9],
    [85, 7.5, 71.5],
    [95, 5.5, 74.4],
]
YIELDS = [row[2] for row in ROWS]
NUMBERED = [[k, *row] for k, row in enumerate(ROWS, 1)]


def text(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def rewritten(content, *replacements):
    """A workbook with some patterns of its XML replaced."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            for pattern, replacement in replacements:
                part = re.sub(pattern, replacement, part)
            new.writestr(name, part)
    return out.getvalue()


def trials(content, campaign=CAMPAIGN, **options):
    return campaign.study(campaign.table_in(content, "t", **options)).trials


def yields(content, campaign=CAMPAIGN, **options):
    return [trial.value for trial in trials(content, campaign, **options)]


def summary(statistic, rows=ROWS):
    return [round(statistic(column), 1) for column in zip(*rows, strict=True)]


MEAN = summary(statistics.mean)
NAMED = [
    [name, *row]
    for name, row in zip(["Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus"], ROWS, strict=True)
]
SUMMED_UP = {
    "after a gap": [["Run", *HEADER], *NUMBERED, [], ["Média", *MEAN], ["Máx", *summary(max)]],
    "a maximum alone": [["Run", *HEADER], *NUMBERED, ["最大", *summary(max)]],
    "on top": [["Run", *HEADER], ["Mittel", *MEAN], *NUMBERED],
    "among codes": [
        ["ID", *HEADER],
        *([f"E-{k}", *row] for k, *row in NUMBERED),
        ["Écart", *summary(statistics.stdev)],
    ],
    "among names": [["Name", *HEADER], *NAMED, ["Keskiarvo", *MEAN], ["Suurin", *summary(max)]],
    "labelled in a setting": [HEADER, *ROWS, ["Somme", *summary(sum)[1:]]],
    "labelled on the right": [[*HEADER, "Note"], *ROWS, [*MEAN, "gemiddeld"]],
    "with no label": [HEADER, *ROWS, MEAN],
    "of the results only": [["Run", *HEADER], *NUMBERED, ["Medel", "", "", MEAN[2]]],
    "out of date": [["Run", *HEADER], *NUMBERED, ["Average", 60, 4, 70], ["Top", 90, 7, 99]],
    "of each round": [
        ["Run", *HEADER],
        *NUMBERED[:4],
        ["Runde 1", *summary(statistics.mean, ROWS[:4])],
        *NUMBERED[4:],
        ["Runde 2", *summary(statistics.mean, ROWS[4:])],
    ],
    "above later rows": [["Run", *HEADER], *NUMBERED[:5], ["Ø", *summary(max, ROWS[:5])]]
    + [["", *row] for row in ROWS[5:]],
}


@pytest.mark.parametrize("layout", SUMMED_UP)
def test_a_row_that_sums_up_others_is_named_and_is_no_experiment(layout, log):
    assert yields(text(*SUMMED_UP[layout])) == YIELDS
    assert "sums up other rows" in log.text


def test_a_formula_over_its_own_column_is_a_summary_and_one_along_its_row_is_not():
    rows = [HEADER, *ROWS[:-1], [95, 5.5, "=AVERAGE(E8:G8)"], [60, 4, "=ROUND(AVERAGE(C$2:C8),0)"]]
    assert yields(rewritten(workbook(a=rows), (b"<v ?/>|<v></v>", b"<v>74.4</v>"))) == YIELDS


def test_a_choice_under_the_average_of_a_round_is_an_experiment():
    names = ["PPh3", "PCy3", "PMe3", "PPh3", "XPhos", "PCy3", "PMe3"]
    parameters = PARAMETERS | {"Ligand": {"choices": sorted(set(names))}}
    campaign = Campaign(parameters=parameters, objectives={"Yield": "maximize"})
    rows = [[name, *row] for name, row in zip(names, ROWS, strict=True)]
    rows.insert(4, ["Average", *summary(statistics.mean, ROWS[:4])])
    assert yields(text(["Ligand", *HEADER], *rows), campaign) == YIELDS


def test_a_control_that_opens_each_round_is_an_experiment():
    labels = ["control", 1, 2, 3, "control", 4, 5]
    rows = [[label, *row] for label, row in zip(labels, ROWS, strict=True)]
    rows.insert(4, ["Average", *summary(statistics.mean, ROWS[:4])])
    assert yields(text(["Run", *HEADER], *rows)) == YIELDS


def test_the_mean_of_one_choice_is_a_summary():
    parameters = PARAMETERS | {"Base": {"choices": ["KOH", "DBU"]}}
    campaign = Campaign(parameters=parameters, objectives={"Yield": "maximize"})
    rows = [[*row, base] for row, base in zip(NUMBERED, itertools.cycle(["KOH", "DBU"]))]
    mean = ["moyenne", *summary(statistics.mean, ROWS[::2]), "KOH"]
    assert yields(text(["Run", *HEADER, "Base"], *rows, mean), campaign) == YIELDS


@pytest.mark.parametrize("seed", range(20))
def test_corners_centres_and_controls_of_a_design_are_experiments(seed):
    rng = np.random.default_rng(seed)
    corners = [[k, *each] for k, each in enumerate(itertools.product([30, 100], [1, 8]), 1)]
    design = [*corners, *[["centre", 65, 4.5]] * 4, ["Max", 100, 8], ["Std", 30, 1], [9, 65, 4.5]]
    rows = [[*row, round(row[1] / 2 + 3 * row[2] + rng.normal(0, 1.5), 1)] for row in design]
    rows[8][3] = rows[3][3] + 0.3  # A replicate that ties the maximum cannot be told from it.
    rows[9][3] = rows[0][3] - 0.3
    assert yields(text(["Run", *HEADER], *rows)) == [row[3] for row in rows]


@pytest.mark.parametrize(
    "cell", ["", " ", "n/a", "#DIV/0!", "#REF!", "#WERT!", "#¡VALOR!", "Err:502"]
)
def test_a_row_that_lacks_a_setting_is_named_and_left_out(cell, log):
    assert yields(text(HEADER, *ROWS[:2], [40, cell, 99], *ROWS[2:])) == YIELDS
    assert "Row 4 is left out, as its Time is" in log.text


def test_a_note_under_the_table_is_left_out():
    assert yields(text(HEADER, *ROWS, [], ["Measured by GC"])) == YIELDS


def test_a_result_whose_formula_failed_is_not_measured(log):
    assert yields(text(HEADER, *ROWS, [40, 2, "#DIV/0!"])) == [*YIELDS, None]
    assert "Row 9 has Yield = #DIV/0!" in log.text


def test_the_zero_of_a_formula_that_was_never_calculated_is_no_result():
    book = workbook(a=[HEADER, *ROWS, [40, 2, "=A9-40"]])
    waiting = rewritten(book, (b"<v ?/>|<v></v>", b"<v>0</v>"))
    with pytest.raises(CampaignError, match="row 9, column 'Yield': its formula has no saved"):
        yields(waiting)
    assert yields(rewritten(waiting, (b'fullCalcOnLoad="1"', b""))) == [*YIELDS, 0]


def test_a_strict_workbook_is_read():
    strict = rewritten(
        workbook(a=[HEADER, *ROWS]),
        (
            rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006",
            rb"purl.oclc.org/ooxml/\1",
        ),
        (b"<workbook ", b'<workbook conformance="strict" '),
    )
    assert yields(strict) == YIELDS


def in_percent(values, header="Purity (%)", plain=()):
    def change(book):
        for [cell] in book["a"].iter_rows(min_row=2, min_col=4):
            cell.number_format = "General" if cell.row in plain else "0.0%"

    rows = [[*row, value] for row, value in zip(ROWS, values, strict=False)]
    return workbook(change, a=[[*HEADER, header], *rows])


def limited(name="Purity (%)", **keys):
    return Campaign(parameters=PARAMETERS, objectives={"Yield": "maximize"}, outcomes={name: keys})


@pytest.mark.parametrize("header", ["Purity (%)", "Purity"])
@pytest.mark.parametrize(
    ("values", "keys", "advice"),
    [
        ([0.97, 0.6], {"min": 0.95}, "write 95"),
        ([0.005, 0.6], {"min": 0.95}, "write 95"),
        ([0.02, 0.07], {"max": 0.05}, "write 5"),
        ([0.97, 1.2], {"min": 0.95, "max": 1.05}, "write 105"),
        ([2.5, 4.0], {"min": 3}, "write 300"),
        ([0.97, 0.6], {"max": 0.9, "range": [0, 1]}, "write 100"),
    ],
)
def test_a_limit_that_may_be_a_fraction_is_refused_beside_per_cent(header, values, keys, advice):
    with pytest.raises(CampaignError, match=f"ambiguous.*{advice},"):
        trials(in_percent(values, header), limited(header, **keys))


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([0.97, 0.6], {"min": 95}),
        ([0.003, 0.007], {"max": 0.5}),
        ([0.003, 0.6], {"max": 0.5, "range": [0, 100]}),
    ],
)
def test_a_limit_that_is_plainly_in_per_cent_is_used(values, keys):
    campaign = limited(**keys)
    assert campaign.study(campaign.table_in(in_percent(values), "t")).best_value == YIELDS[0]


def test_a_range_of_fractions_is_refused_for_a_setting_in_per_cent():
    campaign = Campaign(parameters={"A (%)": {"low": 0, "high": 1}}, objectives={"y": "maximize"})
    with pytest.raises(CampaignError, match="the 1 in the campaign's high is ambiguous"):
        trials(b"A (%),y\n20%,1\n70%,2\n", campaign)


def test_a_fraction_that_lost_its_percent_format_is_refused():
    with pytest.raises(CampaignError, match="row 3.*Write 96% or 0.96%"):
        trials(in_percent([0.97, 0.96], plain=[3]), limited(min=95))


ROUNDS = {
    "May": [HEADER, *ROWS[:3]],
    "June": [["Notes"], HEADER[::-1], *(r[::-1] for r in ROWS[3:])],
}


def test_worksheets_are_read_together_and_rows_are_named_by_both(log):
    content = workbook(**ROUNDS, July=[HEADER, [40, None, 50]], Ligands=[["Name", "Mass"]])
    best = CAMPAIGN.best(CAMPAIGN.table_in(content, "t")).iloc[0]
    assert list(best[["Yield measured", "sheet", "row"]]) == [83.9, "June", 4]
    assert log.messages == ["Row 2 of 'July' is left out, as its Time is empty."]
    assert yields(content) == YIELDS
    assert yields(content, sheet="June") == YIELDS[3:]


def test_a_worksheet_that_is_nearly_the_table_is_named(log):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    extra = [40, 2, 50]
    content = workbook(hide, **ROUNDS, Old=[HEADER, extra], July=[["Temp", "Time", "Yeild"], extra])
    assert yields(content) == YIELDS
    assert log.messages == [
        "The sheet 'Old' is not read, as it is hidden.",
        "The sheet 'July' is not read, as it lacks ['Yield'].",
    ]
    with pytest.raises(CampaignError, match="Did you mean 'Yeild'"):
        yields(content, sheet=["May", "July"])


def test_a_row_that_is_copied_to_another_worksheet_counts_once():
    assert yields(workbook(**ROUNDS, All=[HEADER, *ROWS])) == YIELDS


def test_worksheets_with_one_design_and_other_results_must_be_picked():
    content = workbook(A=[HEADER, *ROWS], B=[HEADER, *([a, b, y + 1] for a, b, y in ROWS)])
    with pytest.raises(CampaignError, match="'A' and 'B' give other results.*--sheet"):
        yields(content)
    assert len(yields(content, sheet=["A", "B"])) == 2 * len(ROWS)


@pytest.mark.parametrize(
    ("later", "sheet"), [({}, "June"), ({"July": [HEADER], "August": [HEADER]}, "July")]
)
def test_a_batch_goes_to_the_latest_round(later, sheet, tmp_path):
    path = tmp_path / "t.xlsx"
    path.write_bytes(workbook(Template=[HEADER], **ROUNDS, **later))
    [row] = CAMPAIGN.append(path).batch.rows
    *old, new = trials(path.read_bytes())
    assert [trial.value for trial in old] == YIELDS
    assert new.user_attrs["sheet"] == sheet
    assert new.params == {name: row[name] for name in PARAMETERS}


def test_a_rows_id_survives_sorting_and_its_result(rng):
    def ids(rows):
        found = trials(text(["Run", *HEADER], *rows))
        return {row[0]: trial.user_attrs["row id"] for row, trial in zip(rows, found, strict=True)}

    rows = [*NUMBERED, [8, *ROWS[0][:2], 36.1], [9, *ROWS[0][:2], ""]]
    before = ids(rows)
    assert len(set(before.values())) == len(rows)
    rows[-1][-1] = 30.2
    assert ids([rows[k] for k in rng.permutation(len(rows))]) == before
