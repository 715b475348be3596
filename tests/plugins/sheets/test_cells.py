"""Cells that have a type keep it, in every kind of table."""

import datetime
import json
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import rlsim
from tests.helpers import learned, refused

BIG = 2**53


def as_jsonl(columns):
    records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    Path("log.jsonl").write_text("\n".join(map(json.dumps, records)))
    return {"path": "log.jsonl"}


def as_parquet(columns):
    pq.write_table(pa.table(columns), "log.parquet")
    return {"path": "log.parquet"}


def as_xlsx(columns):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    book.save("log.xlsx")
    return {"path": "log.xlsx"}


def as_csv(columns):
    pd.DataFrame(columns, dtype=object).to_csv("log.csv", index=False)
    return {"path": "log.csv"}


def as_lists(columns):
    return {"data": columns}


def as_records(columns):
    return {"data": pa.table(columns).to_pylist()}


def as_objects(columns):
    return {"data": pd.DataFrame(columns, dtype=object)}


def as_arrow(columns):
    return {"data": pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)}


def as_nullable(columns):
    return {"data": pd.DataFrame({name: pd.array(cells) for name, cells in columns.items()})}


def as_categories(columns):
    return {"data": as_nullable(columns)["data"].astype("category")}


NESTING = [as_jsonl, as_parquet, as_lists, as_records, as_objects, as_arrow]
EVERY = [*NESTING, as_csv, as_nullable, as_categories]


def values(table, **parameters):
    return learned(rlsim.source("log", **table, **parameters), "batch-td")


def chain(a, b):
    """a is worth 3 and b is worth 2."""
    return {
        "episode": [1, 1, 2],
        "state": [a, b, a],
        "reward": [1, 2, 1],
        "next_state": [b, None, b],
        "terminated": [False, True, False],
    }


@pytest.mark.parametrize("store", EVERY)
def test_long_integers_beside_a_gap(store):
    assert values(store(chain(BIG, BIG + 1))) == {BIG: 3, BIG + 1: 2}


@pytest.mark.parametrize(
    "labels", [(-1, 2**63 + 1), (2**63, 2**63 + 1), (2**70, 2**70 + 1), (0.5, BIG + 1)]
)
@pytest.mark.parametrize("store", [as_jsonl, as_objects])
def test_integers_that_no_one_type_holds(store, labels):
    assert values(store(chain(*labels))) == dict(zip(labels, (3, 2), strict=True))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize("store", [as_nullable, as_objects, as_arrow, as_categories])
def test_long_integers_are_written_whole(store, suffix):
    path = rlsim.write_table(store(chain(BIG, BIG + 1))["data"], f"log.{suffix}")
    assert values({"path": path}) == {BIG: 3, BIG + 1: 2}


def test_labels_that_floats_have_already_rounded():
    data = pd.DataFrame(chain(BIG, BIG + 1))
    data.to_csv("log.csv")
    for table in ({"data": data}, {"path": "log.csv"}):
        with refused("column 'next_state': .* is a float too long to be exact"):
            values(table)


@pytest.mark.parametrize("store", NESTING)
@pytest.mark.parametrize(
    ("a", "b", "labels"),
    [
        ({"x": 0, "y": 0}, {"y": 0, "x": 1}, [(("x", 0), ("y", 0)), (("x", 1), ("y", 0))]),
        ([0, 1], [1, 0], [(0, 1), (1, 0)]),
        ([[0], [1]], [[0, 1]], [((0,), (1,)), ((0, 1),)]),
        ([BIG, None], [BIG + 1, None], [(BIG, None), (BIG + 1, None)]),
        ([None, 1], [1, None], [(None, 1), (1, None)]),
        ({"at": [0, 1]}, {"at": [1, 1]}, [(("at", (0, 1)),), (("at", (1, 1)),)]),
        (1.5, 2.0, [1.5, 2.0]),
        (True, False, [True, False]),
    ],
)
def test_nested_and_typed_labels(store, a, b, labels):
    assert values(store(chain(a, b))) == dict(zip(labels, (3, 2), strict=True))


def test_labels_of_several_types_in_one_column():
    assert values(as_objects(chain("start", np.array([[1, 2]])))) == {"start": 3, ((1, 2),): 2}
    assert values(as_xlsx(chain("start ", 1.5))) == {"start": 3, 1.5: 2}
    assert values(as_xlsx(chain(1, 2) | {"state": [1, 2, "1"]})) == {1: 3, 2: 2}
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).as_unit("ns")
    assert values(as_lists(chain(*days))) == {days[0]: 3, days[1]: 2}


@pytest.mark.parametrize("store", [as_xlsx, as_objects, as_lists, as_jsonl])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_number_beside_text_is_not_parsed_again(store, decimal):
    columns = {"episode": [1, 2], "state": ["a", "b"], "reward": [1.125, "2,5"]}
    assert values(store(columns), decimal=decimal) == {"a": 1.125, "b": 2.5}


@pytest.mark.parametrize("store", [as_categories, as_xlsx, as_arrow, as_parquet, as_objects])
def test_a_decimal_mark_is_only_for_text(store):
    reward = 1.125 if store is as_categories else Decimal("1.125")
    columns = {"episode": [1], "state": ["a"], "reward": [reward]}
    assert values(store(columns), decimal=",") == {"a": 1.125}


@pytest.mark.parametrize("store", [as_parquet, as_objects, as_arrow, as_xlsx, as_categories])
@pytest.mark.parametrize(
    "order",
    [
        [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 1, 2)],
        [datetime.date(2024, 2, 1), datetime.date(2024, 1, 2)],
        [datetime.time(10), datetime.time(9)],
        [datetime.timedelta(days=10), datetime.timedelta(days=9)],
        [10.0, 9.125],
    ],
)
def test_typed_orders(store, order):
    columns = {"episode": [1, 1], "state": ["b", "a"], "reward": [2, 1], "order": order}
    assert values(store(columns)) == {"a": 3, "b": 2}


@pytest.mark.parametrize("store", [as_csv, as_xlsx])
def test_labels_that_differ_only_in_case(store):
    table = store({"episode": [1, 2, 3], "state": ["Home", "HOME", "Home"], "reward": [1, 5, 3]})
    with refused("'HOME' and 'Home' differ only in case.*case='merge' .* case='keep'"):
        values(table)
    assert values(table, case="merge") == {"Home": 3}
    assert values(table, case="keep") == {"HOME": 5, "Home": 2}


def test_case_in_next_states_actions_and_episodes():
    for more in (
        {"next_state": ["b", None, "B"]},
        {"action": list("xXx")},
        {"episode": list("eEf")},
    ):
        table = as_csv(chain("a", "b") | more)
        with refused("differ only in case"):
            values(table)
        assert values(table, case="merge") == {"a": 3, "b": 2}
    assert values(as_lists(chain("k", "K"))) == {"k": 3, "K": 2}


def test_formulas_without_saved_results():
    columns = chain("a", "b") | {"terminated": ["=C2=2", "=C3=2", "=C4=2"]}
    with refused("row 2, column 'terminated': the formula has no saved result"):
        values(as_xlsx(columns))
    assert values(as_xlsx(chain("a", "b") | {"twice": ["=C2*2"] * 3})) == {"a": 3, "b": 2}

    def write(*results):
        with xlsxwriter.Workbook("log.xlsx") as book:
            page = book.add_worksheet()
            for position, (name, cells) in enumerate(columns.items()):
                page.write_column(0, position, [name, *cells])
            for row, result in enumerate(results, 1):
                page.write_formula(row, 4, columns["terminated"][row - 1], None, result)
        return {"path": "log.xlsx"}

    with refused("the formula has no saved result"):
        values(write())  # this library saves 0 for each
    assert values(write(False, True, False)) == {"a": 3, "b": 2}

    write("blank", 1, "blank")
    with zipfile.ZipFile("log.xlsx") as old, zipfile.ZipFile("blank.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v>blank</v>", b"<v></v>"))
    assert values({"path": "blank.xlsx"}) == {"a": 3, "b": 2}
