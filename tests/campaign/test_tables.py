"""Tables as people save them, and campaign files as people write them."""

import csv
import io
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upswing.campaign import Campaign, sheets, writing
from upswing.exceptions import CampaignError

TERMS = {
    "parameters": {
        "Temp (°C)": {"low": 0, "high": 2000},
        "layers": {"low": 1, "high": 8, "type": "int"},
        "solvent": {"choices": ["none", "C#N", "=water"], "retired": ["benzene"]},
    },
    "objectives": {"Yield (%)": "maximize"},
    "outcomes": {"viscosity": {"max": 55}},
}
HEADER = ["Temp (°C)", "layers", "solvent", "Yield (%)", "viscosity"]
ROWS = [
    [20.5, 1, "none", 1.234, 40],
    [1500, 2, "C#N", 7.5, ""],
    [2500.25, 9, "benzene", "failed", ""],
    [0.125, 3, "=water", "", ""],
]
EXPECTED = [
    ([20.5, 1, "none"], {"Yield (%)": 1.234, "viscosity": 40}, False),
    ([1500, 2, "C#N"], {"Yield (%)": 7.5}, False),
    ([2500.25, 9, "benzene"], {}, True),
    ([0.125, 3, "=water"], {}, False),
]
CAMPAIGN = Campaign(**TERMS)


def text(rows, separator=",", mark=".", **options):
    out = io.StringIO()
    cells = [
        [str(c).replace(".", mark) if isinstance(c, float) else c for c in row] for row in rows
    ]
    csv.writer(out, delimiter=separator, **options).writerows(cells)
    return out.getvalue()


def workbook(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([{"": None, "=water": "'=water"}.get(cell, cell) for cell in row])
    change(book)
    book.save(out := io.BytesIO())
    return out.getvalue()


def read(content):
    found = CAMPAIGN.table_in(content.encode() if isinstance(content, str) else content, "t")
    return [([*e.params.values()], e.results, e.failed) for e in found.experiments(CAMPAIGN.config)]


CLEAN = text([HEADER, *ROWS])
FORMS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.encode("cp1252"),
    "unicode text": text([HEADER, *ROWS], "\t").encode("utf-16"),
    "semicolons": text([HEADER, *ROWS], ";", ",").encode(),
    "quoted commas": text([HEADER, *ROWS], ",", ",", quoting=csv.QUOTE_ALL).encode(),
    "old mac, no last newline": CLEAN.replace("\r\n", "\r").rstrip().encode(),
    "title and gaps": text(
        [["Runs, May; 2"], [], HEADER, ROWS[0], [""] * 5, *ROWS[1:], []]
    ).encode(),
    "case and spaces": CLEAN.upper().replace(",", " , ").encode(),
    "other columns": text(
        [[k or "Run", *row[::-1], "a, b\nc"] for k, row in enumerate([HEADER, *ROWS])]
    ).encode(),
    "thousands": CLEAN.replace("1500", '"1,500"').replace("7.5", "7.5%").encode(),
    "header twice": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]).encode(),
    "xlsx": workbook([["A title"], [], HEADER, *ROWS], lambda book: book.create_sheet("Notes", 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_one(form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize("form", FORMS)
def test_appending_keeps_all_that_was_there_and_reads_back(form, tmp_path):
    (path := tmp_path / "table").write_bytes(content := FORMS[form])
    path.chmod(0o640)
    batch = [{"Temp (°C)": 1.234, "layers": 4, "solvent": "=water"}]
    assert writing.append(path, content, CAMPAIGN.table(path), batch) == path
    assert read(path.read_bytes()) == [*EXPECTED, ([1.234, 4, "=water"], {}, False)]
    assert (path.stat().st_mode & 0o777, len([*tmp_path.iterdir()])) == (0o640, 1)
    if form == "xlsx":
        assert openpyxl.load_workbook(io.BytesIO(path.read_bytes()))["Sheet"]["C8"].data_type == "s"
    else:
        assert path.read_bytes().startswith(content)
        assert "'=water" in sheets.text_of(path.read_bytes())[0]


@given(
    st.floats(0, 2000), st.sampled_from(["semicolons", "quoted commas", "unicode text", "clean"])
)
def test_any_number_that_is_appended_reads_back_exactly(value, form):
    table = CAMPAIGN.table_in(FORMS[form], "t")
    assert read(writing._longer_text(FORMS[form], table, [[value, 1, "none"]]))[-1][0][0] == value


def test_a_table_that_changed_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(edited := FORMS["clean"] + b"1,1,none,2,3\n")
    with pytest.raises(CampaignError, match="changed meanwhile"):
        writing.append(path, FORMS["clean"], CAMPAIGN.table(path), [{"layers": 1}])
    assert path.read_bytes() == edited


@pytest.mark.parametrize("extra", ["formula", "chart"])
def test_a_workbook_with_more_than_cells_is_never_rewritten(extra, tmp_path):
    def change(book):
        if extra == "formula":
            book.active["G1"] = "=1+1"
        else:
            book.active.add_chart(openpyxl.chart.BarChart())

    (path := tmp_path / "t.xlsx").write_bytes(content := workbook([HEADER, *ROWS], change))
    batch = [{"Temp (°C)": 5.0, "layers": 4, "solvent": "none"}]
    first, second = (writing.append(path, content, CAMPAIGN.table(path), batch) for _ in range(2))
    assert (path.read_bytes(), first.name, second.name) == (
        content,
        "t.batch1.xlsx",
        "t.batch2.xlsx",
    )
    assert read(first.read_bytes()) == [([5, 4, "none"], {}, False)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("7.5", "high"), r"row 3, column 'Yield \(%\)': 'high' is not a number"),
        (CLEAN.replace("7.5", "#DIV/0!"), "row 3.*not a number"),
        (CLEAN.replace("7.5", "1e999"), "row 3.*not a number"),
        (CLEAN.replace("7.5,", "7,5,30"), "row 3: it has 6 cells"),
        (CLEAN.replace("C#N", '"C#N'), "row 3: a quotation mark"),
        (CLEAN.replace(",2,", ",2.5,"), "row 3, column 'layers'.*whole number"),
        (CLEAN.replace(",2,", ",,"), "row 3, column 'layers': it is empty"),
        (CLEAN.replace("none", "nonne"), "row 2, column 'solvent'.*Did you mean 'none'"),
        (CLEAN.replace("layers", "layer"), "row 1: the header lacks.*Did you mean 'layer'"),
        (CLEAN.replace("viscosity", "viscosity,layers"), "two columns"),
        (text([HEADER, *ROWS], ";", ",").replace("1500", "1.500"), "row 3.*'1.500' is ambiguous"),
        (workbook([HEADER, [datetime(2020, 5, 1), 1, "none"]]), "row 2.*not a number"),
        (workbook([HEADER, [1, 1, "none", "=A2*2"]]), "row 2.*formula has no saved result"),
        (workbook([HEADER], lambda book: book.copy_worksheet(book.active)), "--sheet"),
        (b"PK\x03\x04 rubbish", "cannot be read as an xlsx"),
        ("x," * 2001 + "\n", "limit of 2,000 columns"),
        (text([HEADER]) + "1,1,none\n" * 100_100, "limit of 100,000 rows"),
    ],
    ids=lambda each: str(each)[-25:].encode("ascii", "ignore").decode(),
)
def test_what_cannot_be_read_is_named(content, cause):
    with pytest.raises(CampaignError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("high", "hgih", "parameters.x.hgih: there is no such key.*Did you mean 'high'"),
        ("high = 1", "high = -1", "parameters.x: low=0.0 is above high=-1.0"),
        ("high = 1", 'high = "1"', "parameters.x: high must be a number"),
        ("high = 1", "high = 1, log = true", "parameters.x: log=True needs low above 0"),
        ("high = 1", "choices = [1]", "parameters.x: it has choices, so it cannot have low"),
        ('"maximize"', '"most"', "objectives.y: input should be 'maximize' or 'minimize'"),
        ('"maximize"', "maximize", "line 4.*double quotes"),
        ("[objectives]", "[objective]", "Did you mean 'objectives'"),
        ("y =", "x =", "listed as a result too"),
        ("[parameters]", 'parameter_constraints = ["z < 1"]\n[parameters]', "constraints.*'z'"),
        ("[objectives]", 'parameter_constraints = ["x < 1"]\n[objectives]', "above the first"),
    ],
)
def test_a_mistake_in_a_campaign_file_is_named(old, new, cause, tmp_path):
    good = '[parameters]\nx = { low = 0, high = 1 }\n[objectives]\ny = "maximize"\n'
    (tmp_path / "c.toml").write_text(good.replace(old, new))
    with pytest.raises(CampaignError, match=cause):
        Campaign.load(tmp_path / "c.toml")


class TestPlanning:
    line = Campaign(parameters={"x": {"low": 0, "high": 1}}, objectives={"y": "minimize"})

    def results(self, x):
        return pd.DataFrame({"x": x, "y": (np.array(x) - 0.4) ** 2})

    def test_rows_out_of_range_inform_and_are_not_recommended(self):
        table = self.results([-0.6, -0.4, -0.3, -0.2, -0.1, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5])
        assert self.line.suggest(table).x[0] == pytest.approx(0.4, abs=0.15)
        assert self.line.best(table).x[0] == 1

    def test_a_pending_row_is_kept_clear_of(self):
        table = self.results(np.linspace(0, 1, 10))
        first = self.line.suggest(table)
        second = self.line.suggest(pd.concat([table, first[["x"]]]))
        assert first.x[0] == pytest.approx(0.4, abs=0.02)
        assert second.x[0] != first.x[0]

    def test_a_partly_measured_row_counts_for_what_it_has(self, rng):
        goals = {"objectives": {"a": "minimize", "b": "maximize"}, "outcomes": {"c": {"min": 1}}}
        campaign = Campaign(parameters={"x": {"low": 0, "high": 1}}, **goals)
        x = np.linspace(0, 1, 30)
        table = pd.DataFrame({"x": x, "a": np.sin(9 * x), "b": x, "c": 2 + 2 * np.cos(9 * x)})
        table.loc[x > 0.3, "b"] = np.nan
        [guess] = campaign.study(table).predict([{"x": 0.9}])
        assert guess.values[0].estimate == pytest.approx(np.sin(8.1), abs=0.05)
        batch = campaign.suggest(table, 3)
        np.testing.assert_allclose(batch["c predicted"], 2 + 2 * np.cos(9 * batch.x), atol=0.1)
        assert (batch["c low"] <= batch["c high"]).all()
        assert campaign.best(table).x.max() < 0.3

    def test_a_pool_gives_its_own_untried_rows_until_none_is_left(self, log):
        pool = pd.DataFrame({"x": [*np.linspace(0, 1, 14), 0.4000000001, 7.0]})
        table = self.results(pool.x[:12])
        assert self.line.suggest(table, candidates=pool).x[0] == 0.4000000001
        assert sorted(self.line.suggest(table, 5, candidates=pool).x) == sorted(pool.x[12:15])
        assert "1 candidates are left out" in log.text
        assert set(self.line.suggest(None, 4, candidates=pool).x) < set(pool.x)
        with pytest.raises(CampaignError, match="no allowed candidate"):
            self.line.suggest(self.results(pool.x), candidates=pool)
