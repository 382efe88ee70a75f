import math

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.adapters.opcua.values import RANGES, decode, encode

EDGES = [float(edge) + step for limits in RANGES.values() for edge in limits for step in (-0.6, 0, 0.6)]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.floats() | st.sampled_from(EDGES), st.sampled_from(list(RANGES)))
def test_a_number_crosses_the_wire_within_rounding_or_is_refused(number, kind):
    low, high = RANGES[kind]
    try:
        data = encode(number, kind)
    except ValueError:
        assert not low <= number <= high
        return
    arrived = decode(struct_from_binary(ua.DataValue, Buffer(struct_to_binary(data))))
    assert math.isclose(arrived, number, rel_tol=1e-7, abs_tol=1e-37 if kind.name in ("Float", "Double") else 0.5)
