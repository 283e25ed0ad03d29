"""Appending to workbooks with formulas, Excel tables, charts and rows under the experiments."""

import io
import random
import re
import zipfile
from xml.dom import minidom

import openpyxl
import pytest
import xlsxwriter
from openpyxl.comments import Comment
from openpyxl.styles import Font

from upswing.campaign import Campaign, writing

CAMPAIGN = Campaign(
    parameters={"Temp": {"low": 20, "high": 99}, "Time": {"low": 0, "high": 9}},
    objectives={"Yield": "maximize"},
)
HEADER = ["ID", "Temp", "Time", "Yield", "Minutes"]
ROWS = [["E1", 30, 1, 35.5], ["E2", 55, 4, 61.25], ["E3", 80, 2, 47.75]]
BATCH = [{"Temp": 41.5, "Time": 3, "Yield": None}, {"Temp": 62, "Time": 7, "Yield": None}]
DATA = "xl/worksheets/sheet1.xml"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


@pytest.fixture
def book(path):
    """From XlsxWriter. The sheet 'My runs' has three rows, and a formula with its results."""
    book = xlsxwriter.Workbook(path)
    sheet = book.add_worksheet("My runs")
    sheet.write_row(0, 0, HEADER)
    for k, row in enumerate(ROWS, 1):
        sheet.write_row(k, 0, row)
        sheet.write_formula(k, 4, f"=C{k + 1}*60", None, row[2] * 60)
    return book


def plain_book(path, cells):
    """From openpyxl, which saves no results of formulas."""
    book = openpyxl.Workbook()
    for row in (HEADER, *ROWS):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return book


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode("latin-1") for name in archive.namelist()}


def rewrite(path, changed):
    new = parts(path) | changed
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in new.items():
            archive.writestr(name, text.encode("latin-1"))


def edit(path, part, *replacements):
    text = parts(path)[part]
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    rewrite(path, {part: text})


def attempt(path):
    return writing.append(path, path.read_bytes(), CAMPAIGN.table(path), BATCH)


def append(path, cached=False):
    """The workbook after an append, which must be in place and leave the batch pending."""
    before = [(trial.params, trial.values) for trial in CAMPAIGN.study(path).trials]
    assert attempt(path) == (path, None)
    pending = [({"Temp": row["Temp"], "Time": row["Time"]}, None) for row in BATCH]
    assert [
        (trial.params, trial.values) for trial in CAMPAIGN.study(path).trials
    ] == before + pending
    for name, text in parts(path).items():
        if name.endswith((".xml", ".rels")):
            minidom.parseString(text.encode("latin-1"))
    return openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=cached)


def column(sheet, letter):
    return [cell.value for cell in sheet[letter][1:]]


def test_a_formula_column_is_filled_down_and_keeps_its_results(book, path):
    book.close()
    assert column(append(path).active, "E") == [f"=C{k}*60" for k in range(2, 7)]
    assert column(append(path, cached=True).active, "E") == [60, 240, 120, *[None] * 4]


def test_a_formula_that_is_not_filled_down_is_not_continued(path):
    plain_book(path, {"E3": "=C3*60", "E4": "=C4*61"})
    assert column(append(path).active, "E") == [None, "=C3*60", "=C4*61", None, None]


def test_prepared_rows_take_the_batch_and_keep_their_labels(path):
    labels = {f"A{k}": f"E{k - 1}" for k in range(5, 9)}
    plain_book(path, labels | {f"E{k}": f"=SUM(C$2:C{k})" for k in range(2, 9)})
    sheet = append(path).active
    assert column(sheet, "A") == [f"E{k}" for k in range(1, 8)]
    assert column(sheet, "B") == [30, 55, 80, 41.5, 62, None, None]
    assert column(sheet, "E") == [f"=SUM(C$2:C{k})" for k in range(2, 9)]


@pytest.mark.parametrize(
    ("formula", "is_filled"),
    [
        ("=E{0}/2", False),
        ('=IF(B{0}="","",E{0}/2)', False),
        ('=IF(E{0}="","",E{0}/2)', True),
        ('=IF(ISNUMBER(E{0}),E{0}/B{0},"")', True),
    ],
)
def test_a_results_formula_is_filled_down_only_if_it_waits_for_its_input(
    book, path, formula, is_filled
):
    for k, row in enumerate(ROWS, 2):
        book.worksheets()[0].write_formula(f"D{k}", formula.format(k), None, row[3])
        book.worksheets()[0].write(f"E{k}", row[3] * 2)
    book.close()
    assert append(path).active["D6"].value == (formula.format(6) if is_filled else None)


@pytest.mark.filterwarnings("ignore:.*extension is not supported")
@pytest.mark.parametrize("has_totals", [False, True])
def test_an_excel_table_and_all_that_covers_its_rows_grow(book, path, has_totals):
    sheet = book.worksheets()[0]
    columns = [{"header": name} for name in HEADER]
    columns[4] |= {
        "formula": "=Table1[@[Time]]*60",
        "total_function": "sum" if has_totals else None,
    }
    columns[4] = {key: value for key, value in columns[4].items() if value}
    sheet.add_table(0, 0, 3 + has_totals, 4, {"columns": columns, "total_row": has_totals})
    sheet.conditional_format("D2:D4", {"type": "data_bar", "data_bar_2010": True})
    sheet.data_validation("C2:C4", {"validate": "list", "source": "=Other!$A$2:$A$4"})
    sheet.print_area("A1:E4")
    chart = book.add_chart({"type": "line"})
    chart.add_series({"values": "='My runs'!$D$2:$D$4"})
    sheet.insert_chart("A10", chart)
    book.add_worksheet("Other").write("B1", "=MAX('My runs'!D2:D4)+SUM(D2:D4)")
    book.close()
    found = append(path)
    table = found.active.tables["Table1"]
    assert (table.ref, table.autoFilter.ref) == (f"A1:E{6 + has_totals}", "A1:E6")
    assert found.active["E6"].value == found.active["E2"].value == "=Table1[[#This Row],[Time]]*60"
    assert found.active["E7"].value == ("=SUBTOTAL(109,[Minutes])" if has_totals else None)
    assert found["Other"]["B1"].value == "=MAX('My runs'!D2:D6)+SUM(D2:D4)"
    assert found.active.print_area == "'My runs'!$A$1:$E$6"
    new = parts(path)
    assert re.findall(r'sqref(?:="|>)([\w:]+)', new[DATA]) == ["D2:D6", "C2:C6", "D2:D6"]
    assert "Other!$A$2:$A$4" in new[DATA]
    assert "'My runs'!$D$2:$D$6" in new["xl/charts/chart1.xml"]
    assert f"<xdr:row>{9 + 2 * has_totals}<" in new["xl/drawings/drawing1.xml"]


def test_a_drop_down_list_from_another_sheet_reaches_the_new_rows(book, path):
    book.add_worksheet("Lists").write_column("A2", [1, 2, 4])
    book.close()
    extension = (
        '<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}" xmlns:x14="urn:x14">'
        '<x14:dataValidations count="1" xmlns:xm="urn:xm"><x14:dataValidation type="list">'
        "<x14:formula1><xm:f>Lists!$A$2:$A$4</xm:f></x14:formula1><xm:sqref>C2:C4</xm:sqref>"
        "</x14:dataValidation></x14:dataValidations></ext></extLst></worksheet>"
    )
    edit(path, DATA, ("</worksheet>", extension))
    assert attempt(path) == (path, None)
    assert parts(path)[DATA].endswith(extension.replace("C2:C4", "C2:C6"))


def test_rows_under_the_table_move_down_and_references_follow(book, path):
    sheet = book.worksheets()[0]
    sheet.write_row("A6", ["Total time"])
    sheet.write_formula("E6", "=SUM(E2:E4)", None, 420)
    sheet.merge_range("F8:G8", "Checked")
    sheet.write_array_formula("H8:H9", "{=C2:C3*E6}")
    other = book.add_worksheet("Other")
    other.write("A6", "='My runs'!$E$6&\"E6\"&E6&LOG10(2)")
    other.write("A7", "=AVERAGE('My runs'!D2:D4)")
    other.write_url("A8", "internal:'My runs'!E6")
    book.define_name("total", "='My runs'!$E$6")
    book.close()
    found = append(path)
    sheet = found.active
    assert column(sheet, "A")[3:7] == [None, None, None, "Total time"]
    assert sheet["E8"].value == "=SUM(E2:E6)"
    assert str(sheet.merged_cells) == "F10:G10"
    assert (sheet["H10"].value.ref, sheet["H10"].value.text) == ("H10:H11", "=C2:C3*E8")
    assert found["Other"]["A6"].value == "='My runs'!$E$8&\"E6\"&E6&LOG10(2)"
    assert found["Other"]["A7"].value == "=AVERAGE('My runs'!D2:D4)"
    assert found["Other"]["A8"].hyperlink.location == "'My runs'!E8"
    assert found.defined_names["total"].attr_text == "'My runs'!$E$8"


def test_shared_formulas_keep_their_meaning_and_excel_is_asked_to_recalculate(book, path):
    book.worksheets()[0].write_formula("E5", "=SUM(E2:E4)", None, 420)
    book.close()
    edit(
        path,
        DATA,
        ("<f>C2*60</f>", '<f t="shared" ref="E2:E4" si="0">MAX(C$2:C2)/SUM($C$2:$C$4)</f>'),
        ("<f>C3*60</f>", '<f t="shared" si="0"/>'),
        ("<f>C4*60</f>", '<f t="shared" si="0"/>'),
    )
    rewrite(path, {"xl/calcChain.xml": '<calcChain><c r="E5" i="1"/></calcChain>'})
    listed = '<Override PartName="/xl/calcChain.xml" ContentType="a/b"/></Types>'
    edit(path, "[Content_Types].xml", ("</Types>", listed))
    expected = [f"=MAX(C$2:C{k})/SUM($C$2:$C$6)" for k in range(2, 7)]
    assert column(append(path).active, "E") == [*expected, "=SUM(E2:E6)"]
    assert not re.search("calcChain|calcId", str(parts(path)))


def test_new_rows_take_the_format_that_the_last_rows_share(path):
    book = plain_book(path, {})
    for row in (2, 3, 4):
        book.active.cell(row, 4).number_format = "0.00"
    book.active["B4"].font = Font(bold=True)
    book.save(path)
    sheet = append(path).active
    assert (sheet["D6"].number_format, sheet["B6"].font.bold) == ("0.00", False)


@pytest.mark.parametrize("obstacle", ["comment", "macro or formula"])
def test_rows_that_cannot_be_moved_safely_send_the_batch_beside_the_table(path, obstacle):
    book = plain_book(path, {"E5": "=SUM(E2:E4)"})
    if obstacle == "comment":
        book.active["E5"].comment = Comment("All rounds", "")
    else:
        book.active["H1"] = '=INDIRECT("E5")'
    book.save(path)
    content = path.read_bytes()
    assert obstacle in attempt(path).obstacle
    assert path.read_bytes() == content


@pytest.mark.parametrize("seed", range(8))
def test_every_reference_still_finds_its_cell(path, seed):
    rng = random.Random(seed)
    places = {f"{rng.choice('EGH')}{rng.randint(2, 10)}" for _ in range(8)}
    book = plain_book(path, {place: f"note in cell {place}" for place in places})
    other = book.create_sheet("Other")
    for place in places:
        other.append([f"note in cell {place}", f"=Sheet!{place}"])
    book.save(path)
    found = append(path)
    for note, formula in found["Other"].values:
        assert found["Sheet"][formula.removeprefix("=Sheet!")].value == note


def test_a_typed_summary_stays_under_the_rows_that_it_sums_up(path):
    plain_book(path, {"A5": "Max", "B5": 80, "C5": 4, "D5": 61.25})
    assert column(append(path).active, "B") == [30, 55, 80, 80, 41.5, 62]


def test_an_average_of_the_results_moves_down_and_stays_a_summary(book, path):
    book.worksheets()[0].write_formula("B5", "=AVERAGE(B2:B4)", None, 55)
    book.worksheets()[0].write_formula("C5", "=AVERAGE(C2:C4)", None, 7 / 3)
    book.worksheets()[0].write_formula("D5", "=AVERAGE(D2:D4)", None, 144.5 / 3)
    book.close()
    assert append(path).active["D7"].value == "=AVERAGE(D2:D6)"


def test_the_average_of_a_round_stays_with_its_round(book, path):
    sheet = book.worksheets()[0]
    sheet.write_formula("D5", "=AVERAGE(D2:D4)", None, 144.5 / 3)
    sheet.write_row("A6", ["E4", 35, 6, 20])
    sheet.write_row("A7", ["E5", 95, 8, 30])
    sheet.write_formula("D8", "=AVERAGE(D6:D7)", None, 25)
    book.close()
    found = append(path).active
    assert (found["D8"].value, found["B9"].value) == ("=AVERAGE(D6:D7)", 41.5)


def test_an_empty_excel_table_takes_one_batch_after_another(path):
    with xlsxwriter.Workbook(path) as book:
        columns = [{"header": name} for name in HEADER]
        columns[4]["formula"] = "=Table1[@[Time]]*60"
        book.add_worksheet().add_table("B3:F4", {"columns": columns})
    append(path)
    sheet = append(path).active
    assert sheet.tables["Table1"].ref == "B3:F7"
    assert column(sheet, "F")[2:] == ["=Table1[[#This Row],[Time]]*60"] * 4


def test_a_result_that_waits_only_for_another_formula_is_not_filled_down(book, path):
    for k, row in enumerate(ROWS, 2):
        book.worksheets()[0].write_formula(f"D{k}", f'=IF(E{k}="","",E{k}/2)', None, row[3])
    book.close()
    assert append(path).active["D5"].value is None


def test_a_strict_workbook_takes_rows_and_stays_strict(book, path):
    book.close()
    usual = r"schemas\.openxmlformats\.org/(spreadsheetml|officeDocument)/2006/"
    strict = {
        name: re.sub(usual, r"purl.oclc.org/ooxml/\1/", xml) for name, xml in parts(path).items()
    }
    rewrite(path, strict)
    assert attempt(path) == (path, None)
    assert len(CAMPAIGN.study(path).trials) == 5
    assert not re.search(usual, parts(path)[DATA])
