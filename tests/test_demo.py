import os
import re
import signal
import subprocess
import sys

import pytest

EXPECTED = {
    "sinter": [
        r"forecast basicity [12]\.\d{3} \([\d.]+ to [\d.]+\), good",
        r"forecast tumbler 7\d\.\d\d % \([\d.]+ to [\d.]+\), good",
        r"advice   lime_pct .* should \w+ basicity .* in about (2h|1\d\dmin)",
        r"advice   coal_pct .* should \w+ tumbler .*: coal_pct ",
        r"advice   second_water .* should \w+ tumbler",
        r"LAB      basicity [\d.]+, sampled \d\d:\d\d, \d\dmin late; the forecast was [12]\.\d{3}",
    ],
    "converter": [r"forecast heat H\d+: oxygen \d{5} Nm", r"LAB      oxygen \d+, heat H\d+, .* the forecast was \d+"],
    "blow": [
        r"advice   oxygen from .* end_carbon .*\(taken\)",
        r"advice   ore .* end_temp",
        r"LAB      end_temp 1\d{3}",
    ],
}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals to one child")
@pytest.mark.parametrize(
    ("name", "stop"), [("sinter", signal.SIGINT), ("converter", signal.SIGTERM), ("blow", signal.SIGTERM)]
)
def test_the_demo_shows_the_whole_loop_at_once_and_leaves_nothing_behind(tmp_path, name, stop):
    command = [sys.executable, "-c", "from tagcast.cli import main; main()", "demo", *[name] * (name != "sinter")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as demo:
        try:
            missing = EXPECTED[name]
            for _ in range(30):
                line = demo.stdout.readline()
                if not (missing := [pattern for pattern in missing if not re.search(pattern, line)]):
                    break
            demo.send_signal(stop)
            _, log = demo.communicate(timeout=120)
        finally:
            demo.kill()
    assert (missing, demo.returncode) == ([], 0), log
    assert "http://127.0.0.1:" in log
    assert "Traceback" not in log
    assert not list(tmp_path.iterdir())
