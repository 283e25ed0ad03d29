"""Tables as people save them, and campaign files as people write them."""

import csv
import io
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upswing import Measurement
from upswing.campaign import Campaign, experiments, sheets, writing
from upswing.exceptions import CampaignError

SECTIONS = {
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
CAMPAIGN = Campaign(**SECTIONS)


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
    rows = experiments.read(found, CAMPAIGN.config)
    return [([*each.params.values()], values_of(each), each.failed) for each in rows]


def values_of(experiment):
    return {name: each.value for name, each in experiment.results.items()}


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
    "units": text([HEADER, ["°C", "-", "", "%", "1/s"], *ROWS]).encode(),
    "types and units": text(
        [HEADER, ["float", "int", "categorical", "max", "float"], ["[°C]"], *ROWS]
    ).encode(),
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
    assert writing.append(path, content, CAMPAIGN.table(path), batch) == (path, None)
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
    added = writing.as_csv([[value, 1, "none"]], table.sheet.separator, table.numbers.mark)
    assert read(sheets.text_of(FORMS[form])[0] + added)[-1][0][0] == value


def experiment(result="1", viscosity="1", campaign=CAMPAIGN, separator=","):
    content = text([HEADER, [1, 1, "none", result, viscosity]], separator).encode()
    [found] = experiments.read(campaign.table_in(content, "t"), campaign.config)
    return found


@pytest.mark.parametrize(
    ("cell", "value", "error", "bound"),
    [
        ("83.1 ± 0.5", 83.1, 0.5, None),
        ("83,1±0,5", 83.1, 0.5, None),
        ("83.1% +/- 0.5%", 83.1, 0.5, None),
        ("-2e+1 +- 1e-1", -20, 0.1, None),
        ("<0.1", 0.1, None, "at most"),
        ("<= 0,1", 0.1, None, "at most"),
        ("≤-3", -3, None, "at most"),
        ("> 99", 99, None, "at least"),
        ("\uff1e99", 99, None, "at least"),
        ("≥90%", 90, None, "at least"),
        ("~80", 80, None, None),
        ("#N/A", None, None, None),
        ("n.a.", None, None, None),
        ("N. A.", None, None, None),
    ],
)
def test_a_result_is_read_as_chemists_type_it(cell, value, error, bound):
    found = experiment(cell, separator=";")
    expected = None if value is None else Measurement(value, error, bound)
    assert found.results.get("Yield (%)") == expected


def test_an_ambiguous_word_means_what_the_campaign_declares():
    with pytest.raises(CampaignError, match=r'(?s)row 2.*\[result_words\].*"n.d." = '):
        experiment("n.d.")
    declared = Campaign(
        **SECTIONS, result_words={"trace": 0.5, "n.d.": "unmeasured", "tar": "failed"}
    )
    assert values_of(experiment("Trace", "ND", declared)) == {"Yield (%)": 0.5}
    assert experiment("tar", campaign=declared).failed


def test_a_row_of_units_is_named_and_may_give_the_per_cent_sign(log):
    campaign = Campaign(parameters={"x": {"low": 0, "high": 50}}, objectives={"y": "maximize"})
    study = campaign.study(campaign.table_in(b"x,y\nmol%,g\n5%,1\n6,2\n", "t"))
    assert [trial.params["x"] for trial in study.trials] == [5, 6]
    assert "Row 2 is passed over" in log.text


@pytest.mark.parametrize(
    ("stored", "form", "shown"),
    [(0.85, "0%", 85), (0.0712, "0.0%;[Red]-0.0%", 7.12), (85, '0"%"', 85), (85, r"0\%", 85)],
)
def test_a_percent_format_reads_as_the_sheet_shows_it(stored, form, shown):
    def change(book):
        book.active["D2"].number_format = form

    content = workbook([HEADER, [1, 1, "none", stored], [2, 1, "none", 41]], change)
    assert [results["Yield (%)"] for _, results, _ in read(content)] == [shown, 41]


def test_per_cent_with_no_unit_is_read_only_where_no_range_or_limit_depends_on_it():
    def formatted(*places):
        def change(book):
            for place in places:
                book.active[place].number_format = "0%"

        return campaign.table_in(workbook([["x", "y"], [0.1, 0.85], [0.2, 0.6]], change), "t")

    campaign = Campaign(parameters={"x": {"low": 0, "high": 1}}, objectives={"y": "maximize"})
    assert campaign.study(formatted("B2", "B3")).best_value == 85
    for places in (["B2"], ["A2", "A3"]):
        with pytest.raises(CampaignError, match="row 2.*%' is ambiguous"):
            campaign.study(formatted(*places))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("7.5", "high"), r"row 3, column 'Yield \(%\)': 'high' is not a number"),
        (CLEAN.replace("7.5", "1e999"), "row 3.*not a number"),
        (CLEAN.replace("7.5,", "7,5,30"), "row 3: it has 6 cells"),
        (CLEAN.replace("C#N", '"C#N'), "row 3: a quotation mark"),
        (CLEAN.replace("7.5", "7.5 ± much"), "row 3.*'7.5 ± much' is not a number"),
        (CLEAN.replace("7.5", "7-8"), "row 3.*not a number"),
        (CLEAN.replace("1500", "<1500"), "row 3, column 'Temp.*not a number"),
        (
            CLEAN.replace(",40", ",40%").replace("7.5,", "7.5,0.3"),
            "row 2, column 'viscosity'.*could be 40 or 0.4",
        ),
        (text([HEADER, ["rt", "one", "none"], *ROWS]), "row 2, column 'Temp.*not a number"),
        (text([HEADER, ["20 °C", "one", "gin"], *ROWS]), "row 2, column 'Temp.*not a number"),
        (text([HEADER, *ROWS, ["°C", "one", "none"]]), "row 6, column 'Temp.*not a number"),
        (text([HEADER, [1, "", "none", 5]]), "no row can be used.*its layers is empty"),
        (CLEAN.replace("none", "nonne"), "row 2, column 'solvent'.*Did you mean 'none'"),
        (CLEAN.replace("layers", "layer"), "row 1: the header lacks.*Did you mean 'layer'"),
        (CLEAN.replace("viscosity", "viscosity,layers"), "two columns"),
        (text([HEADER, *ROWS], ";", ",").replace("1500", "1.500"), "row 3.*'1.500' is ambiguous"),
        (workbook([HEADER, [datetime(2020, 5, 1), 1, "none"]]), "row 2.*not a number"),
        (workbook([HEADER, [1, 1, "none", "=A2*2"]]), "row 2.*formula has no saved result"),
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
        ("\n", "\r", "line ends in CR alone"),
        ('"maximize"', "\u201cmaximize\u201d", "line 4.*straight quotes"),
        ("high = 1", "high = 1,5", "line 2.*decimal point"),
        ("[objectives]", "x = { low = 0, high = 2 }\n[objectives]", "is there twice"),
        ("[objectives]", '[result_words]\ntrace = "few"\n[objectives]', "trace: it must be a num"),
        ("[objectives]", "[objective]", "Did you mean 'objectives'"),
        ("y =", "x =", "listed as a result too"),
        ("[parameters]", 'parameter_constraints = ["z < 1"]\n[parameters]', "constraints.*'z'"),
        ("[objectives]", 'parameter_constraints = ["x < 1"]\n[objectives]', "above the first"),
    ],
)
def test_a_mistake_in_a_campaign_file_is_named(old, new, cause, tmp_path):
    good = '[parameters]\nx = { low = 0, high = 1 }\n[objectives]\ny = "maximize"\n'
    (tmp_path / "c.toml").write_bytes(good.replace(old, new).encode())
    with pytest.raises(CampaignError, match=cause):
        Campaign.load(tmp_path / "c.toml")
