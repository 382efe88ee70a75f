import subprocess
import sys
from typing import get_args

import pytest

from tagcast.adapters.base import Driver
from tagcast.adapters.registry import driver_for
from tagcast.config import Output, Tag
from tagcast.config.connection import Capability
from tagcast.config.kinds import KINDS, OUTPUT_KEYS, TAG_KEYS


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_does_what_it_claims_and_claims_what_it_does(kind):
    table = KINDS[kind]
    assert get_args(table.model_fields["kind"].annotation) == (kind,)
    driver = type(driver_for(table.model_construct(kind=kind)))
    assert driver.open is not Driver.open
    assert (driver.browse is not Driver.browse) == (Capability.BROWSE in table.capabilities)
    assert (driver.read_history is not Driver.read_history) == (Capability.HISTORY in table.capabilities)
    assert table.hints or not table.url_schemes


def test_every_address_key_is_one_that_tags_and_outputs_have():
    assert set(TAG_KEYS) <= Tag.model_fields.keys()
    assert set(OUTPUT_KEYS) <= Output.model_fields.keys()


def test_no_protocol_library_is_loaded_before_a_connection_is_opened():
    code = "import sys, tagcast.adapters.wiring, tagcast.commissioning.listing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "tagcast.config.kinds.opcua" in loaded
    assert not {"asyncua", "paho", "google.protobuf", "sqlalchemy"} & set(loaded)
