import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modescope.core import FieldInfo, ModescopeError, Sensor, read_readings
from modescope.core.formats.readings import read_groups, write_readings
from modescope.core.tables import read_table

SENSORS = [Sensor("T", (0, 0)), Sensor("T", (1, 0)), Sensor("p", (2, 0))]
FIELDS = {"T": FieldInfo("K"), "p": FieldInfo("Pa")}
TIMES = [0.0, 0.5, 1.25]
VALUES = [[600, 601.5, 1200], [600.25, 602, 1300.5], [599, 603.125, 1400]]
BODY = "0,600,601.5,1200\n0.5,600.25,602,1300.5\n1.25,599,603.125,1400\n"
CLEAN = "time,T1,T2,p1\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="log.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_readings(path, SENSORS, FIELDS)


SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.partition("\n")[2],
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "# time  T1 [K]  T2   p1\n" + BODY.replace(",", "    "),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "titles": "Loop 3, run 12\nSample rate;40\n\n" + GERMAN.replace("\n", "\n;;;\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spelling": "Time (s), t_1 / K,T02 in K,P1_Pa\n" + BODY,
    "other names": "t,inlet,outlet,gauge\n" + BODY,
    "units row": "time,T1,T2,p1\ns,K,K,Pa\n" + BODY,
    "reordered": "p1,T2,time,T1\n1200,601.5,0,600\n1300.5,602,0.5,600.25\n1400,603.125,1.25,599\n",
    "grouped digits": GERMAN.replace(";1200", ";1.200").replace(";1300,5", ";1.300,5"),
    "newest first": "time,T1,T2,p1\n" + "\n".join(BODY.splitlines()[::-1]),
    "other units": (
        "time [ms];T1 [°C];T2 (K);p1 [kPa]\n0;326,85;601,5;1,2\n500;327,1;602;1,3005\n"
        "1250;325,85;603,125;1,4\n"
    ).encode("cp1252"),
    "timestamps": (
        "timestamp,T1,T2,p1\n2026-03-31 23:59:59,600,601.5,1200\n"
        "2026-03-31 23:59:59.5,600.25,602,1300.5\n2026-04-01 00:00:00.25,599,603.125,1400\n"
    ),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_log_reads_the_same_however_it_is_saved(variant, tmp_path):
    log = read(tmp_path, SAME[variant])
    np.testing.assert_allclose(log.times, TIMES)
    np.testing.assert_allclose(log.values, VALUES)


def test_a_workbook_reads_the_same(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in (["Loop 3"], [], ["time", "T1", "T2", "p1"], *np.c_[TIMES, VALUES].tolist()):
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    np.testing.assert_allclose(read_readings(tmp_path / "log.xlsx", SENSORS, FIELDS).values, VALUES)


def test_missing_cells_and_columns_are_gaps(tmp_path):
    log = read(tmp_path, "time,p1,T1\n0,,600\n1,n/a,NaN\n2,5.5\n3,6,601\n")
    expected = [[600, np.nan, np.nan], [np.nan] * 3, [np.nan, np.nan, 5.5], [601, np.nan, 6]]
    np.testing.assert_array_equal(log.values, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table of numbers"),
        (b"\x89HDF\r\n\x1a\n\x00\x00\x00", "not delimited text"),
        (CLEAN.replace("602", "6o2"), "line 3, column T2: '6o2' is not a number"),
        (CLEAN.replace("\n0.5", "\n#REF!"), "'#REF!' is not a number"),
        (CLEAN.replace("602", "inf"), "not a number"),
        (CLEAN.replace("1.25", "0.25"), "line 4, column time: the time 0.25 does not come after"),
        (CLEAN.replace("\n0.5", "\n"), "line 3, column time: the time is missing"),
        (CLEAN.replace("T1", "T1 [m/s]"), "cannot be converted to K"),
        (CLEAN.replace("T2", "T1"), "2 columns named T1"),
        (CLEAN.replace("T2", "T7"), "none named T2"),
        ("t,TC2,TC1,TC3\n" + BODY, "numbered out of order"),
        ("T1,T2,p1\n600,601,5\n600,602,6\n", "no time column"),
        ("0,600\n1,601\n", "3 sensors"),
        (CLEAN.replace(".", ","), "Decimal commas need semicolons"),
        (CLEAN.replace("599", "599,5"), "line 4 has 5 cells under 4 names"),
        ("time;T1;T2;p1\n0;600;601;1,200\n1;600;601;1,300\n", "thousands separator"),
        ("timestamp,T1\n46112.5,600\n46112.6,601\n", "count of days"),
        ("time,T1\n1/2/2026 0:00,600\n5/7/2026 0:00,601\n", "day or the month first"),
    ],
)
def test_a_doubtful_log_is_refused_with_its_cause(content, cause, tmp_path):
    with pytest.raises(ModescopeError, match=cause) as error:
        read(tmp_path, content)
    assert "log.csv" in str(error.value)


@given(st.lists(st.tuples(*[st.floats(-1e12, 1e12) | st.just(np.nan)] * 3), max_size=12))
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    path, values = tmp_path_factory.mktemp("log") / "log.csv", np.array([*rows, (1.0, 2.0, 3.0)])
    write_readings(path, np.arange(len(values)) / 8, values, SENSORS, FIELDS)
    np.testing.assert_array_equal(read_readings(path, SENSORS, FIELDS).values, values)


def test_a_table_may_have_text_columns(tmp_path):
    (tmp_path / "scan.csv").write_text('Scan 2\nrun;B0\n"low; old";0,06\nhigh;0,3\n')
    table = read_table(tmp_path / "scan.csv")
    assert table.header == ["run", "B0"] and table.texts(0) == ["low; old", "high"]
    assert table.numbers(1).tolist() == [0.06, 0.3]


def test_a_short_utf_8_log_is_not_taken_for_another_encoding(tmp_path):
    log = read(tmp_path, "time [s],T1 [°C],T2 [K],p1 [Pa]\n0,1.5,2,3\n1,2.5,3,\N{MINUS SIGN}4.25\n")
    np.testing.assert_allclose(log.values[1], [275.65, 3, -4.25])


@pytest.mark.parametrize(
    "dates",
    [
        ("31/03/2026", "01/04/2026"),
        ("3/31/2026", "4/1/2026"),
        ("01.02.2026", "02.02.2026"),
        ("2026/03/31", "2026/04/01"),
        ("31-Mar-2026", "1-Apr-2026"),
    ],
)
@pytest.mark.parametrize(
    ("clock", "step"), [(("23:59:59", "0:00:01"), 2), (("23:59", "0:01"), 120)]
)
def test_a_log_may_run_past_midnight(tmp_path, dates, clock, step):
    rows = [f"{date} {time};600;601;5\n" for date, time in zip(dates, clock, strict=True)]
    assert read(tmp_path, "time;T1;T2;p1\n" + "".join(rows)).times.tolist() == [0, step]


def test_named_coordinates_of_sensor_sets_may_come_in_any_order(tmp_path):
    (tmp_path / "sets.csv").write_text("Y2,x2 [m],y1,x1,remark\n4,3,2,1,ok\n8,7,6,5,ok\n")
    first, _ = read_groups(tmp_path / "sets.csv", SENSORS[0])
    assert [sensor.position for sensor in first] == [(1, 2), (3, 4)]


def test_a_file_of_openfoam_probes_is_a_log(tmp_path):
    probes = "".join(f"# Probe {n} (0.01 {n} 0)\n" for n in range(3)) + "# Time   0   1   2  \n"
    log = read(tmp_path, probes + BODY.replace(",", "    "), "T")
    np.testing.assert_allclose(np.c_[log.times, log.values], np.c_[TIMES, VALUES])


def test_a_header_that_ends_in_a_separator_is_not_displaced_by_a_wide_title(tmp_path):
    rows = "".join(f"{time},600.5,601.5,602.5,\n" for time in range(6))
    (path := tmp_path / "log.csv").write_text(f"Logger,Bench A,Channel\ntime,T1,T2,T3,\n{rows}")
    table = read_table(path)
    assert table.header == ["time", "T1", "T2", "T3"] and len(table.rows) == 6
