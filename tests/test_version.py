import re
from pathlib import Path

from tests.support.commands import tagcast


def test_the_command_prints_the_newest_version_of_the_changelog():
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    newest = re.search(r"(?m)^## (.+)", changelog)[1]
    done = tagcast("--version")
    assert (done.status, done.out) == (0, f"tagcast {newest}\n")
