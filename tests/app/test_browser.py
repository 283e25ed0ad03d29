"""The app as a chemist uses it: in Chromium, against the real server."""

import io
import re
import tomllib

import openpyxl
import pandas as pd
import pytest
from oracles import bowl, opened, until
from playwright.sync_api import expect

from upswing.samplers import RandomSampler

TAG = "<img src=x onerror=alert(1)>"
CAMPAIGN = "campaign.toml:results.csv"
PASTE = """(box, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""
expect.set_options(timeout=30_000)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def saved(page):
    expect(page.locator("#record [role=status]")).to_have_text("All changes are saved")


def cells_of(path):
    return list(openpyxl.load_workbook(io.BytesIO(path.read_bytes())).active.values)


def test_a_campaign_goes_from_nothing_to_a_recommendation(page, api):
    page.goto(api.address())
    type_into(page, "Name", "my screen")
    type_into(page, "Name of a new setting", TAG)
    type_into(page, "Name of a new setting", "base")
    type_into(page, "Name of a new goal", "yield")
    amount, base, goal = (page.get_by_role("group", name=n) for n in (TAG, "base", "yield"))
    base.get_by_label("Kind").select_option("Choices")
    base.get_by_role("textbox", name="Choices", exact=True).fill("=1+1\n1,4-dioxane")
    goal.get_by_label("Goal").first.select_option("As high as possible")
    amount.get_by_label("Lowest").fill("0,5")
    amount.get_by_label("Highest").fill("0.2")
    press(page, "Create campaign")
    expect(amount.get_by_role("alert")).to_contain_text("lowest value")
    amount.get_by_label("Highest").fill("2")
    press(page, "Create campaign")

    type_into(page, "Experiments", "5")
    press(page, "Drop experiment 2")
    page.get_by_label(f"{TAG}, experiment 1").fill("3")
    expect(page.locator("#batch").get_by_role("alert")).to_contain_text("not within 0.5 to 2")
    page.get_by_label(f"{TAG}, experiment 1").fill("1.25")
    press(page, "Add 4 experiments to the table")
    expect(page.locator(".runs tbody th")).to_have_text(["2", "3", "4", "5"])
    press(page, "Plate map")
    page.emulate_media(media="print")
    expect(page.locator(".plate td").first).to_contain_text(re.compile(r"Row 2.*1\.25"))
    expect(page.get_by_label("Experiments")).to_be_hidden()
    page.emulate_media(media="screen")

    press(page, "Record results")
    page.get_by_label("yield, row 2").evaluate(PASTE, f'80\t"{TAG}\n=A1"\r\n20,5\t\r\n41\t\r\n')
    press(page, "Row 5 failed")
    saved(page)
    header, *rows = cells_of(api.folder / "my screen.xlsx")
    assert header == (TAG, "base", "yield", "Notes")
    assert [row[2] for row in rows] == [80, 20.5, 41, "failed"]
    assert (rows[0][0], rows[0][3]) == (1.25, f"{TAG}\n=A1")
    assert {row[1] for row in rows} == {"=1+1", "1,4-dioxane"}
    press(page, "Understand")
    expect(page.locator("#verdict")).to_contain_text(f"Use Row 2: {TAG} = 1.25")
    expect(page.locator("#trials")).to_contain_text("=A1")
    assert page.locator("img").count() == 0


def test_a_spreadsheet_becomes_a_campaign_whose_file_can_be_edited_by_both(
    page, api, lab, tmp_path
):
    table = pd.read_csv(lab / "results.csv", dtype={"viscosity": object})
    table.loc[0, "viscosity"] = "trace"
    table.to_excel(tmp_path / "book.xlsx", index=False)
    page.goto(api.address())
    page.get_by_label("A spreadsheet").set_input_files(tmp_path / "book.xlsx")
    page.get_by_label("Yield (%) is a").select_option("Goal")
    page.get_by_label("viscosity is a").select_option("Limit")
    press(page, "The others are settings")
    page.get_by_role("group", name="Yield").get_by_label("Goal").first.select_option(
        "Close to a target"
    )
    page.get_by_role("textbox", name="Target").fill("70")
    limit = page.get_by_role("group", name="viscosity")
    limit.get_by_label("At most").fill("55")
    expect(limit.get_by_role("alert")).to_contain_text("Row 2: 'trace' is ambiguous")
    page.get_by_label("“trace” means").select_option("Not measured")
    press(page, "Create campaign")
    expect(page.get_by_label("Experiments")).to_be_visible()
    sections = tomllib.loads((file := api.folder / "book.toml").read_text())
    assert sections["parameter_constraints"] == ["A + B + C == 1"]
    assert sections["objectives"] == {"Yield (%)": {"target": 70}}
    assert sections["parameters"]["solvent"] == {"choices": ["ethanol", "water"]}

    press(page, "Set up")
    limit.get_by_label("At most").fill("60")
    page.get_by_role("group", name="temperature").get_by_label("Highest").fill("99")
    text = file.read_text().replace("max = 55 }", "max = 57 }  # Ann's").replace("= 70", "= 75")
    file.write_text(text)
    press(page, "Save")
    expect(page.get_by_role("dialog").locator("tbody td")).to_have_text(
        ["viscosity, max", "57", "60"]
    )
    press(page, "Keep the file's")
    expect(page.get_by_role("textbox", name="Target")).to_have_value("75")
    assert file.read_text() == re.sub(r"(temperature.*high = )\d+", r"\g<1>99", text)


def test_a_plate_has_controls_and_a_record_and_the_page_says_what_best_says(page, api, cli):
    (api.folder / "c.toml").write_text("""
        parameters.x = { low = 0, high = 1, baseline = 0.1 }
        objectives.y = "maximize"
        outcomes.price = { formula = "3 * x" }
    """)
    rows = "".join(
        f"{x},{10 * x + 0.01 * (-1) ** k}\n" for k, x in enumerate([0.1, 0.3, 0.5, 0.7] * 2)
    )
    (table := api.folder / "c.csv").write_text(f"x,y\n{rows}")
    page.goto(api.address(campaign="c.toml:c.csv", tab="plan"))
    page.get_by_text("More").click()
    page.get_by_label("Record the round").check()
    type_into(page, "Controls", "1")
    expect(page.locator("#batch .badge")).to_have_text(["control"])
    page.get_by_label("x, experiment 2").fill("0.6")
    expect(page.locator("#batch tbody tr").nth(1).locator("td").nth(2)).to_have_text("1.8")
    press(page, "Add 4 experiments to the table")
    press(page, "Record results")
    type_into(page, "y, row 11", "6")
    saved(page)
    row = pd.read_csv(table).iloc[9]
    assert (row["Well"], row["y predicted"]) == ("A2", pytest.approx(6, abs=0.2))
    press(page, "Understand")
    sentences = api("GET", "/api/campaigns/c/best")["sentences"]
    expect(page.locator("#verdict p:not(.note)").nth(1)).to_contain_text("baseline")
    expect(page.locator("#verdict p:not(.note)")).to_contain_text(["Use Row", *sentences])
    said = cli("best", api.folder / "c.toml", table)[1]
    assert [each for each in sentences if each in said and "Round 1" in each]


def test_typing_takes_turns_with_a_spreadsheet_and_loses_nothing(page, api):
    table = api.folder / "results.csv"
    head, *rows = table.read_text().splitlines()
    page.goto(api.address(campaign=CAMPAIGN, tab="record"))
    type_into(page, "Yield (%), row 25", "8o")
    expect(page.get_by_role("alert")).to_contain_text("'8o' is not a number")

    page.get_by_label("Yield (%), row 25").fill("80")  # Meanwhile, the row moves to the top.
    table.write_text("\n".join([head, rows[-1].replace(",,", ",77,"), *rows[:-1], ""]))
    expect(page.get_by_label("Yield (%), row 2", exact=True)).to_have_value("77")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator("tbody td")).to_have_text(
        ["Row 2, Yield (%)", "77", "80"]
    )
    press(page, "Use mine")
    saved(page)
    mine = table.read_text()
    assert mine.splitlines()[1:] == [rows[-1].replace(",,", ",80,"), *rows[:-1]]

    (lock := api.folder / "~$results.csv").touch()
    type_into(page, "viscosity, row 2", "<50")
    expect(page.get_by_role("alert")).to_contain_text("is open in a spreadsheet")
    assert table.read_text() == mine
    lock.unlink()
    saved(page)
    assert table.read_text().splitlines()[1].endswith(",80,<50")
    page.keyboard.press("Control+z")
    until(lambda: page.title() and table.read_text() == mine)


def test_on_a_dark_tablet_sliders_keep_a_mixture_and_studies_are_overlaid(browser, api):
    for name in "ab":
        study = opened(f"sqlite:///{api.folder}/{name}.db", sampler=RandomSampler())
        study.optimize(bowl, 4)
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "color_scheme": "dark"}
    with browser.new_page(**tablet) as page:
        page.goto(api.address(campaign=CAMPAIGN, tab="explore"))
        boxes = [page.get_by_label(f"The value of {part}", exact=True) for part in "ABC"]
        before = page.locator("[data-result=viscosity] output").inner_text()
        page.get_by_role("slider", name="A", exact=True).press("PageUp")
        expect(page.locator("[data-result=viscosity] output")).not_to_have_text(before)
        assert sum(float(box.input_value()) for box in boxes) == pytest.approx(1)
        page.locator("[data-plot=contour]").scroll_into_view_if_needed()
        surface, veil = (page.locator(".contourlayer .contour").nth(k) for k in (0, 1))
        whole, grey = surface.bounding_box(), veil.locator(".contourfill path").bounding_box()
        assert grey["y"] == pytest.approx(whole["y"], abs=2)  # Much A makes it too viscous.
        assert grey["height"] < 0.7 * whole["height"]
        assert page.evaluate("document.documentElement.scrollWidth") == 768

        page.get_by_role("link", name="Upswing").tap()
        for name in "ab":
            page.get_by_label(f"Compare {name}.db").tap()
        press(page, "Compare 2")
        expect(page.locator(".plot .point")).to_have_count(8)
        expect(page.locator(".legend")).to_have_text("s a.dbs b.db")
