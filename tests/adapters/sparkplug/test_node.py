"""The host's rules for births, aliases, sequence numbers and deaths, with no broker."""

import gzip
import math
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.adapters.mqtt.health import HealthTracker
from tagcast.adapters.mqtt.validator import StampValidator
from tagcast.adapters.sparkplug.node import RemoteNode
from tagcast.adapters.sparkplug.schema import Payload
from tagcast.adapters.sparkplug.state import read_state
from tagcast.events import Sample
from tagcast.wording import describe
from tests.support.mqtt import wire

T = 1_700_000_000_000
LOST = [Sample("ti", None, None), Sample("fi", None, None)]


def metric(key, value, kind="Double", **more):
    return {"name" if isinstance(key, str) else "alias": key, "value": value, "type": kind} | more


def quality(code):
    return {"Quality": {"type": "Int32", "value": code}}


class Kiln:
    """A node with the metric TI, and a device with the metric FI."""

    def __init__(self, reference=None, **wiring):
        wiring, self._got = wire(**wiring)
        tracker = HealthTracker()
        self.node, self.health, self._reference = (
            RemoteNode("acme/kiln", StampValidator(wiring, tracker), tracker),
            tracker.health,
            reference,
        )
        self.node.wanted = {"": {"TI": ["ti"]}, "pump": {"FI": ["fi"]}}
        self.node.start()

    def taken(self):
        got, self._got[:] = list(self._got), []
        return got

    def raw(self, verb, data, device=""):
        self.node.receive(verb, device, data, 0)
        return self.taken()

    def send(self, verb, seq, *metrics, device="pump"):
        return self.raw(verb, self._reference.encode(*metrics, seq=seq), device if verb[0] == "D" else "")

    def born(self, seq=0):
        first = self.send("NBIRTH", seq, metric("bdSeq", 3, "Int64"), metric("TI", 1, alias=7))
        return first + self.send("DBIRTH", seq + 1, metric("FI", 2, alias=8))


@pytest.fixture
def kiln(reference):
    return Kiln(reference)


@pytest.mark.parametrize(
    ("kind", "sent", "more", "expected"),
    [
        *[(kind, -5, {}, -5) for kind in ("Int8", "Int16", "Int32", "Int64")],
        ("Int16", 65531, {}, -5),
        ("UInt16", 65531, {}, 65531),
        ("UInt32", 4294967291, {}, 4294967291),
        ("Float", 1.5, {}, 1.5),
        ("Double", 0, {}, 0),
        ("Boolean", True, {}, 1),
        ("String", "H-204", {}, "H-204"),
        ("DateTime", T, {}, T),
        ("Double", None, {}, None),
        ("Double", 4, {"properties": quality(192)}, 4),
        ("Double", 4, {"properties": quality(0)}, None),
        ("Double", 4, {"properties": quality(500)}, None),
    ],
)
def test_values_by_name_and_then_by_bare_alias(kiln, reference, kind, sent, more, expected):
    assert kiln.send("NBIRTH", 0, metric("TI", sent, kind, alias=7, **more)) == [Sample("ti", T, expected, "initial")]
    data = Payload.FromString(reference.encode(metric(7, sent, kind, timestamp=T + 5, **more), seq=1))
    data.metrics[0].ClearField("datatype")
    assert kiln.raw("NDATA", data.SerializeToString()) == [Sample("ti", T + 5, expected)]


def test_history_keeps_its_own_time(kiln):
    kiln.born()
    old = metric(7, 5, timestamp=T - 9000, isHistorical=True)
    assert kiln.send("NDATA", 2, old, metric(7, 6, isHistorical=True)) == [Sample("ti", T - 9000, 5, "historical")]
    assert kiln.health.counts["bad_stamps"] == 1


def test_template_members(kiln):
    kiln.node.wanted = {"": {"Motor/amps": ["amps"]}}
    motor = {"templateRef": "M", "isDefinition": False, "metrics": [metric("amps", -3, "Int16")]}
    assert kiln.send("NBIRTH", 0, metric("Motor", motor, "Template", alias=1)) == [Sample("amps", T, -3, "initial")]
    assert kiln.send("NDATA", 1, metric(1, motor, "Template", properties=quality(0))) == [Sample("amps", T, None)]


def test_a_birth_replaces_the_aliases(kiln):
    kiln.born()
    kiln.send("NBIRTH", 0, metric("other", 0, alias=7), metric("TI", 1, alias=9))
    assert kiln.send("NDATA", 1, metric(7, 70), metric(9, 90)) == [Sample("ti", T, 90)]


def test_the_sequence_wraps_counts_other_devices_and_may_be_reordered(kiln):
    kiln.born(253)
    assert kiln.send("DDATA", 255, metric(1, 0), device="unread") == []
    assert kiln.send("NDATA", 1, metric(7, 11)) == []
    assert kiln.send("DDATA", 0, metric(8, 10)) == [Sample("fi", T, 10), Sample("ti", T, 11)]
    assert not kiln.node.wants_rebirth(100)


def test_a_lasting_gap_loses_the_tags_until_a_rebirth_that_is_asked_for_sparingly(kiln):
    kiln.born()
    assert kiln.send("NDATA", 3, metric(7, 5)) == []
    assert not kiln.node.wants_rebirth(1)
    assert [now for now in range(3, 40) if kiln.node.wants_rebirth(now)] == [3, 8, 18, 38]
    assert kiln.taken() == LOST
    assert kiln.send("NDATA", 4, metric(7, 5)) == []
    assert len(kiln.born()) == 2
    assert kiln.health.problems == {}


def test_an_unknown_alias_asks_for_a_rebirth(kiln):
    kiln.born()
    assert kiln.send("NDATA", 2, metric(99, 5)) == []
    assert kiln.node.wants_rebirth(0)


def test_only_the_death_that_matches_the_birth_counts(kiln):
    kiln.born()
    assert kiln.send("NDEATH", None, metric("bdSeq", 2, "Int64")) == []
    assert kiln.send("NDEATH", None, metric("bdSeq", 3, "Int64")) == LOST
    assert "offline" in describe(kiln.health.problems["fi"])


def test_a_death_may_give_its_number_by_alias(kiln):
    kiln.send("NBIRTH", 0, metric("bdSeq", 3, "Int64", alias=1), metric("TI", 1, alias=7))
    assert kiln.send("NDEATH", None, metric(1, 2, "Int64")) == []
    assert kiln.send("NDEATH", None, metric(1, 3, "Int64")) == LOST[:1]


@pytest.mark.parametrize("metrics", [[], [metric(99, 2, "Int64")], [metric("bdSeq", None, "Int64")]])
def test_a_death_with_no_number_that_can_be_read_counts(kiln, metrics):
    kiln.born()
    assert kiln.send("NDEATH", None, *metrics) == LOST


def envelope(body):
    return Payload(uuid=b"SPBV1.0_COMPRESSED", body=body).SerializeToString()


@pytest.mark.parametrize(
    ("pack", "algorithm"), [(zlib.compress, None), (zlib.compress, "DEFLATE"), (gzip.compress, "GZIP")]
)
def test_compressed_payloads(kiln, reference, pack, algorithm):
    def send(verb, seq, *metrics):
        named = [metric("algorithm", algorithm, "String")] if algorithm else []
        body = list(pack(reference.encode(*metrics)))
        return kiln.raw(verb, reference.encode(*named, seq=seq, uuid="SPBV1.0_COMPRESSED", body=body))

    assert send("NBIRTH", 0, metric("bdSeq", 3, "Int64"), metric("TI", 1, alias=7)) == [Sample("ti", T, 1, "initial")]
    assert send("NDATA", 2, metric(7, 3)) == []
    assert send("NDATA", 1, metric(7, 2)) == [Sample("ti", T, 2), Sample("ti", T, 3)]
    assert send("NDEATH", None, metric("bdSeq", 3, "Int64")) == LOST[:1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (zlib.compress(bytes(9 * 2**20)), "larger than the limit of 8 MiB"),
        (zlib.compress(Payload(seq=2).SerializeToString())[:-5], "cut short"),
        (zlib.compress(envelope(zlib.compress(b""))), "twice"),
        (b"junk", "neither DEFLATE nor GZIP"),
    ],
    ids=["large", "short", "twice", "junk"],
)
def test_a_compressed_payload_that_cannot_be_read(kiln, body, cause):
    kiln.born()
    assert kiln.raw("NDATA", envelope(body)) == LOST
    assert cause in describe(kiln.health.problems["ti"])


def test_a_lab_stamped_with_its_birth_is_of_unknown_age_unless_we_never_lost_it(reference):
    def birth(**more):
        (sample,) = kiln.send("NBIRTH", 0, metric("TI", 1, **more))
        return sample.time, sample.kind, sample.late

    kiln = Kiln(reference, stamped=frozenset(["ti"]))
    assert [birth(timestamp=T), birth(timestamp=T)] == [(None, "initial", True), (T, "initial", False)]
    kiln = Kiln(reference, stamped=frozenset(["ti"]))
    assert birth(timestamp=T - 60_000) == (T - 60_000, "initial", False)


def test_a_device_dies_alone(kiln):
    kiln.born()
    assert kiln.send("DDEATH", 2) == LOST[1:]
    assert kiln.send("DDATA", 3, metric(8, 5)) == []
    assert kiln.send("NDATA", 4, metric(7, 5)) == [Sample("ti", T, 5)]


def test_a_rebirth_is_no_outage_unless_a_device_stays_away(kiln):
    assert kiln.born() == kiln.born() == [Sample("ti", T, 1, "initial"), Sample("fi", T, 2, "initial")]
    kiln.send("NBIRTH", 0, metric("bdSeq", 3, "Int64"), metric("TI", 1))
    kiln.node.wants_rebirth(3)
    assert kiln.taken() == LOST[1:]


def test_a_missing_metric_is_named_with_the_nearest(kiln):
    assert kiln.send("NBIRTH", 0, metric("TI1", 1)) == LOST[:1]
    assert "the nearest is 'TI1'" in describe(kiln.health.problems["ti"])


def nested(depth):
    payload = Payload()
    inner = payload.metrics.add()
    for _ in range(depth):
        inner = inner.template_value.metrics.add()
    return payload.SerializeToString()


@pytest.mark.parametrize("data", [b"\xff\xff", bytes(8 * 2**20 + 1), nested(60)], ids=["junk", "large", "deep"])
def test_an_unreadable_message_may_have_held_a_change(kiln, data):
    kiln.born()
    assert kiln.raw("NDATA", data) == LOST
    assert kiln.health.counts["malformed"] == 1


def test_an_unusable_stamp_does_not_leave_the_old_value_in_use(kiln):
    kiln.born()
    assert kiln.send("NDATA", 2, metric(7, 5, timestamp=T // 1000)) == LOST[:1]
    assert "clock" in describe(kiln.health.problems["ti"])


METRICS = st.fixed_dictionaries(
    {},
    optional={
        "name": st.sampled_from([b"TI", b"FI", b"bdSeq", b"\xff"]),
        "alias": st.integers(0, 2),
        "timestamp": st.integers(0, 2**64 - 1) | st.just(T),
        "datatype": st.integers(0, 40),
        "is_historical": st.booleans(),
        "long_value": st.integers(0, 2**64 - 1),
        "double_value": st.floats(),
        "string_value": st.binary(max_size=6),
    },
)
PAYLOADS = st.builds(Payload, metrics=st.lists(METRICS, max_size=3), seq=st.none() | st.integers(0, 3))
VERBS = st.sampled_from(["NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH", "NCMD"])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(VERBS, st.binary(max_size=30) | PAYLOADS.map(Payload.SerializeToString)), max_size=8))
def test_no_messages_raise_or_yield_an_unusable_sample(messages):
    kiln = Kiln()
    kiln.raw("NBIRTH", Payload(metrics=[{"name": b"TI", "alias": 1}]).SerializeToString())
    for verb, data in messages:
        assert read_state(data) is None
        for sample in kiln.raw(verb, data, "pump" if verb[0] == "D" else ""):
            assert sample.value is None or type(sample.value) is str or math.isfinite(sample.value)
            assert sample.time is None or 0 < sample.time < 10**13
