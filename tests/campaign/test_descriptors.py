"""Tables of descriptors, as people save them."""

import io

import numpy as np
import pandas as pd
import pytest

from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

CLEAN = """\
name,SMILES,angle,charge,pKa
PMe3,CP(C)C,118.5,0,8.7
PCy3,C1CCC(P)CC1,170.25,0,9.7
TFP,c1coc(P)c1,133.125,0,
PPh3,c1ccc(P)cc1,145.5,0,2.7
"""
ROWS = [[145.5, 0, 2.7], [133.125, 0, np.nan], [170.25, 0, 9.7]]
FRAME = pd.read_csv(io.StringIO(CLEAN))


def descriptors(folder, source, choices=("PPh3", "TFP", "PCy3"), **keys):
    if isinstance(source, str) and "\n" in source:
        (folder / "d.csv").write_text(source)
        source = "d.csv"
    ligand = {"choices": list(choices), "descriptors": source, **keys}
    campaign = Campaign(folder, parameters={"ligand": ligand}, objectives={"y": "maximize"})
    return campaign.space["ligand"].descriptors


@pytest.mark.parametrize(
    "source",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "Ligands, from the supplier\n\n" + CLEAN.replace(",\n", ",n/a\n"),
        CLEAN.replace("pKa\n", "pKa\n,,deg,e,-\n").replace("PPh3", " pph3 "),
        CLEAN.partition("\n")[2],
        CLEAN + "PPh3,c1ccc(P)cc1,145.50,0,2.7\nother,?,many,few,none\n",
        FRAME.to_csv(),
        FRAME.assign(ID=[7, 3, 9, 1]).iloc[:, [5, 1, 2, 3, 4, 0]].to_csv(index=False, sep="\t"),
        FRAME,
        FRAME.set_index("name"),
    ],
)
def test_each_choice_gets_the_numbers_of_its_row(source, tmp_path, log):
    np.testing.assert_array_equal(descriptors(tmp_path, source, retired=["gone"]), ROWS)
    assert log.messages == []


def test_the_worksheet_with_the_choices_is_found_or_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        FRAME.assign(name=list("abcd"), angle=1).to_excel(book, sheet_name="bases", index=False)
        FRAME.to_excel(book, sheet_name="new", index=False)
        FRAME.drop(index=0).to_excel(book, sheet_name="old", index=False)
    assert descriptors(tmp_path, "d.xlsx", ["PMe3", "PCy3"])[:, 0].tolist() == [118.5, 170.25]
    np.testing.assert_array_equal(descriptors(tmp_path, {"source": "d.xlsx", "sheet": "old"}), ROWS)
    with pytest.raises(CampaignError, match="'new', 'old'.*sheet ="):
        descriptors(tmp_path, "d.xlsx")


def test_a_fingerprint_keyed_by_smiles_that_differ_only_in_case(tmp_path, rng):
    choices, bits = ["C1CCCCC1", "c1ccccc1"], rng.integers(0, 2, (2, 2048))
    text = pd.DataFrame(bits, choices).add_prefix("bit").to_csv()
    np.testing.assert_array_equal(descriptors(tmp_path, text, choices[::-1]), bits[::-1])
    with pytest.raises(CampaignError, match="no row for 'c1ccccc1'"):
        descriptors(tmp_path, text.replace("c1ccccc1", "CO"), choices)


def test_a_word_among_numbers_is_a_gap_with_a_remark(tmp_path, log):
    assert np.isnan(descriptors(tmp_path, CLEAN.replace("145.5", "did not converge"))[0, 0])
    assert log.messages == ["d.csv, row 5, column 'angle': it is no number, and counts as a gap."]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (CLEAN.replace("PCy3", "PCy"), "d.csv has no row for 'PCy3'. Did you mean 'PCy'"),
        (CLEAN + "TFP,,140,0,\n", "row 6: 'TFP' has other numbers in row 4"),
        (CLEAN.replace("170.25", "170,25"), "row 3: it has 6 cells"),
        (FRAME[["name", "SMILES"]], "no column of numbers"),
        ("\n", "d.csv is empty"),
        ("lost.csv", "There is no file .*lost.csv"),
        (3, "the name of a file"),
        ({"file": "d.csv"}, "no such key, only source, sheet"),
    ],
)
def test_a_table_that_will_not_do_is_an_error_with_its_cause(source, cause, tmp_path):
    with pytest.raises(CampaignError, match=f"(?s)parameters.ligand.descriptors.*{cause}"):
        descriptors(tmp_path, source)


def test_descriptors_lead_to_the_best_of_many_untried_choices(rng):
    sizes = pd.DataFrame({"name": [f"L{k}" for k in range(60)], "size": rng.permutation(60) / 59})
    ligand = {"choices": list(sizes.name), "descriptors": sizes}
    campaign = Campaign(parameters={"name": ligand}, objectives={"y": "maximize"})
    table = sizes.assign(y=-((sizes["size"] - 0.7) ** 2))
    tried = table[abs(table["size"] - 0.7) > 0.08][:14]
    assert abs(campaign.suggest(tried, 2).merge(sizes)["size"] - 0.7).max() < 0.1
