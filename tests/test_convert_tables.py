"""Converting workbooks and DataFrames."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from recbole_ext.conversion.api import convert
from recbole_ext.errors import UserError

SPACES = (
    'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main" '
    'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
)
WORKSHEET = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"
ORDERS = [
    [],
    ["March's orders"],
    ["Invoice", "SKU", "Quantity", "Date", "Customer"],
    [1001, 22423, 2, 45352.5, 17850],
    [1001, '0"7,', 1, 45352.5, 17850],
    ["C1002", 22423, -1, 45353.0, 17850],
    [1003, 22423, 1, 45353.0, None],
]
EXPECTED = ["17850\t22423\t1709294400\t1001", '17850\t"0""7,"\t1709294400\t1001']


def cell(place, value):
    """A float is written as a date."""
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    return "" if value is None else f'<c r="{place}" s="{int(isinstance(value, float))}"><v>{value}</v></c>'


def workbook(path, **sheets):
    with zipfile.ZipFile(path, "w") as book:
        listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="{name}"/>' for n, name in enumerate(sheets, 1))
        links = "".join(f'<Relationship Id="{n}" Type="{WORKSHEET}" Target="worksheets/{n}.xml"/>' for n in sheets)
        main = WORKSHEET.replace("worksheet", "officeDocument")
        book.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Id="a" Type="{main}" Target="xl/workbook.xml"/></Relationships>',
        )
        book.writestr("xl/workbook.xml", f"<workbook {SPACES}><sheets>{listed}</sheets></workbook>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet {SPACES}>{styles}</styleSheet>")
        for name, rows in sheets.items():
            data = "".join(
                f'<row r="{n}">{"".join(cell(f"{c}{n}", value) for c, value in zip("BCDEF", row, strict=False))}</row>'
                for n, row in enumerate(rows, 1)
            )
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet {SPACES}><sheetData>{data}</sheetData></worksheet>")
    return path


def run(folder, source, **options):
    return convert(source, name="shop", data_path=folder, **options)


def lines(summary, extension="inter"):
    return (summary.folder / f"shop.{extension}").read_text().splitlines()[1:]


def test_a_workbook_with_sheets_of_notes_orders_and_products(tmp_path):
    products = [["id", "name", "category"], [22423, "Cake\nstand", "Kitchen"]]
    path = workbook(tmp_path / "shop.xlsx", Notes=[["Read me"]], Blank=[], Orders=ORDERS, Products=products)
    summary = run(tmp_path, path, items_file=path)
    assert lines(summary) == EXPECTED
    assert lines(summary, "item")[1] == "22423\tKitchen\tCake stand"
    assert [drop.where for drop in summary.events.dropped] == ["row 7", "row 6"]
    assert "Only the sheet 'Orders' was read" in str(summary)


def test_sheets_that_look_alike_must_be_named(tmp_path):
    path = workbook(tmp_path / "shop.xlsx", Early=ORDERS[:4], Late=ORDERS)
    with pytest.raises(UserError, match=r"Early, Late.*--sheet"):
        run(tmp_path, path)
    with pytest.raises(UserError, match="Did you mean 'Late'"):
        run(tmp_path, path, sheet="late")
    assert lines(run(tmp_path, path, sheet="Late")) == EXPECTED


def test_dataframes(tmp_path):
    frame = pd.DataFrame(ORDERS[3:], columns=ORDERS[2], index=[5, 5, 2, 0]).astype({"Invoice": "category"})
    frame["Date"] = pd.to_datetime(["2024-03-01 13:00"] * 3 + [None]).tz_localize("Europe/Paris")
    before = frame.copy()
    summary = run(tmp_path, frame, items_file=pd.DataFrame({"sku": [22423], "tags": [["a b", "c"]]}).set_index("sku"))
    assert lines(summary) == EXPECTED
    assert lines(summary, "item")[1] == "22423\ta_b c\t"
    assert [drop.where for drop in summary.events.dropped] == ["row 4", "row 3"]
    pd.testing.assert_frame_equal(frame, before)


def test_lists_in_a_dataframe(tmp_path):
    frame = pd.DataFrame({"user": ["a", "b", "c"], "item": [np.array([7, 8]), ("x y",), None]})
    assert lines(run(tmp_path, frame)) == ["a\t7\t1", "a\t8\t2", "b\tx y\t3"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("a", "x")], "A list cannot be read.*pandas DataFrame"),
        (pd.DataFrame(columns=["user", "item"]), "no rows"),
        (pd.DataFrame([["a", "x"]]), "Its columns are: 0, 1"),
    ],
)
def test_other_objects_are_refused_in_words(tmp_path, source, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, source)
