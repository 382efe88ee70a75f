"""Whatever option or name a refusal suggests must work when it is typed as it stands."""

import ast
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from tagcast.adapters import files
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.folder.watcher import FolderWatcher
from tagcast.cli.common import names
from tagcast.config.kinds.folder import FolderConnection
from tagcast.errors import UserError


def table(head, row, count=30):
    return head + "\n" + "".join(row(i, f"2024-03-{14 + i // 24} {i % 24:02}:00") + "\n" for i in range(count))


PLAIN = table("time,x,lab", lambda i, t: f"{t},{i % 7}.5,{i}.25")
AUTUMN = "time,lab\n" + "".join(f"2024-10-27 {clock},{i}.5\n" for i, clock in enumerate(["02:00", "02:30"] * 2))
SHEET = [["time", "lab"], *([f"2024-03-14 0{i}:00", i + 0.5] for i in range(5))]

# Each case: its files, the options of the first try, and those of the second. None: as the message has them.
CASES = {
    "day and month": (["time,lab\n03/04/2024 10:00,1.5\n03/04/2024 11:00,2.5\n"], {}, None),
    "wrong order": (["time,lab\n13/04/2024 10:00,1.5\n13/04/2024 11:00,2.5\n"], {"date_order": "mdy"}, None),
    "misspelt zone": ([PLAIN], {"timezone": "Europe/Berln"}, {"timezone": "Europe/Berlin"}),
    "several zones": (["time,lab\n2024-03-14 10:00 CST,1.5\n2024-03-14 11:00 CST,2.5\n"], {}, None),
    "autumn": ([AUTUMN], {}, None),
    "spring": (["time,lab\n2024-03-31 02:30,1.5\n2024-03-31 03:30,2.5\n"], {"timezone": "Europe/Berlin"}, None),
    "decimal": (["time;lab\n2024-03-14 10:00;1,234\n2024-03-14 11:00;987\n"], {}, None),
    "codes": ([table('tag,time,value,"quality, raw"', lambda i, t: f"lab,{t},{i}.5,{i % 2 + 3}")], {}, None),
    "words": ([table("sampled,lab,status", lambda i, t: f"{t},{i}.5,A")], {}, None),
    "encoding": ([PLAIN.replace("x", "Größe").encode("cp1252")], {"encoding": "utf-8"}, None),
    "two times": ([table("start,end,lab", lambda i, t: f"{t},{t[:-2]}{10 + i},{i}.5")], {}, None),
    "few times": ([table("time,logged,lab", lambda i, t: f"{t if i % 2 else ''},{t},{i}.5")], {}, None),
    "zone column": ([table("time,time zone,lab", lambda i, t: f"{t},W. Europe,{i}.5")], {}, None),
    "namesakes": (
        [PLAIN.replace("x", '"air, °C"'), table('time,"air, °C"', lambda i, t: f"{t},{i + 50}.5")],
        {},
        None,
    ),
    "sheets": ([{"One": SHEET, "Two": SHEET}], {}, None),
    "no such sheet": ([{"One": SHEET}], {"sheet": "Won"}, {"sheet": "One"}),
    "no such row": ([PLAIN], {"header_row": 7}, {}),
    "no such column": ([PLAIN], {"time_column": "stamp"}, {"time_column": "time"}),
    "target as input": ([PLAIN], {"inputs": ["lab"]}, {}),
    "empty input": (
        [table("time,x,y,lab", lambda i, t: f"{t},,{i}.5,{i}.25")],
        {"inputs": ["x", "y"]},
        {"inputs": ["y"]},
    ),
    "layout": (
        [table("kiedy,co,surowe,ile", lambda i, t: f"{t},lab,{i}.1,{i}.5")],
        {},
        {"tag_column": "co", "value_column": "ile"},
    ),
}


def typed(message):
    """Each remedy of the message, as the options that it stands for."""
    example = r"--([a-z-]+) ('[^']+'|[\w/+:-]+)"
    remedies = []
    for clause in re.split(r"\bor\b", message.rpartition("; ")[2]):
        options = {}
        for option, value in re.findall(example, clause):
            (value,) = shlex.split(value)
            options[option.replace("-", "_")] = (
                names([value]) if option == "exclude" else [value] if option == "good" else value
            )
        remedies += [options] if options else []
    return remedies


def refusal(read, workbook, case):
    contents, options, remedy = CASES[case]
    paths = [workbook(**each) if isinstance(each, dict) else each for each in contents]
    with pytest.raises(UserError) as refused:
        read(*paths, **options)
    return paths, str(refused.value), remedy


@pytest.mark.parametrize("case", CASES)
def test_the_remedy_works(read, workbook, case):
    paths, message, remedy = refusal(read, workbook, case)
    remedies = typed(message) if remedy is None else [remedy]
    assert remedies, message
    for options in remedies:
        assert len(read(*paths, **options).series["lab"].times) > 1


@pytest.mark.parametrize(
    "case", ["day and month", "wrong order", "spring", "decimal", "two times", "zone column", "sheets"]
)
def test_the_remedy_works_as_a_key_of_a_folder(tmp_path, workbook, case):
    (content,), options, _ = CASES[case]
    if isinstance(content, dict):
        workbook(**content)
    else:
        (tmp_path / "a.csv").write_text(content)

    def look(keys):
        config = FolderConnection.model_validate({"kind": "folder", "path": tmp_path} | keys)
        folder = FolderWatcher(config, WantedNames(["lab"], [], (), (), whole=False), patient=False)
        return folder.fetch(0), folder.faults

    options = options | ({} if case in ("spring", "zone column") else {"timezone": "UTC"})
    (fault,) = look(options)[1].values()
    remedies = re.findall(r'\w+ = "[^"]+"', fault)
    assert remedies, fault
    for remedy in remedies:
        rows, faults = look(options | tomllib.loads(remedy))
        assert len(rows) > 1
        assert not faults


def test_every_refusal_that_names_an_option_has_a_case(read, workbook):
    messages = "\n".join(refusal(read, workbook, case)[1] for case in CASES)
    elsewhere = ("the files have times that name no zone",)  # of an import, which test_times.py follows
    for path in Path(files.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Raise):
                texts = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
                texts = [text for text in texts if isinstance(text, str)]
                if any(re.search("--[a-z]", text) for text in texts):
                    longest = max(texts, key=len)
                    assert longest in messages or longest.startswith(elsewhere), f"{path.name}: {longest}"


def test_a_suggested_name_with_a_comma_works_in_a_list(read):
    text = PLAIN.replace("x", '"air, °C"')
    with pytest.raises(UserError, match="the nearest are") as refused:
        read(text, inputs=["ari"])
    (suggested,) = re.findall("'([^']+)'", str(refused.value).partition("nearest")[2])
    assert list(read(text, inputs=names([suggested])).series) == ["air, °C", "lab"]


def test_rows_that_share_their_stamps_are_not_blamed_on_one_tag(read):
    text = table("time,x,lab", lambda i, t: f"2024-03-14 06:0{i % 7},{i}.5,{i}.25")
    with pytest.raises(UserError, match="whole rows share their stamps") as refused:
        read(text)
    assert "--" not in str(refused.value).partition("file0.csv")[2]
