import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rlsim.results import workbook


def written(tmp_path, *pieces):
    workbook.write(map(pd.DataFrame, pieces), tmp_path / "t.xlsx")
    return openpyxl.load_workbook(tmp_path / "t.xlsx").active


def shown(cell):
    """As a spreadsheet applies the formats that rlsim uses."""
    digits, power, _ = cell.number_format.partition("E")
    assert set(digits) <= set("0.")
    return format(cell.value, f".{len(digits.partition('.')[2])}{'E' if power else 'f'}")


def width(sheet, place):
    return next(c.width for c in sheet.column_dimensions.values() if c.min <= place <= c.max)


def test_a_column_shares_its_decimals_and_a_mean_shares_its_intervals(tmp_path):
    thirds = np.array([1, 2]) / 3
    piece = {"run": [1, 20], "alpha": [0.1 + 0.2, 0.05], "e": thirds}
    sheet = written(tmp_path, piece | {"e_low": thirds / 10, "e_high": thirds * 10})
    assert [list(map(shown, row)) for row in sheet.iter_rows(min_row=2)] == [
        ["1", "0.30", "0.3333", "0.0333", "3.3333"],
        ["20", "0.05", "0.6667", "0.0667", "6.6667"],
    ]


def test_columns_are_as_wide_as_their_text(tmp_path):
    label, noon = "td-lambda(lam=0.9, alpha=0.05)", datetime.datetime(2024, 1, 2, 12)
    sheet = written(tmp_path, {"a": [label], "n": [1], "episode_length": [2], "t": [noon]})
    for place, least in enumerate([len(label), 1, len("episode_length"), len(str(noon))], 1):
        assert least < width(sheet, place) < least + 7


@pytest.mark.parametrize("first", [[0.0], [np.nan], [], [1, 2], [0.5], [1e3 / 3], [1e-9]])
def test_no_later_number_is_hidden_or_changed(tmp_path, first):
    later = [0.1 + 0.2, 2.5, 1e-3 / 3, -1e-7, 1e-300, -123456789.25, 1e14, -1.7976931348623157e308]
    sheet = written(tmp_path, {"x": first}, {"x": later}, {"x": [10**15 - 1]})
    cells = sheet["A"][-len(later) - 1 :]
    assert [cell.value for cell in cells] == [*later, 10**15 - 1]
    for cell in cells:
        assert len(shown(cell)) < width(sheet, 1)
        if abs(cell.value) < 1e308:
            assert float(shown(cell)) == pytest.approx(cell.value, rel=0.05, abs=0)


def test_a_parameter_is_never_rounded_to_another(tmp_path):
    sheet = written(tmp_path, {"gamma": [0.9]}, {"gamma": [0.999999, 1.0]})
    assert list(map(shown, sheet["A"][1:])) == ["0.9", "0.999999", "1.0"]


def test_a_number_that_a_sheet_would_take_for_zero_is_text(tmp_path):
    assert written(tmp_path, {"x": [1e-310]})["A2"].value == "1e-310"
