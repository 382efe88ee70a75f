import copy

import pytest
from pydantic import ValidationError

from tagcast.config import Plant
from tagcast.errors import UserError
from tests.support.dosing import config, plant_tables


@pytest.mark.parametrize(
    ("advice", "words"),
    [
        ({"gain": [0, 0]}, "other than zero"),
        ({"limits": [3, 3]}, "room to move"),
        ({"resolution": 2}, "no larger than"),
        ({"target": "aim"}, "needs `target_limits`"),
        ({"target_limits": [1, 2]}, "outside `target_limits`"),
        ({"target": "dose", "target_limits": [1, 2]}, "twice"),
        ({"target": None}, "or a `spec`"),
        ({"risk": 0.1}, "not both"),
        ({"target": None, "risk": 5}, "less than or equal to 0.5"),
        ({"priority": 0}, "greater than 0"),
        ({"max_rate": 0.5}, "amount per time"),
        ({"max_rate": "0/h"}, "amount per time"),
        ({"max_rate": "1/fortnight"}, "amount per time"),
        ({"closed_loop": True}, "expected a table"),
        ({"closed_loop": {"enable": "auto"}}, "status_node"),
        ({"closed_loop": {"enable": "auto", "status_node": "i=1", "heartbeat_node": "i=2"}}, "max_rate"),
        ({"also": [{"tag": "dose", "limits": [0, 1], "max_step": 1, "gain": [1, 2], "dead_time": "0s"}]}, "twice"),
    ],
)
def test_an_unsafe_table_is_refused(advice, words):
    with pytest.raises(ValidationError, match=words):
        config(advice)


def advice_of(tables):
    return tables["sensors"]["y"]["advice"]


def through_a_second_connection(tables):
    tables["connections"]["again"] = tables["connections"]["plc"]
    advice_of(tables)["publish"] = [{"to": "again", "node": "ns=2;s=dose"}]


def over_mqtt(tables):
    tables["connections"]["broker"] = {"kind": "mqtt", "url": "mqtt://127.0.0.1:1"}
    tables["tags"]["auto"] = {"from": "broker", "topic": "auto"}


def second_sensor(tables):
    tables["sensors"]["z"] = copy.deepcopy(tables["sensors"]["y"])
    return tables["sensors"]["z"]["advice"]


def under_a_second_name(tables):
    tables["tags"]["dose2"] = tables["tags"]["dose"]
    second_sensor(tables)["tag"] = "dose2"


def test_sensors_that_share_a_setpoint_may_share_their_loop_but_no_process_takes_a_part_of_them():
    tables = plant_tables("opc.tcp://127.0.0.1:1")
    second_sensor(tables)
    plant = Plant.model_validate(tables)
    assert plant.advice_group("z") == ("y", "z")
    plant.require_whole_groups(["z", "y"])
    with pytest.raises(UserError, match="z and y share a setpoint"):
        plant.require_whole_groups(["z"])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda tables: advice_of(tables).update(publish=[{"to": "plc", "node": "ns=2;s=dose"}]), "tag 'dose'"),
        (through_a_second_connection, "tag 'dose'"),
        (lambda tables: tables["connections"]["plc"].update(heartbeat="ns=2;s=dose"), "tag 'dose'"),
        (lambda tables: advice_of(tables)["closed_loop"].update(status_node="ns=2;s=auto"), "tag 'auto'"),
        (lambda tables: advice_of(tables)["closed_loop"].update(status_node="ns=2;s=beat"), "already written"),
        (lambda tables: tables["tags"].pop("auto"), "closed_loop.enable: no tag 'auto'"),
        (over_mqtt, "on an OPC UA connection"),
        (under_a_second_name, "'dose' under another name"),
        (lambda tables: second_sensor(tables).update(limits=[20, 30]), "no room"),
        (lambda tables: second_sensor(tables)["closed_loop"].update(status_node="ns=2;s=beat"), "already written"),
    ],
)
def test_nothing_but_one_closed_loop_may_write_to_a_setpoint(spoil, words):
    tables = plant_tables("opc.tcp://127.0.0.1:1")
    assert "auto" not in Plant.model_validate(tables).process_tags("y")  # so a replay needs no such column
    spoil(tables)
    with pytest.raises(ValidationError, match=words):
        Plant.model_validate(tables)
