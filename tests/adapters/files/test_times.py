from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tagcast.adapters.files import require_true_times
from tagcast.errors import UserError
from tagcast.times import format_time, from_datetime


def table(*stamps, heading="time"):
    return f"{heading};x\n" + "".join(f"{stamp};{i * i}.5\n" for i, stamp in enumerate(stamps))


def times(record):
    return [format_time(time) for time in record.rows]


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-03-14 13:30", "2024/3/14 13:30:00", "2024-03-14 13:30:00.0000000", "2024-03-14T13:30:00,000Z"),
        *("2024-03-14T15:30:00+02:00", "2024-03-14 08:30:00 -0500", "2024-03-14 19:00 UTC+5:30", "2024-03-14 14:30+01"),
        *("2024-03-14T14:30+01:00[Europe/Berlin]", "Thu Mar 14 14:30:00 CET 2024", "Thu, 14 Mar 2024 13:30:00 GMT"),
        *("14.03.2024 13:30", "14.3.2024 13.30.00", "14/03/2024 13h30", "13:30 14/03/2024", "3/14/24 1:30:00 PM"),
        *("14-Mar-24 13:30:00", "14MAR2024:13:30:00", "March 14, 2024 1:30 p.m.", "14. März 2024 13:30"),
        *(
            "14 mars 2024 13:30",
            "14 марта 2024 13:30",
            "2024年3月14日 13:30",
            "2024/3/14 下午 1:30",
            "2024. 3. 14. 오후 1:30",
        ),
        *("20240314T133000Z", "20240314 1330", "20240314133000", "2024-03-14-13.30.00.000000"),
        *("1710423000", "1710423000000", "1710423000000000000", "45365.5625", "45365,56250", "45365562500"),
    ],
)
def test_spellings(read, stamp):
    assert times(read(table(stamp), labs=[])) == ["2024-03-14T13:30:00Z"]


def test_midnight_noon_and_fractions(read):
    stamps = ["3/14/2024", "3/14/2024 12:00:00.25 AM", "3/14/2024 12:10 PM", "3/14/2024 24:00"]
    assert times(read(table(*stamps), labs=[])) == [
        *("2024-03-14T00:00:00Z", "2024-03-14T00:00:00.250Z", "2024-03-14T12:10:00Z", "2024-03-15T00:00:00Z")
    ]


def test_excel_days_are_local_and_epochs_are_not(read):
    assert times(read(table("45365.02083"), labs=[], timezone="Asia/Tokyo")) == ["2024-03-13T15:30:00Z"]
    assert times(read(table("1710423000"), labs=[], timezone="Asia/Tokyo")) == ["2024-03-14T13:30:00Z"]


@pytest.mark.parametrize(
    ("heading", "hour"),
    [
        ("Time (UTC)", 13),
        ("Time (UTC+2)", 11),
        ("time_utc", 13),
        ("Time", 4),
        ("Date Time, GMT-05:00", 18),
        ("outcome time", 4),
        ("Time [Europe/Berlin]", 12),
        ("Time (+02:00)", 11),
    ],
)
def test_a_zone_in_the_heading_wins(read, heading, hour):
    record = read(table("2024-03-14 13:00", heading=heading), labs=[], timezone="Asia/Tokyo")
    assert times(record) == [f"2024-03-14T{hour:02}:00:00Z"]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        *(
            ("UTC offset", cells)
            for cells in [("+02:00", "+01:00"), ("+0200", "+0100"), (2, 1), (120, 60), (7200, 3600)]
        ),
        ("Zone", ("+0200", "+0100")),
        ("tz_cd", ("CEST", "CET")),
        ("Time zone", ("Europe/Berlin", "Europe/Berlin")),
        ("offset", (2, 1)),
        ("strefa", ("UTC+2", "UTC+1")),
    ],
)
def test_a_column_of_zones(read, heading, cells):
    record = read(f"time,{heading},x\n2024-10-27 02:30,{cells[0]},1.5\n2024-10-27 02:30,{cells[1]},2.5\n", labs=[])
    assert times(record) == ["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"]
    assert list(record.series) == ["x"]
    require_true_times(record)


def test_a_column_of_zones_that_cannot_be_read_is_refused(read):
    text = "time,time zone,x\n2024-03-14 10:00,W. Europe,1.5\n2024-03-14 11:00,W. Europe,2.5\n"
    with pytest.raises(UserError, match=r"line 2: column time zone gives no offset.*--timezone"):
        read(text, labs=[])
    assert times(read(text, labs=[], timezone="+01:00"))[0] == "2024-03-14T09:00:00Z"


def test_a_furnaces_zone_and_a_controllers_offset_stay_inputs(read):
    text = "time,offset,zone\n" + "".join(f"2024-03-14 1{i}:00,{i * i % 5},{i % 2 + 1}\n" for i in range(9))
    assert list(read(text, labs=[]).series) == ["offset", "zone"]


def test_a_live_sensor_takes_only_times_with_a_zone(read):
    with pytest.raises(UserError, match="--timezone"):
        require_true_times(read(table("2024-03-14T10:00Z"), table("2024-03-14 11:00"), labs=[]))
    require_true_times(read(table("2024-03-14 11:00"), labs=[], timezone="UTC"))
    require_true_times(read(table("1710423000"), labs=[]))


def test_a_date_holds_until_the_next(read):
    record = read("Date,Time,x\n2024-03-14,22:00,1.5\n,23:00,2.5\n2024-03-15,00:00,1.5\n,01:00,3.5\n", labs=[])
    assert times(record)[1::2] == ["2024-03-14T23:00:00Z", "2024-03-15T01:00:00Z"]


def test_only_one_order_is_continuous(read):
    record = read(table("03/04/2024 10:00", "04/04/2024 10:00", "05/04/2024 10:00"), labs=[])
    assert times(record)[0] == "2024-04-03T10:00:00Z"
    assert "day/month/year, the only order that gives a continuous record" in record.notes[0]
    assert times(read(table("03/04/24 10:00", "03/05/24 10:00"), labs=[]))[0] == "2024-03-04T10:00:00Z"


def test_an_ambiguous_date_needs_the_option_or_another_file(read):
    text = table("03/04/2024 10:00", "03/04/2024 11:00")
    with pytest.raises(UserError, match=r"'03/04/2024' could be .* --date-order dmy or --date-order mdy"):
        read(text, labs=[])
    assert times(read(text, labs=[], date_order="mdy"))[0] == "2024-03-04T10:00:00Z"
    assert times(read(text, table("2024-04-02 10:00"), labs=[]))[1] == "2024-04-03T10:00:00Z"
    assert times(read(text, table("03/05/2024 10:00"), labs=[]))[0] == "2024-03-04T10:00:00Z"


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        (["13/04/2024 10:00", "04/14/2024 10:00"], {}, "no one order"),
        (["13/04/2024 10:00"], {"date_order": "mdy"}, "give --date-order dmy"),
        (["2024-11-03 10:00", "2024-12-03 10:00", "13/03/2024 10:00"], {}, "swapped day and month"),
        (["2024-03-14 10:00 CST"], {}, "CST stands for several"),
        (["2024-03-14 10:00"], {"timezone": "Europe/Berln"}, "nearest are Europe/Berlin"),
        (["2024-03-31 02:30"], {"timezone": "Europe/Berlin"}, r"no 2024-03-31 02:30 .* UTC\+01:00"),
        (["2024-03-14 10:00"], {"time_column": "stamp"}, "those are time"),
        (["2024-03-14 10:00"] * 40 + ["2024-03-14 25:61"] * 20, {}, "20 rows of values have no readable time.*line 42"),
    ],
)
def test_doubtful_times_are_refused(read, stamps, options, message):
    with pytest.raises(UserError, match=message):
        read(table(*stamps), labs=[], **options)


@pytest.mark.parametrize("minutes", [60, 20, 17])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("layout", ["wide", "newest first", "long"])
def test_clocks_going_back(read, zone, minutes, layout):
    start = datetime(2024, 10, 26, 22, tzinfo=UTC) if "Berlin" in zone else datetime(2024, 11, 3, 3, tzinfo=UTC)
    moments = [start + timedelta(minutes=minutes * i) for i in range(24)]
    lines = [f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M},{i}.5" for i, moment in enumerate(moments)]
    if layout == "long":
        text = "time,value,tag\n" + "".join(f"{line},x\n{line},y\n" for line in lines)
    else:
        text = "time,x\n" + "\n".join(lines if layout == "wide" else lines[::-1])
    series = read(text, labs=[], timezone=zone).series["x"]
    assert series.times.tolist() == [from_datetime(moment) for moment in moments]
    assert series.values.tolist() == [i + 0.5 for i in range(24)]
    with pytest.raises(UserError, match=r"comes twice.*--timezone"):
        read(text, labs=[])


def test_the_repeated_hour_sorted_by_local_time(read):
    stamps = [f"2024-10-27 {clock}" for clock in ("01:30", "02:00", "02:00", "02:30", "02:30", "03:00")]
    record = read(table(*stamps), labs=[], timezone="Europe/Berlin")
    assert record.series["x"].values.tolist() == [0.5, 1.5, 9.5, 4.5, 16.5, 25.5]


def test_several_time_columns(read):
    text = "start,end,x\n2024-03-14 10:00,2024-03-14 10:40,1.5\n2024-03-14 11:00,2024-03-14 11:35,2.5\n"
    with pytest.raises(UserError, match=r"several time columns \(start, end\).*--time-column"):
        read(text, labs=[])
    assert times(read(text, labs=[], time_column="end"))[0] == "2024-03-14T10:40:00Z"


def test_durations_are_not_times(read):
    text = "time,run_time,x\n" + "".join(f"2024-03-14 1{i}:00,{45000 + i * i % 7},1.5\n" for i in range(9))
    assert list(read(text, labs=[]).series) == ["run_time", "x"]
