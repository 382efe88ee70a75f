import tomllib
import unicodedata

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tagcast.config.write import toml_duration, toml_line
from tagcast.times import DAY, parse_duration


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text(), st.text(), st.text())
@example('a"\n[b]', "\\\x7f\x9b\u202e\U000e0001", "\r\nc = 1\x1b[2J\u2028")
def test_any_text_comes_back_as_itself_and_shows_no_control_character(key, text, remark):
    line = toml_line(key, {key: [text]}, remark)
    assert tomllib.loads(line) == {key: {key: [text]}}
    assert not {unicodedata.category(sign) for sign in line} & {"Cc", "Zl", "Zp"}
    assert "\u202e" not in line


def test_half_a_character_is_replaced():
    assert tomllib.loads(toml_line("a", "\ud800").encode().decode()) == {"a": "\ufffd"}


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 100 * DAY), st.sampled_from([1, 1000, 60_000]))
def test_durations_are_exact(millis, grain):
    assert parse_duration(toml_duration(millis // grain * grain)) == millis // grain * grain
