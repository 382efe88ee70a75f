"""Every payload shape, and everything that is not one."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.adapters.base import wall_time
from tagcast.adapters.mqtt.shapes import DECODERS
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.wording import describe
from tests.support.mqtt import sample_reader

T = 1_700_000_000_250
ISO = "2023-11-14T22:13:20.25Z"
GOOD, BAD = "The operation succeeded. StatusGood (0x0)", "Good grief, a sensor failure (0x808C0000)"


def ua(field, **header):
    return {"MessageType": "ua-data", "Messages": [{"DataSetWriterId": 4, "Payload": {"TI": field}} | header]}


@pytest.mark.parametrize(
    ("shape", "payload", "expected"),
    [
        ("value", b"71.4", [(None, 71.4)]),
        ("value", b"\xef\xbb\xbf -7e1\r\n", [(None, -70)]),
        ("value", b"true", [(None, 1)]),
        ("value", b"H-204", [(None, "H-204")]),
        ("value", b"24E101", [(None, "24E101")]),
        ("value", b"00417", [(None, "00417")]),
        ("value", b"71,4", [(None, "71,4")]),
        *[("value", word, [(None, None)]) for word in (b"NaN", b"-Infinity", b"1e999", b"null", b"")],
        ("value", {"value": 10**400}, [(None, None)]),
        ("value", {"value": math.inf, "time": ISO}, [(T, None)]),
        ("value", {"value": "71.4", "time": T}, [(T, 71.4)]),
        ("value", {"value": 1, "time": "2023-11-14T23:13:20.25+01:00"}, [(T, 1)]),
        ("value", {"value": 1, "quality": "Bad"}, [(None, None)]),
        ("value", {"value": 1, "quality": 192}, [(None, 1)]),
        *[("value", {"value": 1, "quality": good}, [(None, 1)]) for good in ("192", 192.0, 216, "0xC0", "OK")],
        *[("value", {"value": 1, "quality": bad}, [(None, None)]) for bad in (0, "0x0", "0x18", 64, "1920", None)],
        ("flat", {"TI": 71.4, "FI": 12}, [(None, 71.4)]),
        ("flat", {"TI": 71.4, "time": ISO}, [(T, 71.4)]),
        ("flat", {"FI": 12}, []),
        ("thingsboard", {"ts": T, "values": {"TI": 71.4}}, [(T, 71.4)]),
        ("thingsboard", [{"ts": T + n, "values": {"TI": n}} for n in (1, 2)], [(T + 1, 1), (T + 2, 2)]),
        (
            "kepware",
            {"timestamp": T + 9, "values": [{"id": "TI", "v": 7, "q": q, "t": T + q} for q in (False, True)]},
            [(T, None), (T + 1, 7)],
        ),
        ("umh", {"timestamp_ms": T, "value": 71.4}, [(T, 71.4)]),
        ("umh", {"timestamp_ms": T, "TI": 71.4, "FI": 12}, [(T, 71.4)]),
        ("telegraf", {"name": "x", "timestamp": T // 1000, "fields": {"TI": 7, "Quality": GOOD}}, [(T - 250, 7)]),
        ("telegraf", {"metrics": [{"fields": {"TI": 7, "Quality": "OK (0x0)"}}]}, [(None, 7)]),
        ("telegraf", {"fields": {"TI": 7, "Quality": BAD}}, [(None, None)]),
        *[("telegraf", {"fields": {"TI": 7, "Quality": code}}, [(None, 7)]) for code in ("0xC0", "0x480", "0x0")],
        *[("telegraf", {"fields": {"TI": 7, "Quality": c}}, [(None, None)]) for c in ("0x40000400", "0x808C0100", 0)],
        ("telegraf", {"fields": {"TI": 7}, "tags": {"Quality": "0x480"}}, [(None, 7)]),
        ("telegraf", b"71.4", [(None, 71.4)]),
        ("opcua", ua({"Value": 71.4, "SourceTimestamp": "2023-11-14T22:13:20.2500001Z"}), [(T, 71.4)]),
        ("opcua", ua(71.4, Timestamp=ISO), [(T, 71.4)]),
        ("opcua", ua(71.4, Status=0x80000000), [(None, None)]),
        ("opcua", ua({"Value": {"Type": 11, "Body": 71.4}}), [(None, 71.4)]),
        ("opcua", ua({"UaType": 8, "Value": "-12"}), [(None, -12)]),
        ("opcua", ua({"Value": "NaN"}), [(None, None)]),
        ("opcua", ua({"Value": 1, "Status": {"Code": 2156658688, "Symbol": "BadSensorFailure"}}), [(None, None)]),
        ("opcua", ua({"Value": 1, "StatusCode": 0x40000000}), [(None, None)]),
        ("opcua", ua({"Value": 1, "Status": 0x480}), [(None, 1)]),
        ("opcua", ua({"Value": 1, "Status": "0x480"}), [(None, 1)]),
        ("opcua", [{"Payload": {"TI": 1}}, {"TI": {"Value": 2}}], [(None, 1), (None, 2)]),
        ("opcua", {"Messages": [{"DataSetWriterId": 4, "MessageType": "ua-keepalive"}]}, []),
        ("opcua", ua(1) | {"MessageType": "ua-metadata"}, []),
    ],
)
def test_shapes(shape, payload, expected):
    read, health = sample_reader({"TI": {}}, payload=shape)
    assert [(sample.time, sample.value) for sample in read(payload)] == expected
    assert health.counts["malformed"] == health.counts["bad_stamps"] == 0


def test_tags_share_a_topic_by_field_and_by_path():
    tags = {"a": {"field": "kiln.TI"}, "b": {"path": 'data[-1]["x.y"].v', "time_path": "meta.at"}}
    read, _ = sample_reader(tags, time_unit="us")
    message = {"kiln": {"TI": 1}, "data": [0, {"x.y": {"v": 2}}], "meta": {"at": T * 1000}}
    assert read(message) == [Sample("a", None, 1), Sample("b", T, 2)]


def test_a_path_respects_the_quality_beside_its_value():
    read, _ = sample_reader({"a": {"path": "r.v"}})
    assert read({"r": {"v": 2, "q": False}}) == [Sample("a", None, None)]


def test_a_path_into_telegraf_fields_respects_their_quality():
    read, _ = sample_reader({"a": {"path": "fields.TI"}})
    assert [read({"fields": {"TI": 2, "Quality": quality}})[0].value for quality in (GOOD, BAD)] == [2, None]


@pytest.mark.parametrize("stamp", [{}, {"time": "1970-01-01T00:00:00Z"}])
def test_the_bad_quality_of_a_lab_has_a_stamp_so_that_it_is_no_lost_link(stamp):
    read, _ = sample_reader({"lab": {}}, wiring={"stamped": frozenset(["lab"])})
    (sample,) = read({"value": 1, "quality": "Bad"} | stamp)
    assert (sample.time, sample.value) == (pytest.approx(wall_time(), abs=30_000), None)


def test_a_nameless_value_goes_to_no_named_tag():
    read, _ = sample_reader({"TI": {}, "FI": {}}, payload="umh")
    assert read({"timestamp_ms": T, "value": 5}) == []


@pytest.mark.parametrize(("heat", "text"), [("H7", "H7"), (204, "204"), (204.0, "204"), ("007", "007"), (None, None)])
def test_a_lab_names_its_heat(heat, text):
    read, _ = sample_reader({"lab": {}})
    assert read({"value": 1, "heat": heat}) == [Sample("lab", None, 1, "live", text)]


def test_two_instruments_with_one_field_name_are_not_mixed():
    read, health = sample_reader({"mixed": {"field": "t"}, "two": {"field": "t@kiln,n=2"}}, payload="telegraf")
    one, two = ({"name": "kiln", "tags": {"n": str(n), "host": "pc"}, "fields": {"t": n}} for n in (1, 2))
    assert read(one) == [Sample("mixed", None, 1)]
    assert read(two) == [Sample("mixed", None, None), Sample("two", None, 2)]
    assert read(one) == []
    assert "t@kiln,n=1 or t@kiln,n=2" in describe(health.problems["mixed"])


@pytest.mark.parametrize(
    ("payload", "count", "cause"),
    [
        (b'{"value": 1', "malformed", "not valid JSON"),
        (b"\xff\xfe1", "malformed", "UTF-8"),
        pytest.param(b"1" * (2**20 + 1), "malformed", "1 MiB", id="large"),
        pytest.param(b"[" * 100_000, "malformed", "nested", id="deep"),
        (b"x" * 300, "malformed", "256 characters"),
        ({"value": [1]}, "malformed", "path"),
        ({"TI": 1}, "malformed", 'no "value"'),
        ({"value": 1, "time": T // 1000}, "bad_stamps", "time_unit"),
        ({"value": 1, "time": T * 1000}, "bad_stamps", "time_unit"),
        ({"value": 1, "time": math.nan}, "bad_stamps", "no likely date"),
        ({"value": 1, "time": "03/04/2024 10:00"}, "bad_stamps", "is not like"),
        ({"value": 1, "time": "2024-03-11T00:00:00"}, "bad_stamps", "set timezone"),
        ({"value": 1, "time": "2199-01-01T00:00:00Z"}, "bad_stamps", "far from now"),
        ({"value": 1, "time": "1970-01-01T00:00:09Z"}, "bad_stamps", "far from now"),
    ],
)
def test_what_cannot_be_used_is_counted_and_named_until_it_is_mended(payload, count, cause):
    read, health = sample_reader({"TI": {}})
    assert read(payload) == []
    assert health.counts[count] == 1
    assert cause in describe(health.problems["TI"])
    assert read(b"1") == [Sample("TI", None, 1)]
    assert health.problems == {}


def test_local_stamps_need_a_zone_and_one_meaning():
    read, health = sample_reader({"a": {}}, timezone="Europe/Berlin")
    assert read({"value": 1, "time": "2023-11-14 23:13:20.25"}) == [Sample("a", T, 1)]
    assert read({"value": 1, "time": "2023-10-29 02:30:00"}) == []
    assert "clock change" in describe(health.problems["a"])


def test_a_labs_local_stamp_names_its_sample_whatever_the_zone():
    def read_in(zone, stamp):
        read, _ = sample_reader({"y": {}}, timezone=zone, wiring={"stamped": frozenset("y")})
        (sample,) = read({"value": 1, "time": stamp})
        return sample.time, sample.stamp

    assert read_in("UTC", "2023-11-14 22:13:20.25") == (T, T)
    assert read_in("Europe/Berlin", "2023-11-14 22:13:20.25") == (T - 3_600_000, T)
    assert read_in("Europe/Berlin", "2023-11-14T22:13:20.25Z") == read_in("Europe/Berlin", T) == (T, None)


def test_a_mistyped_field_or_path_is_named():
    read, health = sample_reader({"a": {"field": "T1101"}, "b": {"path": "TI101[0]"}})
    assert read({"TI101": "abc"}) == []
    assert "'TI101'" in describe(health.problems["a"])
    assert "check path" in describe(health.problems["b"])
    with pytest.raises(UserError, match=r"tags\.a: expected a path"):
        sample_reader({"a": {"path": "data[x"}})


def test_skew_comes_from_inputs_under_the_wall_clock():
    def skew(**wiring):
        read, health = sample_reader({"a": {}}, wiring=wiring)
        assert read({"value": 1, "time": wall_time() + 600_000})
        return health.skew

    assert skew() == pytest.approx(600_000, abs=30_000)
    assert skew(stamped=frozenset("a")) is None
    assert skew(data_clock=True) is None


def test_the_data_clock_may_be_far_from_now():
    read, _ = sample_reader({"a": {}}, wiring={"data_clock": True})
    assert read({"value": 1, "time": "2199-01-01T00:00:00Z"})


KEYS = (
    "a v q t id ts value values time heat quality timestamp timestamp_ms fields tags name metrics Quality Value Body "
    "Status Code Symbol Payload Messages MessageType SourceTimestamp Timestamp"
)
STAMPS = st.datetimes().map(str) | st.sampled_from([ISO, T, "0001-01-01T00:00:00+23:00", "²", "ua-data"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | STAMPS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=12,
)


def skeletons(x, y):
    """Arbitrary JSON seldom gets past a decoder's first line, so it is also put inside each real shape."""
    yield from ({"value": x, "time": y, "heat": x}, {"a": x, "ts": y, "timestamp_ms": y}, {"a": [{"v": x, "q": y}]})
    yield from ({"values": [{"id": "a", "v": x, "t": y, "q": y}]}, {"fields": {"a": x, "Quality": y}, "tags": y})
    yield from ({"Payload": {"a": {"Value": x, "Status": y}}}, {"Payload": {"a": x}, "Timestamp": y}, x)


@pytest.mark.parametrize("shape", DECODERS)
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(noise=st.binary(max_size=40), x=DOCUMENTS, y=DOCUMENTS)
def test_no_payload_raises_or_yields_an_unusable_sample(shape, noise, x, y):
    tags = {"a": {}, "b": {"field": "value"}, "c": {"path": "a[0].v"}, "d": {"path": "value", "time_path": "time"}}
    read, _ = sample_reader(tags, payload=shape, timezone="Asia/Tokyo")
    for payload in (noise, b'{"value":' + noise + b"}", *(json.dumps(item).encode() for item in skeletons(x, y))):
        for sample in read(payload):
            assert sample.value is None or type(sample.value) is str or math.isfinite(sample.value)
            assert sample.time is None or (type(sample.time) is int and 0 < sample.time < wall_time() + 10**8)
