"""One record, saved as different systems save it, must always read the same."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tagcast.adapters.files import read_record, require_true_times, write_record
from tagcast.errors import UserError
from tagcast.times import HOUR, from_datetime

RANDOM = np.random.default_rng(0)
MOMENTS = [datetime(2024, 3, 11, tzinfo=UTC) + timedelta(hours=1.5 * i) for i in range(60)]
TIMES = np.array([from_datetime(moment) for moment in MOMENTS])
VALUES = {
    "lime": RANDOM.normal(9, 0.3, 60).round(2),
    "flow": RANDOM.normal(1000, 90, 60).round(1),
    "lab": np.where(np.arange(60) % 4, np.nan, RANDOM.normal(1.9, 0.1, 60).round(3)),
}
VALUES["lime"][7] = np.nan
ISO = [f"{moment:%Y-%m-%dT%H:%M:%SZ}" for moment in MOMENTS]
CELLS = {name: ["" if np.isnan(value) else str(value) for value in values] for name, values in VALUES.items()}
ENTRIES = [(ISO[i], name, CELLS[name][i]) for i in range(60) for name in CELLS if name != "lab" or i % 4 == 0]


def rows(form="{t},{lime},{flow},{lab}", at=range(60)):
    return "".join(
        form.format(t=ISO[i], m=MOMENTS[i], i=i, **{name: cells[i] for name, cells in CELLS.items()}) + "\n" for i in at
    )


def listed(form, good="", bad=""):
    return "".join(form.format(t=t, tag=tag, v=v or 0, q=good if v else bad) + "\n" for t, tag, v in ENTRIES)


HEAD = "time,lime,flow,lab\n"
CLEAN = HEAD + rows()


def assert_clean(record):
    assert list(record.series) == list(VALUES)
    assert record.rows.tolist() == TIMES.tolist()
    for name, values in VALUES.items():
        series = record.series[name]
        good = np.isfinite(series.values)
        assert series.times[good].tolist() == TIMES[np.isfinite(values)].tolist()
        assert series.values[good].tolist() == values[np.isfinite(values)].tolist()


FORMS = {
    "plain": CLEAN,
    "a section on the job first": "[Job]\nName,State,Begun,Ended\n"
    + rows("part{i},1,{t},2024-03-20T00:00:00Z", range(4))
    + "\n[Values]\n"
    + CLEAN,
    "a lab's table under the process data": "time,lime,flow\n"
    + rows("{t},{lime},{flow}")
    + "\nSampled,lab\n"
    + rows("{t},{lab}", range(0, 60, 4)),
    "a remark between the rows": HEAD + rows(at=range(30)) + "\nShutdown,new belt\n" + rows(at=range(30, 60)),
    "blank under a name": "Stamp,lime,flow,lab\n,,Value,Value\n,(%),(t/h),(-)\n" + rows(),
    "blank under a group": ",lime,Strand,\ntime,,flow,lab\n" + rows(),
    "names under a group": "time,Feed,,lab\n,lime,flow,\n" + rows(),
    "a spare field in every row": HEAD + rows("{t},{lime},,{flow},{lab}").replace(",\n", ",NaN\n"),
    "elapsed seconds": "Date\t2024/03/11\nTime\t00:00:00\n***\nX_Value\tlime\tflow\tlab\n"
    + "".join(rows(f"{5400 * i}\t{{lime}}\t{{flow}}\t{{lab}}", [i]) for i in range(60)),
    "elapsed hours": "Printed: 2024-04-01 10:00\nStart: 2024-03-11T01:00+01:00\nTime [h],lime,flow,lab\n"
    + "".join(rows(f"{1.5 * i},{{lime}},{{flow}},{{lab}}", [i]) for i in range(60)),
    "recorder's mark for over range": CLEAN.replace(",,", ",999999999,"),
    "newest first": HEAD + rows(at=range(59, -1, -1)),
    "shuffled": HEAD + rows(at=RANDOM.permutation(60)),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted decimal commas": HEAD + rows('"{t}","{lime}","{flow}","{lab}"').replace(".", ","),
    "spaces before quotes": HEAD + rows('"{t}", "{lime}", "{flow}", "{lab}"'),
    "inch marks": "time,note,lime,flow,lab\n" + rows('{t},2" pipe,{lime},{flow},{lab}'),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without its mark": CLEAN.encode("utf-16-le"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "titles": "Report\nFrom,2024-03-11 00:00\nTo,2024-03-15 00:00\nInterval,90\n\n" + CLEAN,
    "long preamble": "".join(f"# remark {i}\n" for i in range(200)) + CLEAN,
    "footers": CLEAN + "\nAverage,9.0,1000,1.9\nMax,9.9,1200,2.2\nPrinted 2024-03-20 10:00\n",
    "repeated header": HEAD + rows(at=range(30)) + HEAD + rows(at=range(30, 60)),
    "header that changes": HEAD
    + rows(at=range(30))
    + "time,flow,lime,lab\n"
    + rows("{t},{flow},{lime},{lab}", range(30, 60)),
    "short rows": CLEAN.replace(",\n", "\n"),
    "separator after each row": HEAD + rows("{t},{lime},{flow},{lab},"),
    "separators after some rows": HEAD + rows(at=range(40)) + rows("{t},{lime},{flow},{lab},,", range(40, 60)),
    "cut short": CLEAN + "2024-03-15T00:00:00Z,9",
    "rows twice": CLEAN + rows(at=range(50, 60)),
    "column twice": "time,lime,flow,lime,lab\n" + rows("{t},{lime},{flow},{lime},{lab}"),
    "time last": "lime,flow,lab,when\n" + rows("{lime},{flow},{lab},{t}"),
    "time unnamed": ",lime,flow,lab\n" + rows(),
    "date and time": "Date,Time,lime,flow,lab\n" + rows("{m:%d/%m/%Y},{m:%I:%M %p},{lime},{flow},{lab}"),
    "time and date": "Time,lime,Date,flow,lab\n" + rows("{m:%H:%M},{lime},{m:%Y-%m-%d},{flow},{lab}"),
    "date and time as digits": "Date,Time,lime,flow,lab\n" + rows("{m:%Y%m%d},{m:%H%M},{lime},{flow},{lab}"),
    "year, month, day": "Year,Month,Day,Hour,Minute,lime,flow,lab\n" + rows("{m:%Y,%m,%d,%H,%M},{lime},{flow},{lab}"),
    "day, month, year, time": "Plant 2\nlime,Tag,Monat,Jahr,Zeit,flow,lab\n"
    + rows("{lime},{m:%d,%b,%y,%H:%M},{flow},{lab}"),
    "zone in a long heading": '"Date Time, GMT+00:00",lime,flow,lab\n' + rows("{m:%m/%d/%y %H:%M},{lime},{flow},{lab}"),
    "query's start among the units": ",lime,flow,lab\n2024-03-01 00:00,%,m3/h,\n,S|lime,S|flow,S|lab\n" + rows(),
    "query's start before the names": "2024-03-01 00:00,lime,flow,lab\n" + rows(),
    "numbered pairs": f"{ISO[0]},1,,,2,,,3,\n{ISO[-1]},lime,,,flow,,,lab,\n\n"
    + rows(",{t},{lime},,{t},{flow},,{t},{lab}"),
    "two tables side by side": "time,lime,flow,,Sample ID,Sampled,lab\n" + rows("{t},{lime},{flow},,S{i},{t},{lab}"),
    "a list beside a table": "tag,time,value,,time,lab\n"
    + rows("lime,{t},{lime},,{t},{lab}")
    + rows("flow,{t},{flow},,,"),
    "counter, id, text, empty": "n,time,Sample ID,shift,spare,lime,flow,lab\n"
    + rows("{i},{t},7{i}3,A,,{lime},{flow},{lab}"),
    "pandas index": ",time,lime,flow,lab\n" + rows("{i},{t},{lime},{flow},{lab}"),
    "status text": CLEAN.replace(",,", ",I/O Timeout,").replace(",\n", ",No Data\n"),
    "quality beside a tag": "time,lime,lime Quality,flow,lab\n"
    + rows("{t},{lime},Good,{flow},{lab}").replace(",,Good", ",0,Bad"),
    "tags over value and quality": ",lime,,flow,,lab,\nTime,Value,Quality,Value,Quality,Value,Quality\n"
    + rows("{t},{lime},192,{flow},192,{lab},192").replace("Z,,192", "Z,0,0"),
    "pairs": "Date,lime,,Date,flow,,Date,lab\n" + rows("{t},{lime},,{t},{flow},,{t},{lab}"),
    "pairs named over the time": "lime,,flow,,lab,\n" + rows("{t},{lime},{t},{flow},{t},{lab}"),
    "WinCC trend": "lime Time,lime ValueY,flow Time,flow ValueY,lab Time,lab ValueY\n"
    + rows("{t},{lime},{t},{flow},{t},{lab}"),
    "long, words": "[Data]\nTagname,TimeStamp,Value,DataQuality\n" + listed("{tag},{t},{v},{q}", "Good", "Bad"),
    "long, two times": "tag,time,value,ServerTime,quality\n" + listed("{tag},{t},{v},{t},{q}", "Good", "Uncertain"),
    "date of the report": "time,lime,flow,lab,Report date\n" + rows("{t},{lime},{flow},{lab},2024-04-01 10:00"),
    "value and quality suffixes": "time,lime.Value,lime.Quality,flow,lab\n"
    + rows("{t},{lime},192,{flow},{lab}").replace(",,192", ",0,8"),
    "long, IP.21": "NAME,IP_TREND_TIME,IP_TREND_VALUE,IP_TREND_QSTATUS\n" + listed("{tag},{t},{v},{q}", "Good", "Bad"),
    "long, confidence": "Tag,Timestamp,Value,Confidence\n" + listed("{tag},{t},{v},{q}", 100, 0),
    "long, typed by hand": "tag,time,value\n"
    + "".join(f"{tag}{' ' * (t == ISO[8])},{t},{v}\n" for t, tag, v in ENTRIES),
    "long, flags": "Tagname,Time,Value,Status\n" + listed("{tag},{t},{v},{q}", "", "E"),
    "long, quality by its codes": "kiedy,co,ile,jakosc\n" + listed("{t},{tag},{v},{q}", 192, 0),
    "logger's mark for no value": CLEAN.replace(",,", ",-9999,"),
    "clock not set": CLEAN + "1970-01-01T00:00:00Z,1,1,1\n",
    "time as a number too": "time,serial,lime,flow,lab\n"
    + "".join(rows(f"{{t}},{45362 + i / 16},{{lime}},{{flow}},{{lab}}", [i]) for i in range(60)),
    "looks compressed": "x^,time,lime,flow,lab\n" + rows("a,{t},{lime},{flow},{lab}"),
    "long, OPC DA": "tag,time,value,quality\n" + listed("{tag},{t},{v},{q}", 192, 24),
    "long, OPC UA": "tag,time,value,StatusCode\n" + listed("{tag},{t},{v},{q}", 0, "0x80310000"),
    "long, zero is good": "DateTime,TagName,Value,Quality\n" + listed("{t},{tag},{v},{q}", 0, 1),
    "long, WinCC": "VarName;TimeString;VarValue;Validity\n"
    + listed("{tag};{t};{v};{q}", 1, 0)
    + "$RT_OFF$;2024-03-12 10:12:41;0;2\n$RT_COUNT$;135;;;\n",
    "long, Ignition": "tagpath,intvalue,floatvalue,dataintegrity,t_stamp\n"
    + "".join(f"{tag},,{v or 0},{192 if v else 500},{TIMES[ISO.index(t)]}\n" for t, tag, v in ENTRIES),
    "long, unknown headings": "kiedy,co,ile\n" + "".join(f"{t},{tag},{v or 'brak'}\n" for t, tag, v in ENTRIES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_record(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("form", FORMS)
def test_listing_needs_no_target(read, form):
    assert list(read(FORMS[form], labs=()).series) == list(VALUES)


@pytest.mark.parametrize(
    "header",
    [
        ",lime,flow,lab\n,Lime in mix,Gas flow,Basicity\n,%,m3/h,\n",
        "Description,Lime in mix,Gas flow,Basicity\nTag,lime,flow,lab\nUnit,%,m3/h,\n",
        "Plant 2\n\n,lime,flow,lab\n,Lime in mix,Gas flow,Basicity\nTimestamp,[%],[m3/h],[-]\n",
    ],
)
@pytest.mark.parametrize("labs", [["lab"], []])
def test_units_and_descriptions(read, header, labs):
    record = read(header + rows(), labs=labs)
    assert_clean(record)
    assert (record.series["flow"].unit, record.series["flow"].description) == ("m3/h", "Gas flow")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", "时间,石灰,流量,碱度"),
        ("utf-16", "时间,石灰,流量,碱度"),
        ("cp1251", "Время,Известь,Расход,Основность"),
        ("cp1252", "Zeit,Kalk,Größe,Basizität"),
        ("cp1252", "Heure,Débit m³/h,Première zone °C,Humidité"),
        ("cp1250", "Czas,Przepływ,Ciśnienie,Wilgotność"),
        ("gb18030", "时间,料层厚度,机速,烧结矿碱度"),
        ("cp932", "時刻,石灰,ライン速度,塩基度"),
    ],
)
def test_names_in_any_script(read, encoding, names):
    _, *tags = names.split(",")
    assert list(read(f"{names}\n{rows()}".encode(encoding), labs=tags[-1:]).series) == tags


@pytest.mark.parametrize("name", ["Baë Bédô-Viçdîlä", "岛羚撤琳", "Vifu 👩‍🔬 ✅", "℃ ㎡ №", "TiO₂"])
def test_utf8_is_never_taken_for_a_code_page(read, name):
    assert name in read(FORMS["long, OPC DA"].replace("lime", name)).series


def test_a_name_far_down_a_long_file_shows_the_encoding(read):
    text = "tag,time,value\n" + rows("lime,{t},{flow}") * 200 + rows("Humidité,{t},{flow}")
    assert "Humidité" in read(text, labs=[]).series


def test_a_stated_encoding(read):
    text = CLEAN.replace("lab", "Größe").encode("cp850")
    with pytest.raises(UserError, match="--encoding"):
        read(text, labs=["Größe"])
    assert "Größe" in read(text, labs=["Größe"], encoding="cp850").series
    for wrong in ("utf-8", "no-such-thing", "hex"):
        with pytest.raises(UserError, match=f"is not {wrong} text"):
            read(text, encoding=wrong)


def test_files_that_continue_overlap_or_stand_side_by_side(read):
    assert_clean(read(HEAD + rows(at=range(25, 60)), HEAD + rows(at=range(40))))
    labs = "time,lab\n" + rows("{t},{lab}", range(0, 60, 4))
    assert_clean(read("time,lime\n" + rows("{t},{lime}"), labs, "time,flow\n" + rows("{t},{flow}")))


def test_a_file_for_each_tag(read, tmp_path):
    for name in VALUES:
        (tmp_path / f"{name}.txt").write_text("Timestamp,Value\n" + rows("{t},{" + name + "}"))
    assert_clean(read(*(tmp_path / f"{name}.txt" for name in VALUES)))


def test_two_tags_under_one_name_are_not_mixed(read):
    with pytest.raises(UserError, match=r"file0.csv and .*file1.csv: lime has two different values"):
        read(CLEAN, "time,lime\n" + rows("{t},{flow}"))
    twins = "time,x,x,lab\n" + rows()
    assert read(twins).series["x #2"].values.tolist() == VALUES["flow"].tolist()
    with pytest.raises(UserError, match="nearest are 'x #1', 'x #2'"):
        read(twins, labs=["x"])


def test_lines_in_one_table_are_kept_apart(read):
    text = "time,line,x,lab\n" + rows("{t},A,{lime},{lab}\n{t},B,{flow},")
    assert read(text, labs=["A/lab"]).series["B/x"].values.tolist() == VALUES["flow"].tolist()
    text = "time,device,tag,value\n" + rows("{t},1,x,{lime}\n{t},2,x,{flow}")
    assert read(text, labs=[]).series["2/x"].values.tolist() == VALUES["flow"].tolist()


INFLUX = "#group,false,false,true,false,false,true,true,true\n,result,table,_start,_time,_value,_field,_measurement,k\n"
SPLIT = {
    "InfluxDB, at different times": INFLUX
    + rows(",,0,2024-03-01T00:00:00Z,{t},{lime},x,kiln,A", range(1, 60, 2))
    + rows(",,1,2024-03-01T00:00:00Z,{t},{flow},x,kiln,B", range(0, 60, 2)),
    "unknown headings": "kiedy,gdzie,co,ile\n" + rows("{t},A,x,{lime}\n{t},A,y,1.5\n{t},B,x,{flow}\n{t},B,y,2.5"),
    "InfluxDB, pivoted": ",result,_time,line,x,z\n" + rows(",_result,{t},A,{lime},{i}\n,_result,{t},B,{flow},{i}"),
    "side by side": "Location,time,x,,Location,time,x\n" + rows("A,{t},{lime},,B,{t},{flow}"),
}


@pytest.mark.parametrize("form", SPLIT)
def test_every_column_that_names_a_series_splits_it(read, form):
    series = read(SPLIT[form], labs=["B/x"]).series["B/x"]
    assert len(series.times) >= 30
    assert series.values.tolist() == VALUES["flow"][TIMES.searchsorted(series.times)].tolist()


def test_a_series_named_by_two_columns_and_its_tag(read):
    lines = [f"{{t}},{site},{line},x,{value}" for site, line, value in ("N11", "N22", "S13", "S24")]
    record = read("time,works,train,tag,value\n" + rows("\n".join(lines).replace(",1,x", ",A,x")), labs=[])
    assert {name: s.values[0] for name, s in record.series.items()} == {"N/A/x": 1, "N/2/x": 2, "S/A/x": 3, "S/2/x": 4}


@pytest.mark.parametrize("form", [*SPLIT, "plain", "counter, id, text, empty", "long, words", "numbered pairs"])
def test_a_name_that_an_error_suggests_works(read, form):
    text = (FORMS | SPLIT)[form]
    with pytest.raises(UserError, match="the nearest are '") as refusal:
        read(text, labs=["nothing"])
    for name in re.findall("'([^']+)'", str(refusal.value).partition("nearest")[2]):
        assert len(read(text, labs=[name]).series[name].times)


def test_names_that_do_not_line_up_are_refused(read):
    with pytest.raises(UserError, match=r"do not line up .* 'lime' stands above times"):
        read("Date and time,lime,lab,\n" + rows("{m:%Y-%m-%d},{m:%H:%M},{lime},{flow}"))


def test_a_stated_header_row(read, workbook):
    text = "time,TI1,FI2,AI3\n,lime,flow,lab\n" + rows()
    assert list(read(text, labs=[]).series) == ["TI1", "FI2", "AI3"]
    assert_clean(read(text, labs=[], header_row=2))
    assert_clean(read(text, CLEAN, labs=[], header_row=2))  # one option serves all files, and this has values there
    for row in (2, 500):
        with pytest.raises(UserError, match=f"row {row} holds no names"):
            read(CLEAN, header_row=row)
    book = workbook(Data=[[], ["time", "TI1", "FI2", "AI3"], [None, *VALUES], *sheet(*VALUES)[1:]])
    assert_clean(read(book, labs=[], header_row=3))


def test_a_stated_header_row_holds_below_other_dated_rows(read):
    other = "time,a,b,lab\n" + rows("{t},1,2,3.{i}") + rows("{t},1,2,4.{i}")
    assert_clean(read(other + CLEAN, header_row=122))


GROUPS = 'no,time,Feed,,Product,,TI1\n,,"water,%",ash,"water,%",size,Kiln\n'


@pytest.mark.parametrize("lab", ["Product/water,%", "Product/water", "Product/size", "size", "TI1"])
def test_merged_headings_name_their_columns(read, lab):
    record = read(GROUPS + rows("{i},{t},1.{i},2.{i},3.{i},4.{i},5.{i}"), labs=[lab])
    firsts = {name: series.values[0] for name, series in record.series.items()}
    assert firsts[lab] == (3 if "water" in lab else 4 if "size" in lab else 5)
    assert (firsts["Feed/water,%"], firsts["ash"], firsts["TI1"], len(firsts)) == (1, 2, 5, 5)


def test_files_that_continue_under_other_titles_are_one_record(read):
    assert_clean(
        read("Report,Week 11,,\n" + HEAD + rows(at=range(30)), "Report,Week 12,,\n" + HEAD + rows(at=range(30, 60)))
    )


def test_a_groups_heading_is_no_column(read):
    with pytest.raises(UserError, match="nearest are 'Product/water,%'"):
        read(GROUPS + rows("{i},{t},1.{i},2.{i},3.{i},4.{i},5.{i}"), labs=["Product"])


@pytest.mark.parametrize("point", ["Sample point", "remark"])
def test_sheets_for_different_sample_points_are_kept_apart(read, workbook, point):
    def report(place, more, first):
        times = [moment.replace(tzinfo=None) for moment in MOMENTS[::8]]
        cells = [[41 + 16 * i, time, place, first + i / 10, i % 3 + 0.5] for i, time in enumerate(times)]
        return [["试样编号", "Sampled", point, "water", more], *cells]

    book = workbook(
        Feed=report("Feed", "size", 19), Product=report("Product", "lab", 11), Process=sheet("lime", "flow")
    )
    series = read(book).series
    assert set(series) == {"Feed/water", "size", "Product/water", "lime", "flow", "lab"}
    assert (series["Feed/water"].values[0], series["Product/water"].values[0]) == (19, 11)
    for record in (read(book, labs=["water"], sheet="Product"), read(book, labs=["Product/water"])):
        assert {"lime", "flow"} <= set(record.series)
        assert list(record.series.values())[-1].values[:2].tolist() == [11, 11.1]


def test_elapsed_time_runs_on_through_a_clock_change(read):
    text = "Start,2024-03-31 01:30\nElapsed (min),lab\n0,1.5\n60,2.5\n120,3.5\n"
    assert np.diff(read(text, timezone="Europe/Berlin").rows).tolist() == [HOUR, HOUR]
    with pytest.raises(UserError, match="only the elapsed time in Elapsed"):
        read(text.partition("\n")[2])
    with pytest.raises(UserError, match="give its unit"):
        read(text.replace(" (min)", ""))


def test_stated_tag_and_value_columns(read):
    text = "kiedy,co,surowe,ile\n" + "".join(f"{t},{n},{len(v)}.{i},{v}\n" for i, (t, n, v) in enumerate(ENTRIES))
    with pytest.raises(UserError, match=r"no column or tag 'lab'.*--tag-column or --value-column"):
        read(text)
    assert_clean(read(text, tag_column="co", value_column="ile"))
    with pytest.raises(UserError, match="--value-column 'ille' is no column of values; those are ile"):
        read(text, value_column="ille")


def test_a_name_is_found_without_its_unit_or_remark(read):
    text = CLEAN.replace("lab", '"lab, °C (logger 42, sensor 7, left side)"')
    assert [read(text, labs=[name]).series[name].unit for name in ("lab", "lab, °C")] == ["°C", "°C"]


def test_heats_without_times_keep_their_order(read):
    text = "Melt shop\nheat,lime,lab\n,t,%\n" + rows("450{i:02},{flow},{lab}") + "Total,61000.5,\n"
    record = read(text, labels=["heat"], by_heat=True)
    assert record.time_source == "row-order"
    assert record.series["lime"].values.tolist() == VALUES["flow"].tolist()
    assert record.series["heat"].labels == [f"450{i:02}" for i in range(60)]
    assert record.series["lab"].times.tolist() == record.rows[::4].tolist()
    with pytest.raises(UserError, match="no time column"):
        read(text, labels=["heat"])
    with pytest.raises(UserError, match="cannot be matched with other files"):
        read(text, CLEAN, labels=["heat"], by_heat=True)
    with pytest.raises(UserError, match="needs times"):
        require_true_times(record)


def test_rows_with_only_their_date_are_not_folded_into_one(read):
    with pytest.raises(UserError, match="give each row its full time"):
        read(HEAD + rows("{m:%Y-%m-%d},{lime},{flow},{lab}"))


def test_a_pair_without_its_times_does_not_borrow_the_last_ones(read):
    with pytest.raises(UserError, match="lab has no times beside it"):
        read("Date,lime,,Date,flow,,Date,lab\n" + rows("{t},{lime},,{t},{flow},,,{lab}"))


def test_the_last_good_value_for_a_time_is_used(read):
    record = read(CLEAN + f"{ISO[3]},7.77,Bad,\n")
    assert (record.series["lime"].values[3], record.series["flow"].values[3]) == (7.77, VALUES["flow"][3])
    assert any("lime has different values" in note for note in record.notes)


@pytest.mark.parametrize("row", [4, 5])
def test_a_row_shifted_by_a_stray_comma_is_left_out(read, row):
    record = read(CLEAN.replace(rows(at=[row]), rows(at=[row]).replace(".", ",", 1)))
    assert record.rows.tolist() == np.delete(TIMES, row).tolist()
    assert any(f"line {row + 2}" in note for note in record.notes)


def test_empty_is_absent_and_bad_is_nan(read):
    record = read(CLEAN.replace(f",{CELLS['flow'][1]},", ",inf,").replace(f",{CELLS['flow'][2]},", ",Shutdown,"))
    assert len(record.series["lime"].times) == 59
    assert np.isnan(record.series["flow"].values).nonzero()[0].tolist() == [1, 2]
    assert record.series["flow"].times is record.rows
    assert record.notes == ["Cells with status text or bad quality, not used: 2 in flow."]


def test_choosing_columns(read):
    assert list(read(CLEAN, inputs=["flow", "lime"]).series) == ["flow", "lime", "lab"]
    assert list(read(CLEAN, exclude=["lime"]).series) == ["flow", "lab"]
    assert read(CLEAN, inputs=[]).rows.tolist() == TIMES[::4].tolist()
    assert read(CLEAN.replace("lab", "Lab [%]")).series["lab"].unit == "%"
    for option in ("labs", "inputs", "exclude", "labels"):
        with pytest.raises(UserError, match="no column or tag 'flwo'; the nearest are 'flow'"):
            read(CLEAN, **{option: ["flwo"]})


def test_process_counters_stay_inputs(read):
    lines = [f"{t},{900 + i},{i % 25},{i + 1},{i % 7}.5" for i, t in enumerate(ISO)]
    record = read("time,lining_age,blows,k,lab\n" + "\n".join(lines))
    assert list(record.series) == ["lining_age", "blows", "lab"]
    assert record.notes == ["Left out k: only counts the rows."]


def test_a_machines_status_is_not_a_quality(read):
    record = read("time,lime,status,stream,lab\n" + rows("{t},{lime},1,{flow},{lab}").replace(",1,", ",0,", 9))
    assert list(record.series) == ["lime", "status", "stream", "lab"]
    assert len(record.series["lab"].times) == 15


def test_a_slip_in_a_long_name_is_the_same_tag(read):
    text = "component,time,result\n" + rows("basicity,{t},{flow}\nCO,{t},{flow}")
    record = read(text.replace("basicity", "Basicity.", 1).replace("CO", "Co", 1), labs=[])
    assert {name: len(series.times) for name, series in record.series.items()} == {"basicity": 60, "Co": 1, "CO": 59}


def test_labels(read):
    record = read("time,heat,grade,lab\n" + rows("{t},24{i}.0,S{i},{lab}"), labels=["heat", "grade"])
    assert record.series["heat"].labels[:2] == ["240", "241"]
    assert record.series["heat"].values[:2].tolist() == [240, 241]
    assert record.series["grade"].labels[:2] == ["S0", "S1"]
    assert np.isnan(record.series["grade"].values).all()
    assert record.rows.tolist() == TIMES.tolist()


def sheet(*names, at=range(60)):
    cells = [[None if np.isnan(VALUES[name][i]) else VALUES[name][i] for name in names] for i in at]
    return [["time", *names], *([MOMENTS[i].replace(tzinfo=None), *row] for i, row in zip(at, cells, strict=True))]


def test_the_sheet_that_holds_the_target(read, workbook):
    record = read(workbook(Notes=[["lab", "means basicity"]], Other=sheet("flow"), Data=sheet(*VALUES), Blank=[]))
    assert_clean(record)
    assert "Used sheet Data, and not Notes, Other, Blank" in record.notes[0]


def test_sheets_that_belong_together(read, workbook):
    assert_clean(read(workbook(Process=sheet("lime", "flow"), Lab=sheet("lab", at=range(0, 60, 4)))))
    assert_clean(read(workbook(One=sheet(*VALUES, at=range(30)), Two=sheet(*VALUES, at=range(30, 60)))))


def test_another_result_does_not_make_a_lab_sheet_the_process_data(read, workbook):
    labs = [[*row, None, row[0] + timedelta(minutes=20), 8.5] for row in sheet("lab", at=range(0, 60, 4))[1:]]
    assert_clean(read(workbook(Online=sheet("lime", "flow"), Lab=[["time", "lab", None, "time", "ash"], *labs])))


def test_overlapping_sheets_need_the_option(read, workbook):
    book = workbook(One=sheet("lab"), Two=sheet(*VALUES))
    with pytest.raises(UserError, match="--sheet"):
        read(book)
    assert_clean(read(book, sheet="Two"))
    with pytest.raises(UserError, match="the sheets are One, Two"):
        read(book, sheet="Three")


def test_workbook_cells_keep_their_value(read, workbook):
    cells = [[m.date(), m.time(), 1.23456789e-7, "<0,05" if i else 1.234] for i, m in enumerate(MOMENTS)]
    record = read(workbook(Data=[["Date", "Time", "leak", "lab"], *cells]), labs=[])
    assert record.rows.tolist() == TIMES.tolist()
    assert record.series["leak"].values[0] == 1.23456789e-7
    assert record.series["lab"].values[:2].tolist() == [1.234, 0.05]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_parquet(read, tmp_path, zone):
    times = pl.Series(MOMENTS)
    times = times.dt.convert_time_zone(zone) if zone else times.dt.replace_time_zone(None)
    table = pl.DataFrame({"time": times, **VALUES, "extra": [[1]] * 60})
    table.write_parquet(tmp_path / "a.parquet")
    assert_clean(read(table))
    assert_clean(read(tmp_path / "a.parquet"))


def test_a_written_record_reads_back(read, tmp_path):
    write_record(read(FORMS["long, OPC DA"]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == CLEAN


def test_tags_at_different_rates(read):
    record = read(
        "tag,time,value\n"
        + rows("a,{t},{flow}", range(0, 60, 2))
        + rows("b,{t},{flow}", range(0, 60, 3))
        + "lab,2024-03-11T01:00Z,2\n"
    )
    assert record.rows.tolist() == [time for i, time in enumerate(TIMES) if i % 2 == 0 or i % 3 == 0]
    assert record.series["lab"].times.tolist() == [TIMES[0] + HOUR]


@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([text for text in FORMS.values() if isinstance(text, str)]), st.data())
def test_a_damaged_file_gives_a_sound_record_or_a_message(read, text, data):
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, 150) | st.integers(0, len(text)))
        cut = data.draw(st.sampled_from([0, 1, 9, 40, 10**6]))
        text = text[:at] + data.draw(st.text(',;"\n\t .-:09aé', max_size=3)) + text[at + cut :]
    try:
        record = read(text)
    except UserError as error:
        assert "file0.csv" in str(error)
    else:
        assert (np.diff(record.rows) > 0).all()
        assert np.isfinite(record.series["lab"].values).all()
        assert all(len(s.times) == len(s.values) and (np.diff(s.times) > 0).all() for s in record.series.values())


def test_tables_side_by_side_are_told_apart_by_their_titles(read):
    record = read("Feed,,,Product,\ntime,x,,time,x\n" + rows("{t},{lime},,{t},{flow}"), labs=["Product/x"])
    assert record.series["Product/x"].values.tolist() == VALUES["flow"].tolist()


def test_files_may_hold_only_some_of_the_names(tmp_path):
    (path := tmp_path / "a.csv").write_text(CLEAN)
    assert list(read_record([path], ["lab", "feo"], inputs=["x"], labels=["heat"], partial=True).series) == ["lab"]
    assert list(read_record([path], ["feo"], inputs=["Lime", "x"], partial=True).series) == ["Lime"]
    with pytest.raises(UserError, match="no column or tag 'limes'; the nearest are 'lime'"):
        read_record([path], ["feo"], inputs=["limes"], partial=True)
