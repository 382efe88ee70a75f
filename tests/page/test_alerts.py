"""The example's alert rules, as Prometheus itself reads them."""

import json
import re
import subprocess
from pathlib import Path

from tagcast.page.metrics import METRICS
from tests.support.mosquitto import find_program

RULES = Path(__file__).parents[2] / "examples" / "prometheus" / "alerts.yml"
# By alert: a series, its sound value, and a value that should raise the alert.
FAULTS = {
    "TagcastDown": ('up{job="tagcast"}', 1, 0),
    "TagcastDatabaseDown": ("tagcast_store_up", 1, 0),
    "TagcastSensorNotRunning": ('tagcast_standby{sensor="y",instance="first"}', 0, 1),
    "TagcastNoValue": ('tagcast_status{sensor="y",horizon="0"}', 1, 2),
    "TagcastConnectionDown": ('tagcast_connection_up{connection="plc"}', 1, 0),
    "TagcastResultHeld": ('tagcast_held_results{sensor="y"}', 0, 1),
    "TagcastBehind": ("tagcast_behind_seconds", 2, 60),
}


def promtool(*words):
    done = subprocess.run([find_program("promtool"), *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_name_only_metrics_that_exist():
    promtool("check", "rules", "--lint-fatal", RULES)
    assert set(re.findall(r"tagcast_(\w+)", RULES.read_text())) <= METRICS.keys()
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == FAULTS.keys()


def test_each_alert_fires_for_its_fault_and_none_for_a_standby_or_a_take_over(tmp_path):
    def firing(time, alerts):
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        return {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": time, "exp_samples": samples}

    standby = {"series": 'tagcast_standby{sensor="y",instance="second"}', "values": "1x120"}
    faults = [
        {"series": series, "values": f"{sound}x20 {faulty} {sound}x40 {faulty}x60"}
        for series, sound, faulty in FAULTS.values()
    ]
    checks = [firing("21m", []), firing("60m", []), firing("110m", FAULTS)]
    case = {"interval": "1m", "input_series": [standby, *faults], "promql_expr_test": checks}
    (tmp_path / "alerts.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "alerts.json")
