import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.config import load_config
from tagcast.config.reference import updated
from tagcast.errors import UserError

PAGE = (Path(__file__).parents[2] / "docs" / "config.md").read_text("utf-8")
SAMPLE = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
# The shortest form that the interface promises.
PLAIN = """
state_dir = "state"
clock = "wall"

[connections.plc]
kind = "opcua"
url = "opc.tcp://127.0.0.1:4840"
security = "none"

[connections.broker]
kind = "mqtt"
url = "mqtt://127.0.0.1:1883"

[tags]
lime_pct = { from = "plc", node = "nsu=urn:plant;s=Sinter.Lime" }
ore_sio2 = { from = "broker", topic = "plant/ore_sio2" }
basicity = { from = "broker", topic = "lab/basicity" }

[sensors.basicity]
lab = "basicity"
lab_stamp = "sampled"
lab_delay = "1h"
inputs = ["lime_pct", "ore_sio2"]
every = "1min"
model = "auto"
publish = [{ to = "broker", topic = "tagcast/basicity" }, { to = "plc", node = "nsu=urn:plant;s=Basicity" }]

[sensors.basicity.advice]
tag = "lime_pct"
target = 1.95
limits = [7.0, 12.0]
max_step = 0.3
gain = [0.1, 0.4]
dead_time = "90min"
publish = [{ to = "broker", topic = "tagcast/basicity/advice" }]
"""
ORE = 'topic = "plant/ore_sio2"'
BROKER = 'url = "mqtt://127.0.0.1:1883"'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("config") / "plant.toml"


def load(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path)


def refusal(path, text):
    with pytest.raises(UserError) as caught:
        load(path, text)
    lines = str(caught.value).split("\n")
    assert all(line.startswith(f"{path}: ") for line in lines)
    return "\n".join(line.removeprefix(f"{path}: ") for line in lines)


def test_the_plain_form_loads(path):
    plant = load(path, PLAIN)
    sensor = plant.sensors["basicity"]
    assert (sensor.every, sensor.lab_delay, sensor.advice.dead_time) == (60_000, 3_600_000, 5_400_000)
    assert sensor.advice.gain == (0.1, 0.4)
    assert plant.state_dir == path.parent / "state"


def test_the_documented_sample_loads(path):
    assert load(path, SAMPLE).process_tags("basicity") == ["lime_pct", "speed", "CaO %", "ore_sio2"]


def test_the_reference_is_in_step_with_the_models():
    assert updated(PAGE) == PAGE, "run: python -m tagcast.config.reference"


def test_every_key_is_described_and_every_link_lands():
    rows = re.findall(r"^\| `\w+` \|.*", updated(""), re.MULTILINE)
    assert len(rows) > 100
    assert [row for row in rows if row.endswith("|  |")] == []
    titles = {re.sub("[`.]", "", title).lower().replace(" ", "-") for title in re.findall("### (.*)", PAGE)}
    assert set(re.findall(r"\]\(#(.*?)\)", PAGE)) == titles - {"top-level"}


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("0.3", '"0.3"'),
        PLAIN.replace('"1h"', '"60 min"'),
    ],
    ids=["bom", "crlf", "cr", "quoted number", "spaced duration"],
)
def test_other_ways_of_saving_give_the_same_plant(path, saved):
    assert load(path, saved) == load(path, PLAIN)


@pytest.mark.parametrize(
    ("right", "wrong", "key", "expected"),
    [
        ("every =", "evry =", "sensors.basicity.evry", "unknown key; did you mean 'every'?"),
        ("security =", "securty =", "connections.plc.securty", "did you mean 'security'?"),
        (BROKER, BROKER + "\nkeep_alive = '5s'", "connections.broker.keep_alive", "did you mean 'keepalive'?"),
        ("model =", "clock =", "sensors.basicity.clock", "top level"),
        ('security = "none"', "", "connections.plc.security", "missing; expected 'none' or 'encrypt'"),
        ('lab_stamp = "sampled"', "", "sensors.basicity.lab_stamp", "missing; expected 'sampled' or 'reported'"),
        ('kind = "mqtt"', 'kind = "modbus"', "connections.broker.kind", "'mqtt', 'opcua', 'sparkplug'"),
        ('"ore_sio2"]', '"ore_si02"]', "sensors.basicity.inputs", "no tag 'ore_si02' in [tags]; did you mean"),
        ('tag = "lime_pct"', 'tag = "lime"', "sensors.basicity.advice.tag", "no tag 'lime'"),
        ('from = "plc"', 'from = "plcs"', "tags.lime_pct.from", "did you mean 'plc'?"),
        (ORE, 'node = "i=5"', "tags.ore_sio2.topic", "missing; expected for the mqtt connection"),
        ('"1min"', '"1m"', "sensors.basicity.every", 'expected a duration such as "90s"'),
        ('"1min"', "60", "sensors.basicity.every", "expected a duration"),
        ('"1min"', '"0s"', "sensors.basicity.every", "above zero"),
        ('"1h"', '"-1h"', "sensors.basicity.lab_delay", "expected a duration"),
        ('["lime_pct", "ore_sio2"]', '"lime_pct"', "sensors.basicity.inputs", "expected a list in [brackets]"),
        ('["lime_pct", "ore_sio2"]', '["lime_pct", 2]', "sensors.basicity.inputs[1]", "expected text in quotes"),
        ("1.95", "true", "sensors.basicity.advice.target", "expected a number, got true"),
        ("1.95", '"1,95"', "sensors.basicity.advice.target", "with a point for decimals"),
        ("1.95", "nan", "sensors.basicity.advice.target", "expected a finite number"),
        ("0.3", "-0.3", "sensors.basicity.advice.max_step", "expected a number greater than 0"),
        ("[7.0, 12.0]", "[false, 12.0]", "sensors.basicity.advice.limits[0]", "expected a number, got false"),
        ("[7.0, 12.0]", "[7,0, 12,0]", "sensors.basicity.advice.limits", "expected two numbers"),
        ("[7.0, 12.0]", "[7.0]", "sensors.basicity.advice.limits", "expected two numbers"),
        ("[7.0, 12.0]", "[12, 7]", "sensors.basicity.advice.limits", "expected [low, high]"),
        (ORE, ORE + ", spike = true", "tags.ore_sio2.spike", "expected a number, got true"),
        (ORE, ORE + ", spike = 0", "tags.ore_sio2.spike", "expected"),
        (ORE, ORE + ", spike = 'big'", "tags.ore_sio2.spike", "decimals, or false"),
        (ORE, ORE + ", on_change = 'often'", "tags.ore_sio2.on_change", "expected true or false"),
        ('{ from = "broker", ' + ORE + " }", '"plant/ore"', "tags.ore_sio2", "expected a table"),
        ('"auto"', '"lstm"', "sensors.basicity.model", "expected 'auto', 'last-lab'"),
        ('"state"', r'"C:\tagcast"', "state_dir", "'single quotes'"),
        ("s=Basicity", "s=Sinter.Lime", "sensors.basicity.publish", "expected an output of its own"),
        ('model = "auto"', 'running = "open(x)"', "sensors.basicity.running", "is not allowed; expected tags"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_was_expected(path, right, wrong, key, expected):
    assert right in PLAIN
    lines = [line for line in refusal(path, PLAIN.replace(right, wrong, 1)).split("\n") if line.startswith(f"{key}: ")]
    assert len(lines) == 1
    assert expected in lines[0]


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("every = 1min", 'go in "quotes"'),
        ("model = auto", 'go in "quotes"'),
        ("model = “auto”", "straight quotes"),
        ("target = 1,95", "with a point"),
        ("enabled = True", "small letters"),
        (r'state_dir = "C:\Users\plant"', "'single quotes'"),
        ("炉温 = {}", "a name with"),
        ("CaO % = {}", "a name with"),
        ("a =\u00a01", "non-breaking"),
        ("a ＝ 1", "full-width"),
        ("; note", "begins with #"),
        ("```toml", "backticks"),
        ("first = 2", "only once"),
    ],
)
def test_a_slip_of_syntax_gets_its_line_and_a_hint(path, line, hint):
    said = refusal(path, f"first = 1\n{line}\nlast = 1\n")
    assert "line 2" in said
    assert hint in said


@pytest.mark.parametrize(
    "line",
    [
        BROKER + '\nusername = "u"\npassword = "hunter2"',
        BROKER + '\nusername = "u"\npassword = hunter2',
        BROKER + '\nusername = "u"\npassword = "hunter2',
        BROKER + '\nusername = "u"\npassword = { value = "hunter2" }',
        BROKER + '\nusername = "u"\npassword = ["hunter2"]',
        BROKER + '\npasswd = "hunter2"',
        'url = "mqtt://u:hunter2@127.0.0.1"',
        'url = "mqtt://127.0.0.1?password=hunter2"',
        BROKER + '\n[connections.b]\nkind = "opcua"\nsecurity = "none"\nurl = "opc.tcp://u:hunter2@127.0.0.1"',
        BROKER + '\n[connections.b]\nurl = "x"\npassword = "hunter2"',
    ],
)
def test_a_secret_in_the_file_is_refused_and_never_repeated(path, line):
    assert "hunter2" not in refusal(path, PLAIN.replace(BROKER, line))


def test_a_secret_is_read_only_when_it_is_needed(path, monkeypatch):
    monkeypatch.setenv("PLC_PASSWORD", "hunter2")
    plant = load(path, SAMPLE)
    assert "hunter2" not in repr(plant)
    assert plant.connections["plc"].password.reveal() == "hunter2"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.encode("utf-16"), "UTF-8"),
        (b"", "tags: missing"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"#" * (17 << 20), "limit of 16 MB"),
    ],
    ids=["utf-16", "empty", "deep", "large"],
)
def test_an_unusable_file_gets_its_cause(path, content, cause):
    assert cause in refusal(path, content)


VALUES = st.sampled_from(["true", "0", "-1.5", "inf", '""', '"x"', "[]", "[[1]]", "{}", "[{}]", "1979-05-27", "1e400"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(re.finditer(r'(?<== )("[^"]*"|[\d.]+|\[.*\]|\{.*\})', SAMPLE))), VALUES)
def test_any_value_in_any_place_loads_or_is_explained_in_plain_words(path, place, value):
    try:
        load(path, SAMPLE[: place.start()] + value + SAMPLE[place.end() :])
    except UserError as error:
        assert not re.search("Input should|[Tt]uple|[Dd]ictionary|instance of|validation|function-", str(error))
